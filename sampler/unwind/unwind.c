#include "sampler/unwind/unwind.h"

#include "sampler/unwind/dwarf/apply.h"
#include "sampler/unwind/heuristic/fallback.h"
#include "sampler/unwind/heuristic/jit_shim.h"
#include "sampler/unwind/pe/wine.h"
#include "sampler/unwind/rule_cache.h"

constexpr unsigned MAX_STACK_SWITCHES = 32;

struct attempt {
    struct walk walk;
    unwind_frames *frames;
    /* The fast path tracks only the stack and frame pointers. The rare walk that needs another
     * register is repeated without it. */
    bool allows_fast_path, used_fast_path;
    /* Hand-written assembly can have wrong CFI, as glibc's multiplication routines do. */
    bool ignores_first_cfi;
    size_t verified_frame_count; /* frames found before a frame pointer was inferred, or 0 */
    size_t switch_count;
    uint64_t switches[MAX_STACK_SWITCHES];
};

/* Classifies the code before the return address of `entry`, and caches the result. */
static enum call_site get_call_site(const struct code_region *region, struct cached_rule *entry)
{
    if (entry->call_site == CALL_UNCHECKED)
        entry->call_site = entry->rule->is_trampoline
                               ? CALL_TO_OTHER
                               : table_classify_call_site(region->table, entry->elf_pc);
    return entry->call_site;
}

static enum call_site classify_call_site(struct walk *walk, const struct code_region *region,
                                         uint64_t return_address)
{
    return get_call_site(region, cache_get_rule(walk->unwinder, region, return_address, true,
                                                &(uint32_t){NOT_FOUND}));
}

static const struct call_site_ops call_site_ops = {classify_call_site, table_is_direct_call};

/* Steps to the caller of an interrupted function by the rule that its code implies. */
static bool try_inferred_rule(struct walk *walk)
{
    const struct code_region *region = walk->region;
    const struct frame_rule *rule =
        table_get_inferred_rule(region->table, walk->state.registers.pc - region->bias);
    return rule->is_inferred && fallback_try_rule(walk, rule);
}

/* NOLINTBEGIN(clang-analyzer-security.ArrayBound): register numbers are valid indexes */
static inline bool apply_fast_path(struct unwind_state *state, const struct cached_rule *entry)
{
    struct unwind_registers *registers = &state->registers;
    struct cpu_info cpu = state->cpu;
    uint64_t base, fp, pc;
    if (!state_get_register(state, entry->fast_path == FAST_PATH_FROM_SP ? cpu.sp : cpu.fp, &base))
        return false;
    uint64_t cfa = base + (uint64_t)entry->cfa_offset;
    if ((entry->fp_offset && !state_load_word(state, cfa + (uint64_t)entry->fp_offset, &fp)) ||
        !state_load_word(state, cfa + (uint64_t)entry->return_offset, &pc))
        return false;
    registers->known &= get_register_bit(cpu.sp) | get_register_bit(cpu.fp);
    if (entry->fp_offset) {
        registers->value[cpu.fp] = fp;
        registers->known |= get_register_bit(cpu.fp);
    }
    registers->value[cpu.sp] = cfa;
    registers->pc = pc & ~registers->signature_mask;
    return true;
}
/* NOLINTEND(clang-analyzer-security.ArrayBound) */

/* The frame pointer is the address of its own saved value, so `rule` gives the stack pointer's
 * offset from it. */
static void derive_stack_pointer(struct walk *walk, const struct frame_rule *rule)
{
    struct cpu_info cpu = walk->state.cpu;
    uint64_t *value = walk->state.registers.value;
    walk->sp_is_lower_bound = false;
    array_for_each(saved, &rule->saved)
        if (saved->target == cpu.fp && saved->kind == REGISTER_LOAD && saved->base == BASE_CFA &&
            rule->cfa.kind == REGISTER_OFFSET && rule->cfa.base == cpu.sp)
            value[cpu.sp] = value[cpu.fp] - (uint64_t)saved->offset - (uint64_t)rule->cfa.offset;
}

static bool apply_rule(struct attempt *attempt, const struct frame_rule *rule)
{
    struct walk *walk = &attempt->walk;
    if (rule && rule->is_trampoline)
        array_get_last(attempt->frames).runtime_addr = walk->state.registers.pc;
    const struct unwind_registers *registers = &walk->state.registers;
    if (rule && (rule->kind == RULE_ROOT ||
                 (rule->follows_clone && registers->known & 1 && !registers->value[0])))
        return state_set_failure(&walk->state, UNWIND_ROOT);
    bool has_cfi = rule && rule->kind != RULE_NONE && !rule->is_inferred;
    if (walk->sp_is_lower_bound && rule && rule->kind != RULE_NONE)
        derive_stack_pointer(walk, rule);
    if (!has_cfi)
        return fallback_find_caller(walk, rule) || (!rule && jit_shim_find_caller(walk));
    if (attempt->ignores_first_cfi && attempt->frames->count == 1 && try_inferred_rule(walk))
        return true;
    if (rule->is_wine_dispatcher && !walk_has_frame_pointer(walk))
        wine_recover_frame_pointer(&walk->state);
    if (apply_frame_rule(&walk->state, rule))
        return true;
    if (walk->state.failure != UNWIND_NO_REGISTER || walk_has_frame_pointer(walk))
        return false;
    if (!attempt->verified_frame_count)
        attempt->verified_frame_count = attempt->frames->count;
    uint64_t elf_pc = registers->pc - walk->region->bias;
    return fallback_infer_frame_pointer(walk, rule,
                                        table_get_fp_offset(walk->region->table, elf_pc));
}

/* Returns false if the walk is in a loop. A stack grows down, so a caller has a higher stack
 * pointer unless it is on another stack; such switches are recorded. */
static bool check_stack_progress(struct attempt *attempt, uint64_t callee_sp, uint64_t sp)
{
    if (sp > callee_sp)
        return true;
    if (sp == callee_sp && !attempt->walk.is_return_address)
        return true; /* the return address was in a register */
    for (size_t i = 0; i < attempt->switch_count; i++)
        if (attempt->switches[i] == sp)
            return false;
    if (sp == callee_sp || attempt->switch_count == MAX_STACK_SWITCHES)
        return false;
    attempt->switches[attempt->switch_count++] = sp;
    return true;
}

static bool try_target_unwinder(struct walk *walk, uint64_t runtime_addr)
{
    const struct unwind_target *target = walk->state.target;
    const struct code_region *region = walk->region;
    return (!region->table || runtime_addr - region->inexact_cfi_addr < region->inexact_cfi_size) &&
           target->unwind_generated_code &&
           target->unwind_generated_code(target->context, &walk->state.registers);
}

static enum unwind_result walk_stack(struct attempt *attempt, size_t max_frames)
{
    struct walk *walk = &attempt->walk;
    struct unwind_state *state = &walk->state;
    const struct unwind_target *target = state->target;
    const uint64_t *sp = &state->registers.value[state->cpu.sp];
    for (uint32_t index = NOT_FOUND;;) {
        uint64_t pc = state->registers.pc, callee_sp = *sp;
        uint64_t runtime_addr = pc - walk->is_return_address;
        const struct code_region *region = walk->region = walk_find_region(walk, runtime_addr);
        if (!region && wine_leave_callback(state))
            continue;
        if (!region) /* A manually built stack ends with a return address of 0. */
            return !pc && walk->is_return_address ? UNWIND_ROOT : UNWIND_NO_CODE;
        struct cached_rule *entry = region->table ? cache_get_rule(walk->unwinder, region, pc,
                                                                   walk->is_return_address, &index)
                                                  : nullptr;
        if (walk->has_used_fallback && walk->is_return_address && entry &&
            get_call_site(region, entry) == CALL_ABSENT)
            return UNWIND_NO_RULE;
        if (attempt->frames->count == max_frames)
            return UNWIND_TOO_DEEP;
        array_push(attempt->frames, (struct unwind_frame){runtime_addr, region, callee_sp});
        if (target->frame_registers)
            array_push(target->frame_registers, state->registers);

        enum fast_path fast_path = entry ? entry->fast_path : FAST_PATH_NONE;
        bool interrupted = false;
        if (fast_path == FAST_PATH_ROOT)
            return UNWIND_ROOT;
        if (fast_path && attempt->allows_fast_path && !walk->sp_is_lower_bound &&
            apply_fast_path(state, entry)) {
            attempt->used_fast_path = true;
        } else if (!try_target_unwinder(walk, runtime_addr)) {
            const struct frame_rule *rule = entry ? entry->rule : nullptr;
            if (!apply_rule(attempt, rule))
                return state->failure;
            interrupted = rule && rule->kind == RULE_SIGNAL;
        }
        if (!check_stack_progress(attempt, callee_sp, *sp))
            return UNWIND_NO_RULE;
        walk->is_return_address = !interrupted;
        walk->callee_has_file = region->table;
    }
}

enum unwind_result unwind_stack(struct unwinder *unwinder, const struct unwind_registers *registers,
                                const struct unwind_target *target, size_t max_frames,
                                unwind_frames *frames)
{
    for (bool allows_fast_path = !target->frame_registers, ignores_first_cfi = false;;
         allows_fast_path = false) {
        struct attempt attempt = {
            .walk.state = {get_cpu_info(registers->cpu), .target = target, .registers = *registers},
            .walk.unwinder = unwinder,
            .walk.call_sites = &call_site_ops,
            .walk.generated_code = &unwinder->generated_code,
            .frames = frames,
            .allows_fast_path = allows_fast_path,
            .ignores_first_cfi = ignores_first_cfi,
        };
        frames->count = 0;
        if (target->frame_registers)
            target->frame_registers->count = 0;
        enum unwind_result end = walk_stack(&attempt, max_frames);
        if (end != UNWIND_ROOT && attempt.verified_frame_count) {
            frames->count = attempt.verified_frame_count;
            end = UNWIND_NO_REGISTER;
        }
        if (frames->count == 1 && !attempt.walk.region && !ignores_first_cfi)
            ignores_first_cfi = true;
        else if (end != UNWIND_NO_REGISTER || !attempt.used_fast_path)
            return end;
    }
}
