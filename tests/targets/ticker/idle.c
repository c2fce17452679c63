/* idle SECONDS THREADS: runs THREADS threads, which all sleep. */
#include "target.h"

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    for (long i = strtol(argv[2], NULL, 10); i > 1; i--)
        start_thread(sleep_forever, NULL);
    wait_for_start(argc, argv);
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    if (deadline_ns)
        sleep_ns(deadline_ns - get_monotonic_ns());
    else
        CHECK(poll(&input, 1, -1) == 1);
}
