/* Adds script frames to the native stack of a thread that is not running. Each sampling thread has
 * its own script capture. */
#ifndef CSAMP_SAMPLER_LINUX_PROCESS_SCRIPT_CAPTURE_H
#define CSAMP_SAMPLER_LINUX_PROCESS_SCRIPT_CAPTURE_H

#include "sampler/linux/process/process.h"
#include "sampler/linux/process/stack_walker.h"

struct script_capture;

struct script_capture *script_capture_create(void);
void script_capture_destroy(struct script_capture *capture);

/* Returns true if `region` has an interpreter whose frames can be read. */
bool region_has_interpreter(const struct region *region);

/* Starts the capture of one stack of `thread`. `space` is its current address space. */
void script_capture_begin(struct script_capture *capture, const struct target_thread *thread,
                          const struct address_space *space);

/* Calls script_runtime.unwind_generated_code for the interpreter in `region`. */
[[nodiscard]] bool script_capture_unwind_generated_code(struct script_capture *capture,
                                                        const struct region *region,
                                                        struct unwind_registers *registers);

/* Returns a copy of the stack, read in one system call with the interpreter memory that the
 * thread's previous walks used, or nullptr if it is unreadable. It is valid until
 * script_capture_verify or the next stack. The thread is expected to resume before that check. */
const uint8_t *script_capture_copy_stack(struct script_capture *capture, uint64_t start,
                                         uint64_t size);

/* Reads the frames of the interpreter in `region`, whose runtime has anchors, for the stack in
 * `copy`, which has not been unwound yet. */
void script_capture_read_anchored(struct script_capture *capture, const struct region *region,
                                  const struct memory_window *copy);

/* Reads the frames of each interpreter in the latest walk of `walker`, unless it has done so. */
void script_capture_read_frames(struct script_capture *capture, const struct stack_walker *walker);

/* Inserts script frames into *stack, which is the result of the latest walk of `walker`. *stack is
 * then valid until the next call. It needs no stop if all the frames have been read. */
void script_capture_add_frames(struct script_capture *capture, const struct stack_walker *walker,
                               struct recorded_stack *stack);

/* Calls script_runtime.verify_stack for the latest stack, and returns false if the stack must be
 * discarded. The thread may be running again. */
[[nodiscard]] bool script_capture_verify(struct script_capture *capture);

#endif
