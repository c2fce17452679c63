/* Uses every public name of csamp.h. It must compile as C99 and as C++11. */
#include <csamp.h>

int main(int argc, char **argv)
{
    char text[256];
    CSAMP_ZONE("literal");
    CSAMP_ZONE(argv[0]);
    CSAMP_ZONE_BEGIN("explicit");
    CSAMP_ZONE_END();
    CSAMP_FRAME();
    csamp_stats_enable(1);
    csamp_stats_show(argc > 1 ? CSAMP_SELF_TIME : CSAMP_TOTAL_TIME);
    csamp_stats_move(argc > 1 ? CSAMP_UP : CSAMP_DOWN);
    csamp_stats_move(argc > 1 ? CSAMP_IN : CSAMP_OUT);
    if (argc > 1)
        return csamp_start() + csamp_stop() + csamp_dump() + csamp_dump_to(argv[1]);
    return csamp_stats_text(text, sizeof text) < 0;
}
