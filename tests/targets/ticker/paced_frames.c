/* A loop that sleeps between frames, so that each frame starts on an idle CPU. */
#include "target.h"

TIMED_FUNCTION(read_input)
TIMED_FUNCTION(update_world)
TIMED_FUNCTION(draw_world)

int main(int argc, char **argv)
{
    wait_for_start(argc, argv);
    while (should_continue()) {
        read_input(1 * MS);
        update_world(2 * MS);
        draw_world(3 * MS);
        sleep_ns(2 * MS);
    }
    PRINT_SECONDS(read_input);
    PRINT_SECONDS(update_world);
    PRINT_SECONDS(draw_world);
}
