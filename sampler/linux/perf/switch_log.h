/* The target's most recent context switches on each CPU, which tell exactly which thread was
 * running at a given time. Threads and children inherit their creator's events. Each CPU has a
 * small ring that the kernel overwrites, so nothing has to drain it. */
#ifndef CSAMP_SAMPLER_LINUX_PERF_SWITCH_LOG_H
#define CSAMP_SAMPLER_LINUX_PERF_SWITCH_LOG_H

#include "sampler/linux/process/registry.h"

constexpr size_t MAX_LOGGED_SWITCHES = 2048;

struct switch_log;

struct context_switch {
    pid_t tid;
    uint64_t time_ns;
    bool is_out;        /* the thread left the CPU; otherwise it started to run */
    bool is_preemption; /* it left while it was runnable */
};

/* Returns nullptr if perf_event is not available. The first task event in the system makes the
 * kernel wait for an RCU grace period, which can take 20 ms. */
struct switch_log *switch_log_create(struct target *target);
void switch_log_destroy(struct switch_log *log);

/* Returns the number of switches that each CPU keeps, at most MAX_LOGGED_SWITCHES. */
size_t switch_log_get_capacity(const struct switch_log *log);

/* Logs thread `tid` and the tasks that it creates from now on. Returns false if that is refused or
 * if descriptors are scarce. */
[[nodiscard]] bool switch_log_attach(struct switch_log *log, pid_t tid);

/* Reads up to `capacity` switches of `cpu`, newest first, and returns their
 * count. Thread-safe. */
size_t switch_log_read(const struct switch_log *log, int cpu, struct context_switch *switches,
                       size_t capacity);

/* Like switch_log_read, but stops after the first switch that precedes `since_ns`. */
size_t switch_log_read_since(const struct switch_log *log, int cpu, uint64_t since_ns,
                             struct context_switch *switches, size_t capacity);

#endif
