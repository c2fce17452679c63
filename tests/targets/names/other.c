#include "mix.h"

__attribute__((noinline)) static uint64_t run_static_loop(uint64_t rounds)
{
    return mix_value(rounds * 7, rounds); /* call in other.c */
}

uint64_t run_other_unit(uint64_t rounds)
{
    return run_static_loop(rounds) + 1;
}
