/* Prints the percentage of each frame spent in "physics", by its own clock. Then prints the in-game
 * statistics after each argument: a cursor move, "self", "off" or a buffer size. */
#include "busy.h"

#include <csamp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static double run_frame(int number)
{
    CSAMP_ZONE("game");
    CSAMP_ZONE_BEGIN("physics");
    double start_ms = get_monotonic_ms();
    for (int i = 0; i < 3; i++) {
        CSAMP_ZONE("collide");
        sleep_ms(number % 2 ? 1 : 4);
    }
    double physics_ms = get_monotonic_ms() - start_ms;
    CSAMP_ZONE_END();
    CSAMP_ZONE("render");
    sleep_ms(5);
    return physics_ms;
}

int main(int argc, char **argv)
{
    static const char *const moves[] = {
        [CSAMP_UP] = "up", [CSAMP_DOWN] = "down", [CSAMP_IN] = "in", [CSAMP_OUT] = "out"};
    csamp_stats_enable(1);
    run_frame(0);
    CSAMP_FRAME();
    double last_ms = get_monotonic_ms();
    for (int i = 0; i < 12; i++) {
        double physics_ms = run_frame(i), end_ms = get_monotonic_ms();
        CSAMP_FRAME();
        printf("%f ", 100 * physics_ms / (end_ms - last_ms));
        last_ms = end_ms;
    }
    for (int i = 1; i < argc; i++) {
        for (int move = CSAMP_UP; move <= CSAMP_OUT; move++)
            if (strcmp(argv[i], moves[move]) == 0)
                csamp_stats_move((enum csamp_move)move);
        if (strcmp(argv[i], "self") == 0)
            csamp_stats_show(CSAMP_SELF_TIME);
        if (strcmp(argv[i], "off") == 0)
            csamp_stats_enable(0);
        char text[1024];
        size_t size = strtoul(argv[i], NULL, 10);
        int rows = csamp_stats_text(text, size ? size : sizeof text);
        printf("\f%d\n%s", rows, text);
    }
    return 0;
}
