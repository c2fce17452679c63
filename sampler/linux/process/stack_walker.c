#include "sampler/linux/process/stack_walker.h"

void stack_walker_init(struct stack_walker *walker, bool is_flat)
{
    *walker = (struct stack_walker){.unwinder = unwinder_create(), .is_flat = is_flat};
}

void stack_walker_deinit(struct stack_walker *walker)
{
    unwinder_destroy(walker->unwinder);
    array_deinit(&walker->unwound);
    array_deinit(&walker->registers);
    array_deinit(&walker->frames);
}

void stack_walker_unwind(struct stack_walker *walker, const struct unwind_registers *registers,
                         const struct unwind_target *target)
{
    if (!walker->is_flat) {
        walker->end = unwind_stack(walker->unwinder, registers, target, MAX_STACK_DEPTH - 1,
                                   &walker->unwound);
        return;
    }
    const struct code_region *region = target->find_code(target->context, registers->pc);
    walker->unwound.count = 0;
    if (region)
        array_push(&walker->unwound,
                   (struct unwind_frame){.runtime_addr = registers->pc, .region = region});
    walker->end = region ? UNWIND_ROOT : UNWIND_NO_CODE;
}

struct recorded_stack stack_walker_get_stack(struct stack_walker *walker)
{
    walker->frames.count = 0;
    array_for_each(frame, &walker->unwound)
        array_push(&walker->frames,
                   region_make_frame((const struct region *)frame->region, frame->runtime_addr));
    return (struct recorded_stack){walker->frames.items, (uint32_t)walker->frames.count,
                                   walker->end != UNWIND_ROOT};
}
