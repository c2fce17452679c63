/* The Windows implementation of struct backend. The calling thread samples every running thread at
 * each tick. */
#ifndef CSAMP_SAMPLER_WINDOWS_BACKEND_H
#define CSAMP_SAMPLER_WINDOWS_BACKEND_H

#include "sampler/record/backend.h"
#include "sampler/record/tick_clock.h"
#include "sampler/windows/stack_capture.h"

struct windows_backend {
    struct backend base; /* first, so that the pointers convert */
    const struct options *options;
    struct profile_builder *builder;
    HANDLE root_process; /* the caller owns it, and sets it before the start */
    struct target target;
    struct snapshot snapshot;
    struct tick_clock clock;
    uint64_t next_tick, due_ns;
    uint64_t longest_pause_ns; /* of the latest tick */
    uint64_t ticks_since_flush;
};

void windows_backend_init(struct windows_backend *backend, const struct options *options,
                          struct profile_builder *builder);
void windows_backend_deinit(struct windows_backend *backend);

#endif
