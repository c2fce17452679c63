#include "sampler/unwind/heuristic/code.h"

constexpr int MAX_SCANNED_INSTRUCTIONS = 64;
constexpr int MAX_ENTRY_INSTRUCTIONS = 128;

struct byte_reader code_get_bytes(const struct code *code, uint64_t address, uint64_t size)
{
    if (code->image)
        return image_read(code->image, address, size);
    uint64_t offset = MIN(address - code->copy.start, code->copy.size);
    return reader_from_bytes(code->copy.bytes + offset, MIN(size, code->copy.size - offset));
}

struct instruction code_decode_instruction(const struct code *code, uint64_t address)
{
    struct byte_reader bytes = code_get_bytes(code, address, MAX_INSTRUCTION_BYTES);
    if (code->cpu == CPU_ARM64)
        return arm64_decode_instruction(bytes);
    if (code->decode_cache)
        return decode_cache_get_instruction(code->decode_cache, bytes, code->cpu);
    return x86_decode_instruction(bytes, code->cpu);
}

static bool is_plt_stub(const struct code *code, uint64_t address)
{
    for (int i = 0; i < 6; i++) {
        struct instruction instruction = code_decode_instruction(code, address);
        if (instruction.flow != FLOW_NEXT)
            return instruction.flow == FLOW_PLT_JUMP;
        address += instruction.length;
    }
    return false;
}

bool code_find_call_before(const struct code *code, uint64_t return_address, uint64_t *callee)
{
    /* x86 cannot be decoded backwards, so try each call length, the least ambiguous first. */
    static const uint8_t x86_lengths[] = {5, 2, 3, 6, 4, 7, 0}, arm64_lengths[] = {4, 0};
    for (const uint8_t *length = code->cpu == CPU_ARM64 ? arm64_lengths : x86_lengths; *length;
         length++) {
        struct instruction call = code_decode_instruction(code, return_address - *length);
        uint64_t target = return_address - *length + (uint64_t)call.target_offset;
        if (call.flow != FLOW_CALL || call.length != *length ||
            code_decode_instruction(code, target).flow == FLOW_STOP)
            continue;
        *callee = call.has_target && !is_plt_stub(code, target) ? target : 0;
        return true;
    }
    return false;
}

/* Follows the jumps from a program's entry point, and returns the address of the startup function.
 */
static uint64_t follow_leading_jumps(const struct code *code, uint64_t entry)
{
    uint64_t next = entry;
    for (int i = 0; i < MAX_SCANNED_INSTRUCTIONS; i++) {
        struct instruction instruction = code_decode_instruction(code, next);
        if (instruction.flow == FLOW_JUMP && instruction.has_target)
            entry = next += (uint64_t)instruction.target_offset;
        else if (instruction.flow == FLOW_NEXT)
            next += instruction.length;
        else
            break;
    }
    return entry;
}

/* A library's entry point may be any function, so one that returns is rejected. Go and Free Pascal
 * end a program's startup function with a call and an unreachable return; if the function has
 * branches, only that ending identifies its extent. */
struct code_span code_find_entry_span(const struct code *code, uint64_t entry, bool is_program)
{
    uint64_t start = is_program ? follow_leading_jumps(code, entry) : entry;
    struct code_span span = {start, start}, none = {};
    bool called = false, just_called = false, branched = false;
    for (int i = 0; i < MAX_ENTRY_INSTRUCTIONS; i++) {
        struct instruction instruction = code_decode_instruction(code, span.end);
        span.end += instruction.length;
        if (instruction.flow == FLOW_RETURN)
            return is_program && just_called ? span : none;
        if (start != entry && instruction.has_target && instruction.flow != FLOW_CALL)
            branched = true;
        else if (instruction.flow != FLOW_NEXT && instruction.flow != FLOW_CALL)
            break;
        just_called = instruction.flow == FLOW_CALL;
        called |= just_called;
    }
    return called && !branched ? span : none;
}

static bool is_stack_switch(struct cpu_info cpu, const struct instruction *instruction)
{
    for (const struct effect *effect = instruction->effects;
         effect < instruction->effects + instruction->effect_count; effect++)
        if ((effect->kind == EFFECT_SET || effect->kind == EFFECT_LOAD) && effect->reg == cpu.sp &&
            effect->base != cpu.sp && effect->base != cpu.fp)
            return true;
    return false;
}

bool code_has_stack_switch(const struct code *code, uint64_t start, uint64_t end)
{
    struct cpu_info cpu = get_cpu_info(code->cpu);
    for (int i = 0; i < MAX_SCANNED_INSTRUCTIONS && (!end || start < end); i++) {
        struct instruction instruction = code_decode_instruction(code, start);
        if (is_stack_switch(cpu, &instruction))
            return true;
        if (!end && instruction.flow != FLOW_NEXT)
            break;
        start += instruction.length;
    }
    return false;
}

/* Only the x86-64 load is unambiguous: a register move may belong to a prologue, and the shorter
 * 32-bit encoding also occurs inside other instructions. */
bool code_is_call_on_new_stack(const struct code *code, uint64_t return_address)
{
    constexpr unsigned MAX_BYTES_BEFORE = 20;
    for (uint64_t before = 1; code->cpu == CPU_X86_64 && before <= MAX_BYTES_BEFORE; before++) {
        uint64_t next = return_address - before;
        struct instruction instruction = code_decode_instruction(code, next);
        if (!is_stack_switch(get_cpu_info(code->cpu), &instruction) ||
            instruction.effects[0].kind != EFFECT_LOAD)
            continue;
        while (next < return_address && instruction.flow == FLOW_NEXT)
            instruction = code_decode_instruction(code, next += instruction.length);
        if (instruction.flow == FLOW_CALL && next + instruction.length == return_address)
            return true;
    }
    return false;
}

/* musl has no CFI. It starts a program with exit(main(...)), and calls main through a pointer. */
static bool is_exit_call(const struct code *code, uint64_t address)
{
    static const uint8_t pass_result_and_call[] = {0x89, 0xc7, 0xe8};
    struct byte_reader bytes = code_get_bytes(code, address, sizeof pass_result_and_call);
    uint64_t callee;
    return code->cpu == CPU_X86_64 && reader_get_remaining(&bytes) == sizeof pass_result_and_call &&
           memcmp(bytes.next, pass_result_and_call, sizeof pass_result_and_call) == 0 &&
           code_find_call_before(code, address, &callee) && !callee;
}

/* Matches a system call that is followed by a trap, or by a jump that retries it. */
static bool is_exit_syscall(const struct code *code, uint64_t address)
{
    constexpr unsigned MAX_EXIT_BYTES = 32;
    bool after_system_call = false;
    for (uint64_t next = address; next - address < MAX_EXIT_BYTES;) {
        struct instruction instruction = code_decode_instruction(code, next);
        bool is_retry = instruction.flow == FLOW_JUMP && instruction.has_target &&
                        (uint64_t)-instruction.target_offset <= next - address;
        if (instruction.flow != FLOW_NEXT)
            return after_system_call && (instruction.flow == FLOW_STOP || is_retry);
        after_system_call = instruction.is_system_call;
        next += instruction.length;
    }
    return false;
}

bool code_is_thread_exit(const struct code *code, uint64_t address)
{
    return is_exit_syscall(code, address) || is_exit_call(code, address);
}
