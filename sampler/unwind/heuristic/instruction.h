/* A machine instruction, reduced to its effects on control flow and on the stack. */
#ifndef CSAMP_SAMPLER_UNWIND_HEURISTIC_INSTRUCTION_H
#define CSAMP_SAMPLER_UNWIND_HEURISTIC_INSTRUCTION_H

#include "common/base/byte_reader.h"
#include "sampler/unwind/core/cpu.h"

constexpr unsigned MAX_INSTRUCTION_BYTES = 15;

enum flow : uint8_t {
    FLOW_NEXT,
    FLOW_CALL,
    FLOW_BRANCH,   /* to the target or the next instruction */
    FLOW_JUMP,     /* has_target is false for an indirect jump */
    FLOW_PLT_JUMP, /* to another function, through the global offset table */
    FLOW_RETURN,
    FLOW_STOP, /* a trap or an invalid instruction */
};

enum effect_kind : uint8_t {
    EFFECT_SET,     /* reg = base + offset */
    EFFECT_LOAD,    /* reg = memory[base + offset] */
    EFFECT_STORE,   /* memory[base + offset] = reg, which may be NO_REGISTER */
    EFFECT_ALIGN,   /* reg is rounded down to a multiple of offset */
    EFFECT_COMPARE, /* compares reg with base */
};

struct effect {
    enum effect_kind kind;
    uint8_t reg, base;
    int32_t offset;
};

struct instruction {
    uint8_t length;
    enum flow flow;
    bool has_target;
    bool is_padding; /* a no-op, as found between functions or at the start of one */
    bool is_system_call;
    bool pushes_got_entry; /* the first half of a call to the dynamic linker's resolver */
    uint8_t effect_count;
    struct effect effects[3]; /* in order */
    uint32_t clobbered;       /* mask of the registers that get unknown values after `effects` */
    int64_t target_offset;    /* relative to the address of this instruction */
};

struct instruction x86_decode_instruction(struct byte_reader code, enum cpu_kind cpu);
struct instruction arm64_decode_instruction(struct byte_reader code);

static inline void add_effect(struct instruction *instruction, enum effect_kind kind, unsigned reg,
                              unsigned base, int64_t offset)
{
    instruction->effects[instruction->effect_count++] =
        (struct effect){kind, reg, base, (int32_t)offset};
}

static inline void set_target(struct instruction *instruction, enum flow flow, int64_t distance)
{
    instruction->flow = flow;
    instruction->has_target = true;
    instruction->target_offset = distance;
}

#endif
