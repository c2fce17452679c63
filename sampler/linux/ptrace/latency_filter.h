/* Decides whether a thread left its CPU because of a tick. If the scheduler delays the ticker, the
 * thread runs on until it blocks or wakes another, and a sample would be biased toward that call.
 * It makes no system call. Each ticker has its own filter, which starts zeroed but for max_base_ns.
 */
#ifndef CSAMP_SAMPLER_LINUX_PTRACE_LATENCY_FILTER_H
#define CSAMP_SAMPLER_LINUX_PTRACE_LATENCY_FILTER_H

#include <stdint.h>

struct latency_filter {
    uint64_t base_ns;     /* the latency of the timer itself: a low quantile of the observed ones */
    uint64_t max_base_ns; /* keeps a ticker that is always delayed from taking that for normal */
    unsigned update_count;
    /* Each grows while more than one tick in 20 shows a delay: by over 200 us, or of any kind. */
    unsigned lateness_score, delay_score;
};

/* The last context switch before the ticker ran. */
struct switch_timing {
    uint64_t latency_ns; /* from the tick to the switch */
    uint64_t gap_ns;     /* from the switch until the ticker ran */
    uint64_t running_ns; /* how long the thread had run before the tick; 0 if that is not known */
    bool is_estimated;   /* it is not from the switch log, so latency_ns includes gap_ns */
    bool has_blocked;    /* the thread left its CPU voluntarily */
    bool is_repeated;    /* it is not the first switch since the tick */
    bool has_migrated;   /* the thread has since moved to another CPU */
};

/* `is_real_time` means that only the kernel itself can delay the ticker. */
bool latency_filter_accepts(struct latency_filter *filter, struct switch_timing timing,
                            bool is_real_time);

#endif
