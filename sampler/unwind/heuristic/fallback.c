#include "sampler/unwind/heuristic/fallback.h"

#include "common/base/hash_table.h"
#include "sampler/unwind/dwarf/apply.h"
#include "sampler/unwind/heuristic/emulator.h"

constexpr unsigned MAX_FALLBACK_FRAME_BYTES = 64U << 20;
constexpr unsigned MAX_CHAINED_FRAME_BYTES = 1U << 20;
constexpr unsigned GENERATED_BYTES_BEFORE = 128;
constexpr unsigned GENERATED_BYTES = 1024;
constexpr unsigned THUNK_BYTES = 32;
constexpr unsigned GENERATED_RULE_COUNT = 1024;

struct generated_rule {
    uint64_t pc;
    uint32_t code_hash; /* of the bytes that the emulator was given */
    bool is_return_address;
    uint8_t cpu; /* enum cpu_kind */
    struct frame_rule rule;
};

void generated_code_state_deinit(struct generated_code_state *generated_code)
{
    for (unsigned i = 0; generated_code->rules && i < GENERATED_RULE_COUNT; i++)
        array_deinit(&generated_code->rules[i].rule.saved);
    free(generated_code->rules);
    decode_cache_deinit(&generated_code->decode_cache);
}

/* If the code never set the frame pointer, it belongs to an outer function, and following it would
 * skip frames. This is detected when the resulting call site targets a function that has an FDE. */
static bool is_plausible_caller(struct walk *walk, uint64_t callee_sp, bool by_frame_pointer)
{
    struct unwind_state *state = &walk->state;
    uint64_t pc = state->registers.pc;
    if (state->registers.value[state->cpu.sp] - callee_sp > MAX_FALLBACK_FRAME_BYTES)
        return state_set_failure(state, UNWIND_NO_RULE);
    const struct code_region *region = walk_find_region(walk, pc - 1);
    if (!region)
        return state_set_failure(state, UNWIND_NO_CODE);
    if (!region->table)
        return true;
    enum call_site site = walk->call_sites->classify_call_site(walk, region, pc);
    return (site != CALL_ABSENT && !(by_frame_pointer && site == CALL_TO_FDE)) ||
           state_set_failure(state, UNWIND_NO_RULE);
}

static bool try_rule(struct walk *walk, const struct frame_rule *rule, bool by_frame_pointer)
{
    struct unwind_state *state = &walk->state;
    struct unwind_registers callee = state->registers;
    if (apply_frame_rule(state, rule) &&
        is_plausible_caller(walk, callee.value[state->cpu.sp], by_frame_pointer)) {
        walk->has_used_fallback = true;
        return true;
    }
    state->registers = callee;
    return false;
}

bool fallback_try_rule(struct walk *walk, const struct frame_rule *rule)
{
    return try_rule(walk, rule, false);
}

static bool follow_frame_pointer(struct walk *walk)
{
    struct unwind_state *state = &walk->state;
    struct cpu_info cpu = state->cpu;
    uint64_t fp;
    if (!state_get_register(state, cpu.fp, &fp))
        return false;
    if (fp % cpu.word_bytes || fp - state->registers.value[cpu.sp] > MAX_CHAINED_FRAME_BYTES)
        return state_set_failure(state, UNWIND_NO_RULE);
    struct register_rule saved_fp = make_register_rule(REGISTER_LOAD, cpu.fp, 0);
    saved_fp.target = cpu.fp;
    struct frame_rule rule = {
        .cfa = make_register_rule(REGISTER_OFFSET, cpu.fp, 2 * cpu.word_bytes),
        .return_address = make_register_rule(REGISTER_LOAD, cpu.fp, cpu.word_bytes),
        .saved = {&saved_fp, 1, 1},
    };
    if (!try_rule(walk, &rule, true))
        return false;
    state->registers.known &= get_register_bit(cpu.sp) | get_register_bit(cpu.fp);
    walk->sp_is_lower_bound = cpu.link != NO_REGISTER;
    return true;
}

/* Returns the emulator's rule for `pc` in the copied `code`, valid until the next call. */
static const struct frame_rule *get_generated_rule(struct generated_code_state *generated_code,
                                                   const struct code *code, uint64_t pc,
                                                   bool is_return_address)
{
    if (!generated_code->rules)
        generated_code->rules = allocate(GENERATED_RULE_COUNT, sizeof *generated_code->rules);
    uint32_t code_hash = hash_bytes(code->copy.bytes, code->copy.size);
    struct generated_rule *entry = &generated_code->rules[(code_hash + pc) % GENERATED_RULE_COUNT];
    if (entry->pc != pc || entry->code_hash != code_hash ||
        entry->is_return_address != is_return_address || entry->cpu != code->cpu) {
        *entry = (struct generated_rule){pc, code_hash, is_return_address, code->cpu,
                                         .rule.saved = entry->rule.saved};
        emulator_infer_rule(code, pc, is_return_address, &entry->rule);
    }
    return &entry->rule;
}

static const struct frame_rule *infer_generated_rule(struct walk *walk)
{
    uint8_t bytes[GENERATED_BYTES];
    uint64_t pc = walk->state.registers.pc;
    uint64_t start = pc - MIN(pc % PAGE_BYTES, GENERATED_BYTES_BEFORE);
    uint64_t size = walk->is_return_address ? pc - start + THUNK_BYTES : sizeof bytes;
    size = MIN(size, walk->region->end - start);
    size = state_copy_memory(&walk->state, start, bytes, size);
    struct code code = {.cpu = walk->state.registers.cpu,
                        .copy = {start, size, bytes},
                        .decode_cache = &walk->generated_code->decode_cache};
    return get_generated_rule(walk->generated_code, &code, pc, walk->is_return_address);
}

/* A thunk, such as Python's under -X perf, calls compiled code and returns. It may have no frame
 * pointer, or be reached by a tail call, in which case is_plausible_caller rejects its frame
 * pointer. Returns nullptr for other generated code. */
static const struct frame_rule *infer_thunk_rule(struct walk *walk)
{
    if (!walk->callee_has_file || walk->sp_is_lower_bound)
        return nullptr;
    const struct frame_rule *rule = infer_generated_rule(walk);
    struct cpu_info cpu = walk->state.cpu;
    /* A return that pops no frame belongs to the next function, after a call that does not return.
     */
    bool leaves_frame = rule->cfa.kind == REGISTER_OFFSET && rule->cfa.base == cpu.sp &&
                        rule->cfa.offset > cpu.word_bytes;
    return leaves_frame ? rule : nullptr;
}

bool fallback_find_caller(struct walk *walk, const struct frame_rule *rule)
{
    /* An interrupted function may be in its prologue or its epilogue. */
    if (!rule)
        rule = walk->is_return_address ? infer_thunk_rule(walk) : infer_generated_rule(walk);
    if (!rule || rule->kind != RULE_CALL)
        return follow_frame_pointer(walk);
    if (try_rule(walk, rule, false))
        return true;
    enum unwind_result failure = walk->state.failure;
    return (failure != UNWIND_NO_MEMORY && follow_frame_pointer(walk)) ||
           state_set_failure(&walk->state, failure);
}

/* Stack alignment leaves several candidate addresses for the frame record, and stale records may
 * occupy the wrong ones. A direct call to this function outranks any other call site; a tie is a
 * failure. */
bool fallback_infer_frame_pointer(struct walk *walk, const struct frame_rule *rule,
                                  struct fp_offset fp_offset)
{
    struct unwind_state *state = &walk->state;
    struct cpu_info cpu = state->cpu;
    const struct code_region *region = walk->region;
    struct unwind_registers callee = state->registers, caller = callee;

    unsigned best_rank = 0, best_count = 0;
    for (uint32_t padding = 0; fp_offset.known && padding <= fp_offset.max_padding;
         padding += cpu.word_bytes) {
        uint64_t fp = callee.value[cpu.sp] + fp_offset.bytes + padding;
        state->registers = callee;
        state->registers.value[cpu.fp] = fp;
        state->registers.known |= get_register_bit(cpu.fp);
        /* The 64-bit calling conventions align every frame record. */
        if ((fp_offset.max_padding && cpu.word_bytes == 8 && fp % 16) ||
            !try_rule(walk, rule, false))
            continue;
        unsigned rank =
            1 + (fp_offset.max_padding &&
                 walk->call_sites->is_direct_call(region->table, state->registers.pc - region->bias,
                                                  callee.pc - 1 - region->bias));
        if (rank > best_rank) {
            caller = state->registers;
            best_rank = rank;
            best_count = 0;
        }
        best_count += rank == best_rank;
    }
    state->registers = best_count == 1 ? caller : callee;
    return best_count == 1 || state_set_failure(state, UNWIND_NO_REGISTER);
}
