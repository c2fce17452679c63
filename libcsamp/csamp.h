/* Frames, zones and in-game statistics for csamp, for C99, C++11 and later. See csamp(3).
 * Define CSAMP_DISABLE to compile out every call; the program then needs no library. */
#ifndef CSAMP_H
#define CSAMP_H

#include <stddef.h>
#include <stdint.h>

enum csamp_time { CSAMP_TOTAL_TIME, CSAMP_SELF_TIME };
enum csamp_move { CSAMP_UP, CSAMP_DOWN, CSAMP_IN, CSAMP_OUT };

#ifdef __GNUC__
#define CSAMP_INLINE_ static __inline__ __attribute__((always_inline, no_instrument_function))
#else
#define CSAMP_INLINE_ static inline
#endif

#ifdef CSAMP_DISABLE

CSAMP_INLINE_ int csamp_nothing_(char *buffer, size_t size)
{
    if (size)
        *buffer = 0;
    return 0;
}

#define CSAMP_ZONE(name) ((void)sizeof(name))
#define CSAMP_ZONE_BEGIN(name) ((void)sizeof(name))
#define CSAMP_ZONE_END() ((void)0)
#define CSAMP_FRAME() ((void)0)
#define csamp_start() csamp_nothing_(NULL, 0)
#define csamp_stop() csamp_nothing_(NULL, 0)
#define csamp_dump() csamp_nothing_(NULL, 0)
#define csamp_dump_to(path) ((void)sizeof(path), csamp_nothing_(NULL, 0))
#define csamp_stats_enable(on) ((void)sizeof(on))
#define csamp_stats_show(time) ((void)sizeof(time))
#define csamp_stats_move(move) ((void)sizeof(move))
#define csamp_stats_text(buffer, size) csamp_nothing_(buffer, size)

#else

/* Times the rest of the enclosing scope. The name may be any string; a literal is fastest. */
#define CSAMP_ZONE(name) CSAMP_ALLOW_COUNTER_ CSAMP_ZONE_(name, __COUNTER__) CSAMP_RESTORE_WARNINGS_

/* Time the code between them. They nest, and need not be in one function. */
#define CSAMP_ZONE_BEGIN(name)                                                                     \
    do {                                                                                           \
        CSAMP_SITE_(csamp_site_);                                                                  \
        if (CSAMP_IS_ON_())                                                                        \
            csamp_begin_(name, CSAMP_IF_LITERAL_(name, csamp_site_));                              \
    } while (0)
#define CSAMP_ZONE_END() (CSAMP_IS_ON_() ? csamp_end_() : (void)0)

/* Ends a frame of the calling thread and starts the next. */
#define CSAMP_FRAME() (CSAMP_IS_ON_() ? csamp_frame_() : (void)0)

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Equivalent to `csamp ctl`. Each returns 1 on completion, or 0 on failure or with no recorder. */
int csamp_start(void);
int csamp_stop(void);
int csamp_dump(void);
int csamp_dump_to(const char *path);

/* Statistics for the game to draw. They require frames, but no recorder. */
void csamp_stats_enable(int on);
void csamp_stats_show(enum csamp_time time);
void csamp_stats_move(enum csamp_move move);
/* Writes as many complete rows as fit in `size` bytes, and a NUL. Returns the row count. */
int csamp_stats_text(char *buffer, size_t size);

/* Implementation details of the macros above. */

extern uint32_t csamp_state_;
const void *csamp_enter_(const char *name, uint64_t *site);
void csamp_leave_(const void *zone);
void csamp_begin_(const char *name, uint64_t *site);
void csamp_end_(void);
void csamp_frame_(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

CSAMP_INLINE_ void csamp_leave_scope_(const void *const *zone)
{
    if (__builtin_expect(!!*zone, 0))
        csamp_leave_(*zone);
}

#if defined(__cplusplus) && __cplusplus >= 201103L
#define CSAMP_NULL_ nullptr
#else
#define CSAMP_NULL_ NULL
#endif

/* Under -pedantic, clang 22 reports __COUNTER__ as a C2y extension. */
#if defined(__clang__) && __clang_major__ >= 22
#define CSAMP_ALLOW_COUNTER_                                                                       \
    _Pragma("clang diagnostic push") _Pragma("clang diagnostic ignored \"-Wc2y-extensions\"")
#define CSAMP_RESTORE_WARNINGS_ _Pragma("clang diagnostic pop")
#else
#define CSAMP_ALLOW_COUNTER_
#define CSAMP_RESTORE_WARNINGS_
#endif

#define CSAMP_IS_ON_() __builtin_expect(__atomic_load_n(&csamp_state_, __ATOMIC_RELAXED) != 0, 0)

/* A call site caches the hash of a literal name. __builtin_constant_p is false for a pointer
 * parameter even after inlining. */
#define CSAMP_SITE_(site) static uint64_t site __attribute__((aligned(8)))
#define CSAMP_IF_LITERAL_(name, site) (__builtin_constant_p(name) ? &site : CSAMP_NULL_)

#define CSAMP_ZONE_(name, number) CSAMP_NUMBERED_ZONE_(name, number)
#define CSAMP_NUMBERED_ZONE_(name, number)                                                         \
    CSAMP_SITE_(csamp_site_##number);                                                              \
    const void *const csamp_zone_##number __attribute__((cleanup(csamp_leave_scope_), unused)) =   \
        CSAMP_IS_ON_() ? csamp_enter_(name, CSAMP_IF_LITERAL_(name, csamp_site_##number))          \
                       : CSAMP_NULL_

#endif
#endif
