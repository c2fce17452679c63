/* The main thread's periodic scan of the target: discovers threads and children, and reads their
 * CPU time. An idle process costs one clock reading. */
#ifndef CSAMP_SAMPLER_LINUX_PROCESS_PROCESS_SCAN_H
#define CSAMP_SAMPLER_LINUX_PROCESS_PROCESS_SCAN_H

#include "sampler/linux/process/observer.h"

constexpr uint64_t SCAN_INTERVAL_NS = 10 * NS_PER_MS;

struct process_scan {
    struct target *target;
    const observer_array *observers;
    int last_pid_fd;
    pid_t last_id, retry_from_id;
    uint64_t started_ns, due_ns; /* of the latest scan and the next */
};

/* Discovers the root process and, if it is `is_preexisting`, its threads and descendants. */
void process_scan_init(struct process_scan *scan, struct target *target,
                       const observer_array *observers, bool is_preexisting);
void process_scan_deinit(struct process_scan *scan);

/* Reads the active threads, or with `reads_all` every thread of each process that has run since
 * the last flush. */
void process_scan_run(struct process_scan *scan, uint64_t now_ns, bool reads_all);

/* Takes the readings that only a flush needs: thread names, and the time of reaped children.
 * Returns false if a process exited meanwhile. */
bool process_scan_prepare_flush(struct process_scan *scan, struct profile_builder *builder);

#endif
