/* Decodes ARM64, by the encoding index in Arm's architecture manual. */
#include "sampler/unwind/heuristic/instruction.h"

/* Register number 31 is SP in addresses and additions, and the zero register elsewhere. */
enum { LINK = 30, SP_OR_ZERO = 31 };

static uint32_t extract_field(uint32_t word, unsigned lowest_bit, unsigned bits)
{
    return word >> lowest_bit & ((UINT32_C(1) << bits) - 1);
}

static int64_t extract_signed_field(uint32_t word, unsigned lowest_bit, unsigned bits)
{
    return sign_extend(extract_field(word, lowest_bit, bits), bits);
}

static void clobber_register(struct instruction *instruction, unsigned reg)
{
    if (reg != SP_OR_ZERO)
        instruction->clobbered |= get_register_bit(reg);
}

static void decode_branch(struct instruction *instruction, uint32_t word)
{
    if ((word & 0x7c000000) == 0x14000000) {
        set_target(instruction, word >> 31 ? FLOW_CALL : FLOW_JUMP,
                   4 * extract_signed_field(word, 0, 26));
    } else if ((word & 0x7e000000) == 0x34000000 || (word & 0xff000000) == 0x54000000) {
        set_target(instruction, FLOW_BRANCH, 4 * extract_signed_field(word, 5, 19));
    } else if ((word & 0x7e000000) == 0x36000000) {
        set_target(instruction, FLOW_BRANCH, 4 * extract_signed_field(word, 5, 14));
    } else if ((word & 0xfe000000) == 0xd6000000) {
        /* An indirect branch, with or without pointer authentication. PLT stubs use x17. */
        unsigned operation = extract_field(word, 21, 3), reg = extract_field(word, 5, 5);
        instruction->flow = operation == 1   ? FLOW_CALL
                            : operation == 2 ? FLOW_RETURN
                            : operation != 0 ? FLOW_STOP
                            : reg == 17      ? FLOW_PLT_JUMP
                                             : FLOW_JUMP;
    } else if ((word & 0xffe0001f) == 0xd4000001) { /* svc */
        instruction->is_system_call = true;
        clobber_register(instruction, 0);
    } else if ((word & 0xffc00000) == 0xd5000000) { /* hints, barriers and system registers */
        instruction->is_padding = (word & 0xfffff01f) == 0xd503201f;
        if (extract_field(word, 21, 1))
            clobber_register(instruction, extract_field(word, 0, 5));
    } else {
        instruction->flow = FLOW_STOP;
    }
}

static void add_transfer(struct instruction *instruction, uint32_t word, unsigned reg,
                         int64_t offset, bool is_full_width, bool loads)
{
    bool is_vector = extract_field(word, 26, 1);
    if (is_full_width && !is_vector && reg != SP_OR_ZERO)
        add_effect(instruction, loads ? EFFECT_LOAD : EFFECT_STORE, reg, extract_field(word, 5, 5),
                   offset);
    else if (loads && !is_vector)
        clobber_register(instruction, reg);
}

static void decode_memory_access(struct instruction *instruction, uint32_t word)
{
    enum { POST_INDEX = 1, PRE_INDEX = 3 }; /* values of `writeback` */
    unsigned reg = extract_field(word, 0, 5), base = extract_field(word, 5, 5),
             size = extract_field(word, 30, 2), writeback = 0;
    int64_t offset = 0;
    if ((word & 0x38000000) == 0x28000000) { /* a pair */
        unsigned bytes = extract_field(word, 26, 1) ? 4U << size : size == 2 ? 8 : 4;
        bool loads = extract_field(word, 22, 1);
        offset = bytes * extract_signed_field(word, 15, 7);
        writeback = extract_field(word, 23, 2);
        int64_t first = writeback == POST_INDEX ? 0 : offset;
        add_transfer(instruction, word, reg, first, bytes == 8 && reg != base, loads);
        add_transfer(instruction, word, extract_field(word, 10, 5), first + 8, bytes == 8, loads);
    } else if ((word & 0x3b000000) == 0x39000000) { /* an unsigned offset */
        unsigned operation = extract_field(word, 22, 2);
        add_transfer(instruction, word, reg, 8 * (int64_t)extract_field(word, 10, 12),
                     size == 3 && operation < 2, operation != 0);
    } else if ((word & 0x3b200000) == 0x38000000) { /* a signed offset */
        unsigned operation = extract_field(word, 22, 2);
        offset = extract_signed_field(word, 12, 9);
        writeback = extract_field(word, 10, 2);
        add_transfer(instruction, word, reg, writeback == POST_INDEX ? 0 : offset,
                     size == 3 && operation < 2, operation != 0);
    } else if ((word & 0xbe800000) == 0x0c800000) { /* vector structures, with writeback */
        instruction->clobbered |= get_register_bit(base);
    } else {
        add_transfer(instruction, word, reg, 0, false, extract_field(word, 22, 2) != 0);
    }
    if (writeback == POST_INDEX || writeback == PRE_INDEX)
        add_effect(instruction, EFFECT_SET, base, base, offset);
}

static void decode_arithmetic(struct instruction *instruction, uint32_t word)
{
    unsigned result = extract_field(word, 0, 5), source = extract_field(word, 5, 5),
             other = extract_field(word, 16, 5);
    if ((word & 0xbf800000) == 0x91000000) { /* add or subtract a constant */
        int64_t amount = (int64_t)extract_field(word, 10, 12) << (12 * extract_field(word, 22, 1));
        add_effect(instruction, EFFECT_SET, result, source,
                   extract_field(word, 30, 1) ? -amount : amount);
    } else if ((word & 0xffe0ffe0) == 0xaa0003e0 && result != SP_OR_ZERO && other != SP_OR_ZERO) {
        add_effect(instruction, EFFECT_SET, result, other, 0);
    } else if ((word & 0xffe0fc1f) == 0xeb20601f) {
        add_effect(instruction, EFFECT_COMPARE, source, other, 0);
    } else if ((word & 0x3fe00000) == 0x0b200000 ||
               ((word & 0x1f800000) == 0x12000000 && extract_field(word, 29, 2) != 3)) {
        instruction->clobbered |= get_register_bit(result); /* these forms can write SP */
    } else if ((word & 0x1fe00000) != 0x1a400000 &&         /* conditional comparisons */
               ((word & 0xffff0000) != 0xdac10000 || result != LINK)) { /* pointer authentication */
        clobber_register(instruction, result);
    }
}

struct instruction arm64_decode_instruction(struct byte_reader code)
{
    struct instruction instruction = {.length = 4};
    uint32_t word = reader_read_uint(&code, 4), group = extract_field(word, 25, 4);
    if (group == 0)
        instruction.flow = FLOW_STOP;
    else if ((group & 0xe) == 0xa)
        decode_branch(&instruction, word);
    else if ((group & 0x5) == 0x4)
        decode_memory_access(&instruction, word);
    else if ((group & 0xe) == 0x8 || (group & 0x7) == 0x5)
        decode_arithmetic(&instruction, word);
    else if ((word & 0xffe0f800) == 0x04205000 && extract_field(word, 0, 5) == SP_OR_ZERO)
        instruction.clobbered =
            get_register_bit(SP_OR_ZERO); /* addvl: SP changes by a multiple of the vector length */
    return instruction;
}
