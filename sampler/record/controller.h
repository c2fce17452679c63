/* Drives a backend and stores its output. Schedules --delay, --duration, flushes and checkpoints,
 * and finishes the profile. */
#ifndef CSAMP_SAMPLER_RECORD_CONTROLLER_H
#define CSAMP_SAMPLER_RECORD_CONTROLLER_H

#include "sampler/record/backend.h"
#include "sampler/record/profile_store.h"

struct recording_controller {
    const struct options *options;
    struct backend *backend;
    int pid; /* of the target */
    struct profile_builder builder;
    struct store store;
    bool recording;   /* a sampling interval is in progress */
    bool is_finished; /* --duration has elapsed, or `failed` is set */
    bool failed;      /* a write failed; `failure` has the error */
    struct error failure;
    unsigned flush_count;
    uint64_t start_ns, flush_ns, checkpoint_ns, end_ns; /* due times, or NEVER */
};

/* Call it before launching the target, and call controller_deinit even on failure. */
[[nodiscard]] bool controller_init(struct recording_controller *controller,
                                   const struct options *options, struct backend *backend,
                                   struct store_settings settings, struct error *error);
void controller_deinit(struct recording_controller *controller);

/* Publishes the output file once process `pid` exists. Without --paused or --delay, sampling starts
 * no later than the next poll. */
[[nodiscard]] bool controller_begin(struct recording_controller *controller, int pid,
                                    struct error *error);

/* Does the work that is due. Returns the time of the next call, or NEVER. */
uint64_t controller_poll(struct recording_controller *controller);

/* Clears the store and starts a new sampling interval. */
[[nodiscard]] bool controller_restart(struct recording_controller *controller, struct error *error);
void controller_stop(struct recording_controller *controller);

/* Appends all pending samples to the store. */
void controller_flush(struct recording_controller *controller);

/* Flushes and creates a checkpoint at the current time. Sampling continues. */
struct checkpoint controller_create_checkpoint(struct recording_controller *controller);

/* Stops sampling, then writes and symbolizes the stored profile. Sets `outcome` to the summary line
 * on success, and to the error on failure. */
[[nodiscard]] bool controller_finish(struct recording_controller *controller,
                                     struct error *outcome);

#endif
