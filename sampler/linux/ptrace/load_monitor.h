/* Recent averages of the machine's load, for the ptrace engine's plans. */
#ifndef CSAMP_SAMPLER_LINUX_PTRACE_LOAD_MONITOR_H
#define CSAMP_SAMPLER_LINUX_PTRACE_LOAD_MONITOR_H

#include <stddef.h>
#include <stdint.h>

struct load_monitor {
    double idle_cpu_count; /* as it would be without csamp */
    double tasks_per_cpu;  /* runnable ones, on the target's CPUs */
    /* The weight and the duration of the latest update, for the caller's own averages. */
    double weight, elapsed_ns;
    /* The caller adds the time that the target's threads have been runnable. */
    uint64_t target_runnable_ns;

    int uptime_fd, loadavg_fd, online_cpu_count;
    uint64_t update_count, updated_ns, available_ns;
};

void load_monitor_init(struct load_monitor *monitor, uint64_t now_ns);
void load_monitor_deinit(struct load_monitor *monitor);

/* Derives the bound from the speed of the machine, which under emulation is many times lower. */
uint64_t load_monitor_bound_timer_latency_ns(const struct load_monitor *monitor);

/* The target runs on `lane_count` CPUs. */
void load_monitor_update(struct load_monitor *monitor, size_t lane_count, uint64_t now_ns);

#endif
