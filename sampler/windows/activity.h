/* Determines whether a thread is running, and how much CPU time it has used.
 *
 * Windows reports a thread's state and cycle count. Wine reports neither, and its CPU clock
 * advances in steps of 10 ms. Under Wine, a thread is sampled while that clock or its samples show
 * activity, and a sample in a waiting system call is dropped. */
#ifndef CSAMP_SAMPLER_WINDOWS_ACTIVITY_H
#define CSAMP_SAMPLER_WINDOWS_ACTIVITY_H

#include "sampler/windows/target.h"

/* Call it once, before the other functions. */
void activity_init(void);

/* Updates thread->clock. */
void thread_read_clock(struct target_thread *thread, uint64_t now_ns);
/* Returns the total over all threads, including exited ones, or 0 if it is unavailable. */
uint64_t process_read_clock(HANDLE process);

uint64_t convert_clock_to_ns(uint64_t units);
/* Returns 0 if the clocks are exact. */
uint64_t get_clock_step_ns(void);

/* Does not suspend the thread. */
bool thread_is_possibly_running(struct target_thread *thread, uint64_t now_ns);

/* Classifies a suspended thread by its program counter. */
bool thread_was_running(struct target_thread *thread, uint64_t runtime_pc, uint64_t now_ns);

#endif
