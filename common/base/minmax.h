/* Comparison macros. MIN and MAX evaluate each argument once, so they are not constant
 * expressions. */
#ifndef CSAMP_COMMON_BASE_MINMAX_H
#define CSAMP_COMMON_BASE_MINMAX_H

#include <stdint.h>

/* <sys/param.h> has versions that evaluate an argument twice. Including it first keeps a later
 * include from restoring them. */
#include <sys/param.h>
#undef MIN
#undef MAX

#define MIN(a, b) MINMAX_EXPAND(a, <, b, __COUNTER__)
#define MAX(a, b) MINMAX_EXPAND(a, >, b, __COUNTER__)

/* `id` gives nested uses distinct variable names. */
#define MINMAX_EXPAND(a, operator, b, id) MINMAX_SELECT(a, operator, b, id)
#define MINMAX_SELECT(a, operator, b, id)                                                          \
    ({                                                                                             \
        typeof((a) + (b)) left_##id = (a), right_##id = (b);                                       \
        left_##id operator right_##id ? left_##id : right_##id;                                    \
    })

static inline uint64_t subtract_saturating(uint64_t minuend, uint64_t subtrahend)
{
    return minuend - MIN(minuend, subtrahend);
}

/* -1, 0 or 1, for qsort. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

#endif
