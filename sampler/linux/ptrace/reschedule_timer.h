/* Makes the scheduler choose again on one CPU at a given time, by waking a thread there.
 *
 * A thread that a ticker resumes on its own CPU can preempt it, as it does after that CPU has been
 * idle. The ticker is then runnable, so its next tick wakes nothing, and it would miss every tick
 * until the thread's time slice ends. */
#ifndef CSAMP_SAMPLER_LINUX_PTRACE_RESCHEDULE_TIMER_H
#define CSAMP_SAMPLER_LINUX_PTRACE_RESCHEDULE_TIMER_H

#include <stdint.h>

struct reschedule_timer;

/* Its thread inherits the caller's CPU affinity and time slice. Returns nullptr on failure. */
struct reschedule_timer *reschedule_timer_create(void);

/* Does not wait for the thread, which may be starved on its CPU. */
void reschedule_timer_destroy(struct reschedule_timer *timer);

/* `expiry_ns` is on the monotonic clock, or 0 to disarm the timer. */
void reschedule_timer_set(struct reschedule_timer *timer, uint64_t expiry_ns);

#endif
