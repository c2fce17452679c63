#include "common/base/text.h"
#include "report/disassembly/control_flow.h"

/* x86 decoding that starts within an instruction resynchronizes after a few instructions. */
constexpr uint32_t RESYNCHRONIZATION_INSTRUCTIONS = 32;

bool is_noreturn_function(const char *name)
{
    static const char *const names[] = {
        "abort",
        "exit",
        "_exit",
        "__assert_fail",
        "__stack_chk_fail",
        "_Unwind_Resume",
        "__cxa_throw",
        "__cxa_rethrow",
        "std::terminate",
        "longjmp",
        "__stack_chk_fail_local",
    };
    static const char *const prefixes[] = {"std::__throw_", "core::panicking::", "runtime.panic"};
    size_t length = strcspn(name, "@(");
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strlen(names[i]) == length && text_starts_with(name, names[i]))
            return true;
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (text_starts_with(name, prefixes[i]))
            return true;
    return false;
}

/* Returns a flag for each instruction of `range`, set if it is the last of a function. The caller
 * frees the flags. */
static bool *flag_function_ends(const struct annotation *annotation,
                                const struct instruction_range *range)
{
    uint32_t count = range->end - range->first;
    const struct instruction *instructions = annotation->instructions.items + range->first;
    AUTO_FREE int *crossing_changes = allocate(count, sizeof *crossing_changes);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t target = find_branch_target(annotation, range, &instructions[i]);
        if (target != NOT_FOUND) {
            crossing_changes[MIN(i, target - range->first)]++;
            crossing_changes[MAX(i, target - range->first)]--;
        }
    }
    bool *is_end = allocate(count, sizeof *is_end);
    int crossing_count = 0;
    for (uint32_t i = 0; i < count; i++) {
        crossing_count += crossing_changes[i];
        is_end[i] = !crossing_count && !can_fall_through(&instructions[i]);
    }
    return is_end;
}

void infer_function_bounds(struct annotation *annotation, struct instruction_range *range,
                           const address_array *addresses)
{
    struct instruction *instructions = annotation->instructions.items + range->first;
    uint32_t first = UINT32_MAX, last = 0, count = range->end - range->first;
    array_for_each(address, addresses) {
        uint32_t index = annotation_find_instruction(annotation, range, *address);
        if (index != NOT_FOUND) {
            first = MIN(first, index - range->first);
            last = index - range->first;
        }
    }
    if (first == UINT32_MAX)
        return;
    AUTO_FREE bool *is_end = flag_function_ends(annotation, range);
    uint32_t first_sampled = first;
    uint32_t min_first =
        first > 2 * RESYNCHRONIZATION_INSTRUCTIONS ? RESYNCHRONIZATION_INSTRUCTIONS : 0;
    while (first > min_first && !is_end[first - 1])
        first--;
    while (first < first_sampled && instructions[first].flow == FLOW_PADDING)
        first++;
    while (last + 1 < count && !is_end[last])
        last++;
    /* The window can end within an instruction. */
    if (!is_end[last] && last > first_sampled + RESYNCHRONIZATION_INSTRUCTIONS)
        last -= RESYNCHRONIZATION_INSTRUCTIONS / 2;
    memmove(instructions, instructions + first, (last + 1 - first) * sizeof *instructions);
    annotation->instructions.count = range->end = range->first + last + 1 - first;
    range->has_inferred_bounds = true;
}
