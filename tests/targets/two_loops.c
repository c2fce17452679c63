/* Fixed work in two functions, for comparing runs. Arguments: the millions of steps in each. */
#include <stdint.h>
#include <stdlib.h>

#define ROUNDS 100

static volatile uint64_t sink;

__attribute__((noinline)) static void varied(uint64_t steps)
{
    uint64_t state = sink;
    while (steps--)
        state = (state ^ state >> 7) * 6364136223846793005U + 1;
    sink = state;
}

__attribute__((noinline)) static void steady(uint64_t steps)
{
    uint64_t state = sink;
    while (steps--)
        state = (state ^ state >> 9) * 2862933555777941757U + 3;
    sink = state;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return EXIT_FAILURE;
    for (int round = 0; round < ROUNDS; round++) {
        varied(strtoull(argv[1], NULL, 10) * 1000000 / ROUNDS);
        steady(strtoull(argv[2], NULL, 10) * 1000000 / ROUNDS);
    }
    return EXIT_SUCCESS;
}
