/* Steps between the two stacks of a Wine thread on x86-64. Windows code runs on one. A dispatcher
 * in ntdll.so saves its registers in a system call frame, and runs Wine's Unix libraries on the
 * other, just below that frame. */
#ifndef CSAMP_SAMPLER_UNWIND_PE_WINE_H
#define CSAMP_SAMPLER_UNWIND_PE_WINE_H

#include "common/elf/fde.h"
#include "sampler/unwind/core/state.h"
#include "sampler/unwind/heuristic/code.h"

/* Returns true if `fde` is that of __wine_syscall_dispatcher or __wine_unix_call_dispatcher, and
 * its rule `cfi_rule` is for code that has switched stacks. */
bool wine_is_dispatcher(const struct code *code, const struct fde *fde,
                        const struct frame_rule *cfi_rule);

/* Fills the zero-initialized `rule` so that it leads to the Windows caller of a dispatcher. Its
 * kind stays RULE_NONE where `cfi_rule` already does. */
void wine_build_dispatcher_rule(const struct frame_rule *cfi_rule, bool is_return_address,
                                struct frame_rule *rule);

/* Sets the unknown frame pointer of a blocked thread's frame of __wine_syscall_dispatcher, if the
 * system call frame is found. */
void wine_recover_frame_pointer(struct unwind_state *state);

/* Returns true if a dispatcher returns to `pc` in a system call stub, although no call precedes it.
 */
bool wine_is_stub_return(const struct code *code, uint64_t pc);

/* If the current PC is the placeholder return address of a window procedure's dispatcher, steps to
 * the code that requested the callback and returns true. */
[[nodiscard]] bool wine_leave_callback(struct unwind_state *state);

#endif
