/* Scheduling policies that let a thread wake on time. */
#ifndef CSAMP_SAMPLER_LINUX_PROCESS_SCHED_POLICY_H
#define CSAMP_SAMPLER_LINUX_PROCESS_SCHED_POLICY_H

#include "common/os/os.h"

#include <pthread.h>
#include <stdint.h>

/* From Linux 6.12, a thread that wakes preempts one with a longer slice, and the default is at
 * least 700 us. A server's slice covers a whole tick, which the main thread must not interrupt. */
constexpr uint64_t MIN_SLICE_NS = 100 * NS_PER_US;
constexpr uint64_t SERVER_SLICE_NS = 300 * NS_PER_US;
constexpr uint64_t MAIN_THREAD_SLICE_NS = 500 * NS_PER_US;

/* Applies to the calling thread. */
void request_short_slice(uint64_t slice_ns);

/* Returns false if this user may not use SCHED_FIFO. */
bool request_real_time(pthread_t thread);

/* Starts a thread that has all signals blocked. Returns 0 or an error number. */
int start_helper_thread(pthread_t *thread, void *(*run)(void *), void *argument);

uint64_t read_clock_ns(clockid_t clock);

#endif
