/* Recurses 200 frames deep through a random sequence of four functions, so that nearly every
 * sample has a stack of its own. */
#include <stdint.h>
#include <stdlib.h>

enum { DEPTH = 200, DESCENT_COUNT = 60000, LEAF_ITERATIONS = 2000 };

static uint64_t seed = 1;
static volatile int sink;
static inline void call_random_function(int depth);

#define DEFINE_FUNCTION(number)                                                                    \
    [[gnu::noinline]] static void descend_##number(int depth)                                      \
    {                                                                                              \
        call_random_function(depth);                                                               \
        sink += (number);                                                                          \
    }

DEFINE_FUNCTION(1)
DEFINE_FUNCTION(2)
DEFINE_FUNCTION(3)
DEFINE_FUNCTION(4)

static inline void call_random_function(int depth)
{
    static void (*const functions[])(int) = {descend_1, descend_2, descend_3, descend_4};
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    if (depth)
        functions[seed >> 62](depth - 1);
    else
        for (int i = 0; i < LEAF_ITERATIONS; i++)
            sink = i;
}

int main(void)
{
    for (int i = 0; i < DESCENT_COUNT; i++)
        call_random_function(DEPTH);
    return EXIT_SUCCESS;
}
