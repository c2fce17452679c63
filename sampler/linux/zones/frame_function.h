/* The function of --frames-at: its checks before a recording, and its outcome. It outlives the
 * sampling intervals, in each of which frame_breakpoints.c watches it. */
#ifndef CSAMP_SAMPLER_LINUX_ZONES_FRAME_FUNCTION_H
#define CSAMP_SAMPLER_LINUX_ZONES_FRAME_FUNCTION_H

#include "sampler/linux/perf/breakpoint.h"
#include "sampler/linux/zones/function_lookup.h"
#include "sampler/record/config.h"

struct frame_function {
    struct function_lookup lookup; /* its name is nullptr without --frames-at */
    struct breakpoint_cost cost;
    bool was_searched, was_found, was_entered;
    bool was_reported_missing;
    char *abandon_reason; /* nullptr while it is watched; it has been logged */
    bool has_failed;      /* it was abandoned for an error, and not for its cost */
};

/* Fails if breakpoints are unavailable, or if the name is already known to be unusable. Call
 * frame_function_deinit even on failure. */
[[nodiscard]] bool frame_function_init(struct frame_function *function,
                                       const struct options *options, struct error *error);
void frame_function_deinit(struct frame_function *function);

/* Returns why there are no frames, or no further ones; nullptr while frames are recorded. */
const char *frame_function_get_problem(const struct frame_function *function);

/* Logs why the recording has no frames, if it has none. Returns false if the function could not be
 * watched. */
[[nodiscard]] bool frame_function_report_outcome(const struct frame_function *function);

#endif
