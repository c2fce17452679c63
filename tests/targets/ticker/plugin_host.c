/* plugin_host SECONDS ROUNDS [LIBRARY FUNCTION]...: loads, runs and unloads each library in turn,
 * the second for twice as long as the first. Checks that all of them load at the same address. */
#include "target.h"

#include <dlfcn.h>

int main(int argc, char **argv)
{
    CHECK(argc >= 5);
    wait_for_start(argc, argv);
    long rounds = strtol(argv[2], NULL, 10);
    int64_t steps = (deadline_ns - get_monotonic_ns()) / 3 / rounds * steps_per_ms / MS;
    void (*first)(int64_t) = NULL;
    while (rounds--) {
        for (int i = 3; i + 1 < argc; i += 2) {
            void *library = dlopen(argv[i], RTLD_NOW);
            CHECK(library);
            void (*work)(int64_t) = dlsym(library, argv[i + 1]);
            first = first ? first : work;
            CHECK(work && work == first);
            int64_t start = get_thread_cpu_ns();
            work(steps * (i / 2));
            print_metric(argv[i + 1], (double)(get_thread_cpu_ns() - start) / SECOND);
            CHECK(dlclose(library) == 0);
        }
    }
}
