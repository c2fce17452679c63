/* The main thread alternates between computing and joining a thread that lives for 400 us. */
#include "target.h"

TIMED_FUNCTION(spin_in_short_thread)
TIMED_FUNCTION(spin_in_main_thread)

static void *run_short_thread(void *unused)
{
    spin_in_short_thread(400 * US);
    return unused;
}

int main(int argc, char **argv)
{
    wait_for_start(argc, argv);
    while (should_continue()) {
        join_thread(start_thread(run_short_thread, NULL));
        spin_in_main_thread(400 * US);
    }
    PRINT_SECONDS(spin_in_short_thread);
    PRINT_SECONDS(spin_in_main_thread);
}
