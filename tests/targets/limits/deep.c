/* Computes at the bottom of a recursion that is argv[1] calls deep. */
#include <stdlib.h>
#include <time.h>

__attribute__((noinline)) static void spin_at_leaf(void)
{
    while (clock() < CLOCKS_PER_SEC / 2)
        for (int i = 0; i < 1000000; i++)
            __asm__ volatile("");
}

__attribute__((noinline)) static void grow_stack(long depth)
{
    if (depth)
        grow_stack(depth - 1);
    else
        spin_at_leaf();
    __asm__ volatile("");
}

int main(int argc, char **argv)
{
    grow_stack(argc > 1 ? strtol(argv[1], NULL, 10) : 0);
}
