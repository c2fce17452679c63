/* A recording on Linux: the portable controller, a backend built on the sampling_* functions,
 * zones, and the rotation of --every windows. */
#ifndef CSAMP_SAMPLER_LINUX_RECORDING_RECORDER_H
#define CSAMP_SAMPLER_LINUX_RECORDING_RECORDER_H

#include "sampler/linux/recording/backend.h"
#include "sampler/linux/recording/incidents.h"
#include "sampler/record/controller.h"
#include "sampler/record/temp_directory.h"

struct recorder {
    struct backend backend; /* first, so that a backend pointer converts to the recorder */
    struct recording_controller controller;
    struct zone_provider *zone_provider;
    struct frame_function frame_function;
    struct heap_server *heap_server; /* nullptr without --heap */
    struct rotation rotation;
    struct incident_monitor incidents;
    struct temp_directory discard_directory; /* holds the output of `-o /dev/null` */
    /* The latest sampling interval, or nullptr. After it stops, it keeps the sampled binaries open.
     */
    struct sampling *sampling;
};

/* Call it before launching the command, and call recorder_deinit even on failure. */
[[nodiscard]] bool recorder_init(struct recorder *recorder, const struct options *options,
                                 struct error *error);
/* Accepts a zeroed struct. */
void recorder_deinit(struct recorder *recorder);

/* Like controller_poll, but also runs the rotation's jobs. */
uint64_t recorder_poll(struct recorder *recorder);

/* Like controller_finish, but also waits for the rotation's jobs. */
[[nodiscard]] bool recorder_finish(struct recorder *recorder, struct error *outcome);

/* `controller` must belong to a recorder. There are no binaries (nullptr) before sampling first
 * starts. */
struct binary_cache *controller_get_binaries(struct recording_controller *controller);
const struct rotation *controller_get_rotation(struct recording_controller *controller);
const struct frame_function *controller_get_frame_function(struct recording_controller *controller);

#endif
