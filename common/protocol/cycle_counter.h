/* The cheapest clock that all processes on a machine share. Its frequency must be calibrated. */
#ifndef CSAMP_COMMON_PROTOCOL_CYCLE_COUNTER_H
#define CSAMP_COMMON_PROTOCOL_CYCLE_COUNTER_H

#include <stdint.h>
#include <time.h>

/* Does not use common/os/os.h, which libcsamp does not link. */
static inline uint64_t read_monotonic_clock_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
}

/* APPROXIMATE_TICKS_PER_MS is accurate to within a small factor. */
#if defined(__x86_64__) || defined(__i386__)
#define read_ticks() ((uint64_t)__builtin_ia32_rdtsc())
#define APPROXIMATE_TICKS_PER_MS UINT64_C(3000000)
#elif defined(__aarch64__)
#define READ_SYSTEM_REGISTER(name)                                                                 \
    ({                                                                                             \
        uint64_t value_;                                                                           \
        __asm__ volatile("mrs %0, " name : "=r"(value_));                                          \
        value_;                                                                                    \
    })
#define read_ticks() READ_SYSTEM_REGISTER("cntvct_el0")
#define APPROXIMATE_TICKS_PER_MS (READ_SYSTEM_REGISTER("cntfrq_el0") / 1000)
#else
#define read_ticks() read_monotonic_clock_ns()
#define APPROXIMATE_TICKS_PER_MS UINT64_C(1000000)
#endif

#endif
