#include "sampler/unwind/pe/wine.h"

#include "common/elf/libdwarf_api.h"

/* Offsets in the system call frame, which is aligned to FRAME_ALIGNMENT. */
enum {
    FRAME_RIP = 0x70,
    FRAME_CS = 0x78,
    FRAME_RSP = 0x88,
    FRAME_RBP = 0x98, /* __wine_syscall_dispatcher points RBP here */
    FRAME_UNIX_CFA = 0xa8,
};

constexpr uint64_t FRAME_ALIGNMENT = 64;
constexpr uint64_t MAX_ARGUMENT_BYTES = 256;
constexpr uint16_t USER_CODE_SELECTOR = 0x33;
constexpr size_t DISPATCHER_ENTRY_BYTES = 24;
/* Wine 8 only. Later versions describe the caller with a machine frame. */
constexpr uint64_t CALLBACK_RETURN_ADDRESS = 0xdeadbabe;

bool wine_is_dispatcher(const struct code *code, const struct fde *fde,
                        const struct frame_rule *cfi_rule)
{
    static const uint8_t load_rcx_from_gs[] = {0x65, 0x48, 0x8b, 0x0c, 0x25};
    static const uint8_t pop_into_frame[] = {0x8f, 0x41, FRAME_RIP};
    if (cfi_rule->cfa.kind < REGISTER_EXPRESSION || code->cpu != CPU_X86_64)
        return false;
    struct byte_reader entry = code_get_bytes(code, fde->start, DISPATCHER_ENTRY_BYTES);
    size_t size = reader_get_remaining(&entry);
    return memmem(entry.next, size, load_rcx_from_gs, sizeof load_rcx_from_gs) &&
           memmem(entry.next, size, pop_into_frame, sizeof pop_into_frame);
}

/* The CFI loads the CFA from the frame, and so names a register that points into it. Since Wine 9
 * that CFA is on the Unix stack, which omits all Windows code. In Wine 8.0, the CFI of
 * __wine_unix_call_dispatcher keeps using RCX during its call, when only RSP points to the frame.
 */
void wine_build_dispatcher_rule(const struct frame_rule *cfi_rule, bool is_return_address,
                                struct frame_rule *rule)
{
    static const struct {
        uint8_t number, offset;
    } saved[] = {{3, 0x08},  {4, 0x20},  {5, 0x28},  {6, FRAME_RBP},
                 {12, 0x50}, {13, 0x58}, {14, 0x60}, {15, 0x68}};
    struct cpu_info cpu = get_cpu_info(CPU_X86_64);
    const uint8_t *bytes = cfi_rule->cfa.expression;
    struct byte_reader expression = {bytes, bytes + cfi_rule->cfa.expression_size, false};
    uint64_t base = reader_read_uint(&expression, 1) - DW_OP_breg0;
    int64_t frame_offset = base == cpu.fp ? -FRAME_RBP : 0;
    if (base != cpu.fp && is_return_address)
        base = cpu.sp;
    else if (base != cpu.fp &&
             (base >= cpu.pc || reader_read_sleb128(&expression) != FRAME_UNIX_CFA))
        return;
    rule->kind = RULE_CALL;
    rule->is_wine_dispatcher = true;
    rule->cfa = make_register_rule(REGISTER_LOAD, base, frame_offset + FRAME_RSP);
    rule->return_address = make_register_rule(REGISTER_LOAD, base, frame_offset + FRAME_RIP);
    for (size_t i = 0; i < COUNT_OF(saved); i++)
        rule_add_register(rule, saved[i].number,
                          make_register_rule(REGISTER_LOAD, base, frame_offset + saved[i].offset));
}

/* Only the arguments of the call lie between the stack pointer and the frame. */
void wine_recover_frame_pointer(struct unwind_state *state)
{
    struct cpu_info cpu = get_cpu_info(CPU_X86_64);
    uint64_t sp = state->registers.value[cpu.sp], selectors;
    for (uint64_t frame = (sp + FRAME_ALIGNMENT - 1) & -FRAME_ALIGNMENT;
         frame - sp < MAX_ARGUMENT_BYTES; frame += FRAME_ALIGNMENT)
        if (state_load_word(state, frame + FRAME_CS, &selectors) &&
            (uint16_t)selectors == USER_CODE_SELECTOR) {
            state->registers.value[cpu.fp] = frame + FRAME_RBP;
            state->registers.known |= get_register_bit(cpu.fp);
            return;
        }
}

/* A stub imitates Windows, and returns through the code after its unused `syscall` instruction. */
bool wine_is_stub_return(const struct code *code, uint64_t pc)
{
    return code->image->file->pe && code_decode_instruction(code, pc - 2).is_system_call;
}

/* call_user_mode_callback leaves RBP at its frame record on the Unix stack. */
static bool find_unix_caller(struct unwind_state *state, struct unwind_registers *caller)
{
    struct cpu_info cpu = get_cpu_info(CPU_X86_64);
    uint64_t fp;
    if (!state_get_register(state, cpu.fp, &fp) || !state_load_word(state, fp + 8, &caller->pc) ||
        !state_load_word(state, fp, &caller->value[cpu.fp]))
        return false;
    caller->value[cpu.sp] = fp + 16;
    caller->known = get_register_bit(cpu.sp) | get_register_bit(cpu.fp);
    return true;
}

/* For a copy of the Windows stack alone. The callback's arguments are an ID, and the address and
 * size of data that was copied to just below the return address of the system call stub. */
static bool find_windows_caller(struct unwind_state *state, struct unwind_registers *caller)
{
    struct cpu_info cpu = get_cpu_info(CPU_X86_64);
    uint64_t sp = state->registers.value[cpu.sp], data_addr, data_size;
    if (!state_load_word(state, sp + 8, &data_addr) || !state_load_word(state, sp + 16, &data_size))
        return false;
    /* A return address is at 8 modulo 16. */
    uint64_t caller_sp = (data_addr + (uint32_t)data_size + 8 + 15) & ~UINT64_C(15);
    caller->value[cpu.sp] = caller_sp;
    caller->known = get_register_bit(cpu.sp);
    return data_addr == sp + 32 && state_load_word(state, caller_sp - 8, &caller->pc);
}

bool wine_leave_callback(struct unwind_state *state)
{
    struct unwind_registers caller = state->registers;
    if (caller.pc != CALLBACK_RETURN_ADDRESS || caller.cpu != CPU_X86_64 ||
        (!find_unix_caller(state, &caller) && !find_windows_caller(state, &caller)) || !caller.pc ||
        caller.pc == CALLBACK_RETURN_ADDRESS)
        return false;
    state->registers = caller;
    return true;
}
