/* deep_stack SECONDS KILOBYTES...: one thread computes at each stack depth in turn. */
#include "target.h"

static int64_t until_ns;

NOINLINE void spin_at_leaf(void)
{
    while (get_monotonic_ns() < until_ns)
        spin_for_ns(100 * US);
}

NOINLINE void grow_stack(long kilobytes)
{
    char frame[1000];
    __asm__ volatile("" : : "r"(frame) : "memory");
    if (kilobytes > 1)
        grow_stack(kilobytes - 1);
    else
        spin_at_leaf();
    __asm__ volatile("" ::: "memory");
}

NOINLINE void *run_each_depth(void *argument)
{
    char **depths = argument;
    int64_t count = 0;
    while (depths[count])
        count++;
    for (; count; count--) {
        until_ns = get_monotonic_ns() + (deadline_ns - get_monotonic_ns()) / count;
        grow_stack(strtol(*depths++, NULL, 10));
    }
    return NULL;
}

int main(int argc, char **argv)
{
    wait_for_start(argc, argv);
    join_thread(start_thread(run_each_depth, argv + 2));
}
