/* --dump-over: saves the --keep-last ring when it holds a long frame or stall. Stalls are defined
 * by function names, so a periodic job runs csamp-report on a copy of the ring. */
#ifndef CSAMP_SAMPLER_LINUX_RECORDING_INCIDENTS_H
#define CSAMP_SAMPLER_LINUX_RECORDING_INCIDENTS_H

#include "sampler/linux/recording/rotation.h"
#include "sampler/record/controller.h"
#include "sampler/record/temp_directory.h"

/* In memory that is shared with the job, which is its only writer. */
struct incident_progress {
    uint64_t saved_until_ns; /* incidents that began earlier have been saved */
    uint64_t check_cpu_ns;   /* the cost of the latest check */
    bool has_pending_incident, has_saved;
};

/* A zeroed monitor does nothing. */
struct incident_monitor {
    struct recording_controller *controller;
    struct rotation *rotation; /* limits the number of files */
    struct incident_progress *progress;
    struct temp_directory temp_directory;
    struct binary_cache *binaries;
    struct job job;
    char *path; /* of the file that the job may write */
    uint64_t checked_ns, due_ns;
    uint64_t target_cpu_ns, active_ns; /* the target's CPU time, and when that last changed */
    bool is_final, has_failed;
};

[[nodiscard]] bool incident_monitor_init(struct incident_monitor *monitor,
                                         struct recording_controller *controller,
                                         struct rotation *rotation, struct error *error);
void incident_monitor_deinit(struct incident_monitor *monitor);

/* Returns the time of the next call, or NEVER. */
uint64_t incident_monitor_poll(struct incident_monitor *monitor, struct binary_cache *binaries);

/* Checks the ring once more and waits for the result. Call it after sampling has stopped. */
void incident_monitor_finish(struct incident_monitor *monitor, struct binary_cache *binaries);

#endif
