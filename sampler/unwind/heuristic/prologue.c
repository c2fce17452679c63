#include "sampler/unwind/heuristic/prologue.h"

constexpr unsigned MAX_FUNCTION_BYTES = 256U << 10;
constexpr int MAX_ALIGNMENT = 256;

/* Register values, as offsets from the stack pointer at function entry. */
struct register_offsets {
    uint32_t known;
    uint32_t max_padding;
    bool has_frame;
    int64_t offset[UNWIND_REGISTER_COUNT];
};

/* NOLINTBEGIN(clang-analyzer-security.ArrayBound): register numbers are valid indexes */
static void apply_effect(struct cpu_info cpu, struct register_offsets *current,
                         struct effect effect)
{
    uint32_t bit = get_register_bit(effect.reg);
    bool base_known = current->known & get_register_bit(effect.base);
    if (effect.kind == EFFECT_SET && base_known) {
        current->offset[effect.reg] = current->offset[effect.base] + effect.offset;
        current->known |= bit;
        if (effect.reg == cpu.fp) {
            current->has_frame = true;
            current->max_padding = 0;
        }
    } else if (effect.kind == EFFECT_ALIGN && effect.reg == cpu.sp && effect.offset > 0 &&
               effect.offset <= MAX_ALIGNMENT) {
        current->max_padding = (uint32_t)effect.offset - 1;
    } else if (effect.kind == EFFECT_COMPARE) {
        /* A stack probe loop ends when SP equals the limit that it is compared with. */
        if (base_known && current->known & bit && (effect.reg == cpu.sp || effect.base == cpu.sp))
            current->offset[cpu.sp] =
                MIN(current->offset[effect.reg], current->offset[effect.base]);
    } else if (effect.kind != EFFECT_STORE) {
        current->known &= ~bit;
        current->has_frame &= effect.reg != cpu.fp;
    }
}

/* Scans the function linearly. A compiler keeps the stack pointer constant between calls, so the
 * state at a branch also applies to the code that follows a jump or a return. */
struct fp_offset prologue_measure_frame(const struct code *code, uint64_t start, uint64_t end,
                                        uint64_t pc)
{
    struct cpu_info cpu = get_cpu_info(code->cpu);
    uint32_t sp_and_fp = get_register_bit(cpu.sp) | get_register_bit(cpu.fp);
    struct register_offsets current = {.known = get_register_bit(cpu.sp)}, body = current;
    struct fp_offset result = {}, unknown = {};
    if (end - start > MAX_FUNCTION_BYTES)
        return unknown;
    for (uint64_t address = start; address < end;) {
        struct instruction instruction = code_decode_instruction(code, address);
        bool had_frame = current.has_frame;
        if (!instruction.length)
            return unknown;
        for (unsigned i = 0; i < instruction.effect_count; i++)
            apply_effect(cpu, &current, instruction.effects[i]);
        current.known &= ~instruction.clobbered;
        if (had_frame && !(current.known & get_register_bit(cpu.sp)))
            return unknown;
        address += instruction.length;
        int64_t bytes = current.offset[cpu.fp] - current.offset[cpu.sp];
        if (address == pc && current.has_frame && (current.known & sp_and_fp) == sp_and_fp &&
            bytes == (uint32_t)bytes)
            result = (struct fp_offset){true, (uint32_t)bytes, current.max_padding};
        if (instruction.flow == FLOW_NEXT)
            continue;
        current.known &= sp_and_fp;
        bool branches = instruction.flow == FLOW_BRANCH || instruction.flow == FLOW_JUMP;
        bool loops = instruction.target_offset < 0;
        if (branches && current.has_frame &&
            (!body.has_frame || (loops && instruction.flow == FLOW_BRANCH)))
            body = current;
        if (instruction.flow != FLOW_BRANCH && instruction.flow != FLOW_CALL)
            current = body;
    }
    return result;
}
/* NOLINTEND(clang-analyzer-security.ArrayBound) */
