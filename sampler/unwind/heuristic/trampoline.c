#include "sampler/unwind/heuristic/trampoline.h"

constexpr uint16_t ANY = 0x100;
constexpr unsigned MAX_PATTERN_BYTES = 10;

/* Offsets in the kernel's signal frames, from the stack pointer that the handler returns with. */
constexpr int X86_64_SAVED_REGISTERS = 40;
constexpr int ARM64_SAVED_REGISTERS =
    128 + 176 + 8; /* siginfo, the start of ucontext, fault address */

struct trampoline {
    enum cpu_kind cpu;
    enum rule_kind kind;
    uint8_t second_instruction_offset; /* a thread can also be interrupted there */
    uint8_t length;
    uint16_t bytes[MAX_PATTERN_BYTES];
};

static const struct trampoline trampolines[] = {
    /* rt_sigreturn */
    {CPU_X86_64, RULE_SIGNAL, 7, 9, {0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05}},
    {CPU_X86_64, RULE_SIGNAL, 5, 7, {0xb8, 15, 0, 0, 0, 0x0f, 0x05}},
    {CPU_ARM64, RULE_SIGNAL, 4, 8, {0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4}},
    /* makecontext: loads the successor context */
    {CPU_X86_64, RULE_ROOT, 0, 3, {0x48, 0x89, 0xdc}},
    {CPU_X86_64, RULE_ROOT, 0, 7, {0xf3, 0x0f, 0x1e, 0xfa, 0x48, 0x89, 0xdc}},
    {CPU_I386, RULE_ROOT, 0, 3, {0x8d, 0x24, 0x9c}},
    {CPU_ARM64, RULE_ROOT, 0, 8, {0xe0, 0x03, 0x13, 0xaa, ANY, ANY, ANY, 0xb5}},
    {CPU_ARM64, RULE_ROOT, 0, 8, {ANY, ANY, 0x03, 0xd5, 0xe0, 0x03, 0x13, 0xaa}},
    /* Boost.Context: _exit(0) */
    {CPU_X86_64, RULE_ROOT, 0, 9, {0x48, 0x31, 0xff, 0xe8, ANY, ANY, ANY, ANY, 0xf4}},
    /* Go's runtime.goexit: a call, a no-op and padding */
    {CPU_X86_64, RULE_ROOT, 0, 8, {0xe8, ANY, ANY, ANY, ANY, 0x90, 0xcc, 0xcc}},
};

static bool matches_pattern(const struct code *code, uint64_t address,
                            const struct trampoline *trampoline)
{
    struct byte_reader bytes = code_get_bytes(code, address, trampoline->length);
    for (size_t i = 0; i < trampoline->length; i++)
        if (reader_read_uint(&bytes, 1) != trampoline->bytes[i] && trampoline->bytes[i] != ANY)
            return false;
    return !bytes.failed;
}

static void build_signal_rule(enum cpu_kind cpu, struct frame_rule *rule)
{
    static const uint8_t x86_64_order[] = {8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7};
    struct cpu_info info = get_cpu_info(cpu);
    int registers_offset = cpu == CPU_ARM64 ? ARM64_SAVED_REGISTERS : X86_64_SAVED_REGISTERS;
    rule->cfa = make_register_rule(REGISTER_OFFSET, info.sp, registers_offset);
    for (unsigned slot = 0; slot < info.pc; slot++)
        rule_add_register(rule, cpu == CPU_ARM64 ? slot : x86_64_order[slot],
                          make_register_rule(REGISTER_LOAD, BASE_CFA, 8 * slot));
    rule->return_address = make_register_rule(REGISTER_LOAD, BASE_CFA, 8 * info.pc);
}

bool trampoline_build_rule(const struct code *code, uint64_t pc, bool is_return_address,
                           struct frame_rule *rule)
{
    for (const struct trampoline *trampoline = trampolines;
         trampoline < trampolines + COUNT_OF(trampolines); trampoline++) {
        uint64_t callee;
        if (trampoline->cpu != code->cpu ||
            !(matches_pattern(code, pc, trampoline) ||
              (!is_return_address &&
               matches_pattern(code, pc - trampoline->second_instruction_offset, trampoline))))
            continue;
        /* Ordinary code can match a root pattern, but its return address follows a call. */
        if (trampoline->kind == RULE_ROOT &&
            (!is_return_address || code_find_call_before(code, pc, &callee)))
            continue;
        rule->kind = trampoline->kind;
        rule->is_trampoline = true;
        if (trampoline->kind == RULE_SIGNAL)
            build_signal_rule(code->cpu, rule);
        return true;
    }
    return false;
}
