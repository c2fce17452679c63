#include "sampler/linux/ptrace/load_monitor.h"

#include "sampler/linux/process/sched_policy.h"
#include "sampler/linux/procfs/proc.h"

#include <sys/sysinfo.h>
#include <unistd.h>

constexpr uint64_t TIME_CONSTANT_NS = 200 * NS_PER_MS;
/* The averages start from one busy thread on an idle machine, with the weight of this many updates.
 * They are plain means until the time constant gives more weight to new readings. */
constexpr uint64_t PRIOR_WEIGHT = 6;
/* A timer's own latency is at most this many times the cost of reading /proc/loadavg. */
constexpr uint64_t MAX_LATENCY_PER_READ = 30;

static uint64_t read_available_ns(const struct load_monitor *monitor)
{
    return proc_read_idle_ns(monitor->uptime_fd) + read_clock_ns(CLOCK_PROCESS_CPUTIME_ID);
}

void load_monitor_init(struct load_monitor *monitor, uint64_t now_ns)
{
    *monitor = (struct load_monitor){.uptime_fd = proc_open("uptime"),
                                     .loadavg_fd = proc_open("loadavg"),
                                     .online_cpu_count = get_nprocs(),
                                     .elapsed_ns = 1,
                                     .updated_ns = now_ns};
    monitor->idle_cpu_count = monitor->online_cpu_count - 1;
    monitor->available_ns = read_available_ns(monitor);
}

void load_monitor_deinit(struct load_monitor *monitor)
{
    close(monitor->uptime_fd);
    close(monitor->loadavg_fd);
}

uint64_t load_monitor_bound_timer_latency_ns(const struct load_monitor *monitor)
{
    uint64_t read_ns = UINT64_MAX;
    for (int i = 0; i < 4; i++) {
        uint64_t start_ns = get_monotonic_ns();
        proc_read_runnable_count(monitor->loadavg_fd);
        read_ns = MIN(read_ns, get_monotonic_ns() - start_ns);
    }
    return MAX(MAX_LATENCY_PER_READ * read_ns, 20 * NS_PER_US);
}

void load_monitor_update(struct load_monitor *monitor, size_t lane_count, uint64_t now_ns)
{
    double elapsed_ns = (double)MAX(now_ns - monitor->updated_ns, 1);
    double weight = elapsed_ns / (elapsed_ns + TIME_CONSTANT_NS);
    weight = MAX(weight, 1.0 / (double)(++monitor->update_count + PRIOR_WEIGHT));
    uint64_t available_ns = read_available_ns(monitor);
    double idle_cpu_count = (double)(int64_t)(available_ns - monitor->available_ns) / elapsed_ns;
    /* The target may be confined to a few crowded CPUs of an idle machine. */
    double other_task_count = (double)proc_read_runnable_count(monitor->loadavg_fd) - 1;
    double tasks_per_cpu =
        MAX(other_task_count / monitor->online_cpu_count,
            (double)monitor->target_runnable_ns / elapsed_ns / (double)MAX(lane_count, 1));
    monitor->idle_cpu_count += weight * (idle_cpu_count - monitor->idle_cpu_count);
    monitor->tasks_per_cpu += weight * (tasks_per_cpu - monitor->tasks_per_cpu);
    monitor->weight = weight;
    monitor->elapsed_ns = elapsed_ns;
    monitor->target_runnable_ns = 0;
    monitor->updated_ns = now_ns;
    monitor->available_ns = available_ns;
}
