/* Computes in main, and leaks 1,234 bytes for LeakSanitizer to report at exit. */
#include "target.h"

static void *leak_memory(void *unused)
{
    static void *volatile block;
    CHECK(block = malloc(1234));
    block = NULL;
    return unused;
}

int main(int argc, char **argv)
{
    join_thread(start_thread(leak_memory, NULL));
    wait_for_start(argc, argv);
    int64_t start_ns = get_thread_cpu_ns();
    while (should_continue())
        spin_for_ns(MS);
    int64_t main_ns = get_thread_cpu_ns() - start_ns;
    PRINT_SECONDS(main);
}
