/* Measures the CPU time, kernel time and page faults of each frame. It polls /proc for the threads
 * that have had a frame, and interpolates at the frame boundaries, so it works with either engine
 * and any source of frames. */
#ifndef CSAMP_SAMPLER_LINUX_ZONES_FRAME_USAGE_H
#define CSAMP_SAMPLER_LINUX_ZONES_FRAME_USAGE_H

#include "sampler/linux/process/observer.h"

/* It must follow every observer that adds frames. */
struct observer *frame_usage_create(struct target *target, struct profile_builder *builder);

#endif
