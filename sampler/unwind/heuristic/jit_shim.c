#include "sampler/unwind/heuristic/jit_shim.h"

/* DWARF register numbers. */
constexpr unsigned RBP = 6;
constexpr unsigned RSP = 7;
constexpr uint64_t WORD_BYTES = 8;
constexpr uint64_t STACK_ALIGNMENT = 16;
/* Bounds the frames of a fragment and of its shim together. It is less than the frame of the
 * evaluation loop, so a search never reaches an outer shim. */
constexpr uint64_t MAX_FRAME_BYTES = 320;
constexpr uint64_t MAX_EVALUATOR_FRAME_BYTES = 4096;
constexpr uint64_t MAX_SHIM_BYTES = 128;
constexpr size_t MAX_PUSH_COUNT = 7;
/* rbx and r12 to r15, which every shim saves. */
constexpr uint32_t SAVED_REGISTER_MASK = 1U << 3 | 0xfU << 12;

/* Returns the interpreter's region if `return_address` follows a call in it, or nullptr. */
static const struct code_region *find_interpreter(struct walk *walk, uint64_t return_address)
{
    const struct code_region *region = walk_find_region(walk, return_address - 1);
    return region && region->calls_jit_shim && region->table &&
                   walk->call_sites->classify_call_site(walk, region, return_address) != CALL_ABSENT
               ? region
               : nullptr;
}

/* Decodes the `push` instructions at the start of `code` into DWARF register numbers, and returns
 * their count. */
static size_t decode_pushes(struct byte_reader code, uint8_t numbers[MAX_PUSH_COUNT])
{
    enum { REX_B = 0x41, PUSH = 0x50 };
    static const uint8_t dwarf_numbers[] = {0, 2, 1, 3, 7, 6, 4, 5};
    size_t count = 0;
    while (count < MAX_PUSH_COUNT) {
        uint64_t opcode = reader_read_uint(&code, 1);
        bool is_extended = opcode == REX_B;
        uint64_t encoding = (is_extended ? reader_read_uint(&code, 1) : opcode) - PUSH;
        if (encoding >= COUNT_OF(dwarf_numbers))
            break;
        numbers[count++] = is_extended ? (uint8_t)(8 + encoding) : dwarf_numbers[encoding];
    }
    return count;
}

static bool is_frame_pointer(uint64_t value, uint64_t sp)
{
    return value % STACK_ALIGNMENT == 0 && value - sp < MAX_EVALUATOR_FRAME_BYTES;
}

/* The shim of 3.14 does not save the frame pointer. A fragment that uses that register pushes it
 * first, just below the return address into the shim. */
static void recover_frame_pointer(struct unwind_state *state, uint64_t shim_sp,
                                  struct unwind_registers *caller)
{
    uint64_t fp, caller_sp = caller->value[RSP];
    if ((state_get_register(state, RBP, &fp) && is_frame_pointer(fp, caller_sp)) ||
        (state_load_word(state, shim_sp - 2 * WORD_BYTES, &fp) &&
         is_frame_pointer(fp, caller_sp))) {
        caller->value[RBP] = fp;
        caller->known |= get_register_bit(RBP);
    }
}

/* Up to 3.14, each trace starts at a page boundary with its own copy of the shim, whose frame
 * consists of pushes. `pc` is a candidate for its return address, and `shim_sp` for its stack
 * pointer.
 */
static bool leave_generated_shim(struct walk *walk, uint64_t pc, uint64_t shim_sp)
{
    if (pc < PAGE_BYTES || pc % PAGE_BYTES >= MAX_SHIM_BYTES)
        return false;
    const struct code_region *region = walk_find_region(walk, pc);
    if (!region || region->table)
        return false;
    struct unwind_state *state = &walk->state;
    uint8_t code[2 * MAX_PUSH_COUNT], numbers[MAX_PUSH_COUNT];
    size_t size = state_copy_memory(state, pc - pc % PAGE_BYTES, code, sizeof code);
    struct unwind_registers caller = state->registers;
    uint32_t saved_mask = 0;
    uint64_t sp = shim_sp;
    for (size_t i = decode_pushes(reader_from_bytes(code, size), numbers); i--; sp += WORD_BYTES) {
        if (!state_load_word(state, sp, &caller.value[numbers[i]]))
            return false;
        saved_mask |= get_register_bit(numbers[i]);
    }
    if ((saved_mask & SAVED_REGISTER_MASK) != SAVED_REGISTER_MASK ||
        !state_load_word(state, sp, &caller.pc) || !find_interpreter(walk, caller.pc))
        return false;
    caller.value[RSP] = sp + WORD_BYTES;
    caller.known = saved_mask | get_register_bit(RSP);
    if (!(saved_mask & get_register_bit(RBP)))
        recover_frame_pointer(state, shim_sp, &caller);
    state->registers = caller;
    return true;
}

/* From 3.15, the shim is _PyJIT_Entry, and the fragments preserve its frame pointer. */
static bool enter_compiled_shim(struct walk *walk, uint64_t first_slot_addr)
{
    struct unwind_state *state = &walk->state;
    struct unwind_registers *registers = &state->registers;
    uint64_t fp, shim_return_address;
    if (!state_get_register(state, RBP, &fp) || fp - first_slot_addr > MAX_FRAME_BYTES ||
        !state_load_word(state, fp + WORD_BYTES, &shim_return_address))
        return false;
    const struct code_region *region = find_interpreter(walk, shim_return_address);
    for (uint64_t slot_addr = first_slot_addr, pc;
         region && slot_addr < fp && state_load_word(state, slot_addr, &pc);
         slot_addr += STACK_ALIGNMENT) {
        if (pc <= region->start || pc >= region->end ||
            !walk->call_sites->is_direct_call(region->table, shim_return_address - region->bias,
                                              pc - 1 - region->bias))
            continue;
        registers->pc = pc;
        registers->value[RSP] = slot_addr + WORD_BYTES;
        registers->known &= get_register_bit(RSP) | get_register_bit(RBP);
        return true;
    }
    return false;
}

static bool find_shim(struct walk *walk)
{
    struct unwind_state *state = &walk->state;
    uint64_t sp = state->registers.value[RSP];
    /* A return address is at 8 modulo 16. */
    uint64_t first_slot_addr = sp | WORD_BYTES;
    if (enter_compiled_shim(walk, first_slot_addr) ||
        (walk->is_return_address && leave_generated_shim(walk, state->registers.pc, sp)))
        return true;
    for (uint64_t slot_addr = first_slot_addr, pc;
         slot_addr - sp < MAX_FRAME_BYTES && state_load_word(state, slot_addr, &pc);
         slot_addr += STACK_ALIGNMENT)
        if (leave_generated_shim(walk, pc, slot_addr + WORD_BYTES))
            return true;
    return false;
}

bool jit_shim_find_caller(struct walk *walk)
{
    enum unwind_result failure = walk->state.failure;
    if (walk->state.registers.cpu != CPU_X86_64 || !find_shim(walk))
        return state_set_failure(&walk->state, failure);
    walk->has_used_fallback = true;
    return true;
}
