/* Copies a thread's registers and stack during one short suspension, and unwinds the copy
 * afterwards. */
#ifndef CSAMP_SAMPLER_WINDOWS_STACK_CAPTURE_H
#define CSAMP_SAMPLER_WINDOWS_STACK_CAPTURE_H

#include "sampler/windows/target.h"

struct snapshot {
    CONTEXT registers;
    byte_array stack; /* from the stack pointer up */
    uint64_t time_ns, pause_ns;
    ARRAY(struct recorded_frame) frames;
};

void snapshot_deinit(struct snapshot *snapshot);

/* Resumes the thread before returning, even on failure. */
[[nodiscard]] bool snapshot_capture_thread(struct snapshot *snapshot, struct target_thread *thread,
                                           bool with_stack);

/* `snapshot` owns the returned frames. */
struct recorded_stack snapshot_unwind_stack(struct snapshot *snapshot, struct images *images,
                                            bool with_callers);

#endif
