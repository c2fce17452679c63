#include "sampler/unwind/dwarf/apply.h"

#include "common/elf/libdwarf_api.h"
#include "sampler/unwind/dwarf/expression.h"

/* `cfa` is nullptr when `rule` computes the CFA itself. */
static bool evaluate_register_rule(struct unwind_state *state, const struct register_rule *rule,
                                   const uint64_t *cfa, uint64_t *value)
{
    if (rule->kind == REGISTER_UNDEFINED)
        return state_set_failure(state, UNWIND_NO_RULE);
    if (rule->kind == REGISTER_EXPRESSION || rule->kind == REGISTER_LOAD_EXPRESSION)
        return expression_evaluate(
                   state, reader_from_bytes(rule->expression, rule->expression_size), cfa, value) &&
               (rule->kind == REGISTER_EXPRESSION || state_load_word(state, *value, value));
    if (rule->base == BASE_CFA && cfa)
        *value = *cfa;
    else if (!state_get_register(state, rule->base, value))
        return false;
    *value = truncate_to_word(*value + (uint64_t)rule->offset, state->cpu.word_bytes);
    if (rule->kind == REGISTER_LOAD && !state_load_word(state, *value, value))
        return false;
    *value = truncate_to_word(*value + (uint64_t)rule->addend, state->cpu.word_bytes);
    return true;
}

/* In an epilogue, CFI still gives the stack slot of a register that has been popped. */
static bool is_popped_register(const struct unwind_state *state, const struct register_rule *rule,
                               uint64_t cfa)
{
    return rule->kind == REGISTER_LOAD && rule->base == BASE_CFA &&
           cfa + (uint64_t)rule->offset < state->registers.value[state->cpu.sp];
}

/* NOLINTBEGIN(clang-analyzer-security.ArrayBound): register numbers are valid indexes */
/* For a realigned frame, GCC's CFI locates the saved frame pointer at the address in the frame
 * pointer, and keeps that rule after the epilogue has restored the register. */
static bool has_left_frame(const struct unwind_state *state, const struct register_rule *rule,
                           uint64_t cfa)
{
    const uint64_t *value = state->registers.value;
    struct cpu_info cpu = state->cpu;
    return rule->target == cpu.fp && rule->kind == REGISTER_LOAD_EXPRESSION &&
           rule->expression_size == 2 && rule->expression[0] == DW_OP_breg0 + cpu.fp &&
           (value[cpu.fp] < value[cpu.sp] || value[cpu.fp] >= cfa);
}

bool apply_frame_rule(struct unwind_state *state, const struct frame_rule *rule)
{
    struct unwind_registers caller = state->registers;
    uint64_t cfa;
    if (!evaluate_register_rule(state, &rule->cfa, nullptr, &cfa) ||
        !evaluate_register_rule(state, &rule->return_address, &cfa, &caller.pc))
        return false;
    caller.pc &= ~caller.signature_mask;
    caller.value[state->cpu.sp] = cfa;
    /* A register that holds the return address has lost the caller's value. */
    if (rule->return_address.kind == REGISTER_OFFSET && rule->return_address.base != state->cpu.sp)
        caller.known &= ~get_register_bit(rule->return_address.base);
    array_for_each(saved, &rule->saved) {
        uint64_t value;
        if (has_left_frame(state, saved, cfa))
            continue;
        if (evaluate_register_rule(state, saved, &cfa, &value)) {
            caller.value[saved->target] = value;
            caller.known |= get_register_bit(saved->target);
        } else if (saved->target == state->cpu.sp) {
            return false;
        } else if (!is_popped_register(state, saved, cfa)) {
            caller.known &= ~get_register_bit(saved->target);
        }
    }
    if (rule->kind != RULE_SIGNAL)
        caller.known &= ~get_register_bit(state->cpu.link);
    state->registers = caller;
    return true;
}
/* NOLINTEND(clang-analyzer-security.ArrayBound) */
