/* --frames-at: sets a breakpoint on the function in every process that has it, and ends a frame of
 * a thread at each of its hits. */
#ifndef CSAMP_SAMPLER_LINUX_ZONES_FRAME_BREAKPOINTS_H
#define CSAMP_SAMPLER_LINUX_ZONES_FRAME_BREAKPOINTS_H

#include "sampler/linux/process/observer.h"
#include "sampler/linux/zones/frame_function.h"

/* Create it before a sampling thread is started. */
struct observer *frame_breakpoints_create(struct target *target, struct profile_builder *builder,
                                          struct frame_function *function);

#endif
