#include <stdint.h>

/* Tests find lines by their marker comments. */
static inline __attribute__((always_inline)) uint64_t mix_value(uint64_t value, uint64_t rounds)
{
    // clang-format off
    do { value = value * value + rounds; __asm__ volatile("" : "+r"(value)); } while (--rounds); /* hot loop */
    // clang-format on
    return value;
}

uint64_t run_other_unit(uint64_t rounds);
