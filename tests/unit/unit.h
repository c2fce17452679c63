/* Includes cmocka and its prerequisites, and defines a seeded random generator. Include it last. */
#ifndef CSAMP_TESTS_UNIT_UNIT_H
#define CSAMP_TESTS_UNIT_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

/* cmocka has a macro of this name too. */
#undef fail
#include <cmocka.h>

#define TEST(name) static void name(void **)

static inline uint64_t get_random_below(uint64_t *seed, uint64_t limit)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (*seed >> 16) % limit;
}

#endif
