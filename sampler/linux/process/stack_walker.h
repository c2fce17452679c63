/* Runs the unwinder over a process's regions and converts its frames for the profile. Each engine
 * supplies the memory. A walker belongs to one thread. */
#ifndef CSAMP_SAMPLER_LINUX_PROCESS_STACK_WALKER_H
#define CSAMP_SAMPLER_LINUX_PROCESS_STACK_WALKER_H

#include "sampler/linux/process/address_space.h"

struct stack_walker {
    struct unwinder *unwinder;
    bool is_flat;                    /* only the innermost frame is recorded */
    unwind_frames unwound;           /* of the latest walk */
    unwind_register_array registers; /* for unwind_target.frame_registers */
    enum unwind_result end;
    ARRAY(struct recorded_frame) frames;
};

void stack_walker_init(struct stack_walker *walker, bool is_flat);
void stack_walker_deinit(struct stack_walker *walker);

/* Fills `unwound` and `end`. target->find_code must return the `code` of a struct region. */
void stack_walker_unwind(struct stack_walker *walker, const struct unwind_registers *registers,
                         const struct unwind_target *target);

/* Returns the stack of the latest walk, which is valid until the next call. */
struct recorded_stack stack_walker_get_stack(struct stack_walker *walker);

#endif
