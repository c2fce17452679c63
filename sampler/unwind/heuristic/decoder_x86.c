/* Reduces x86 instructions, which Zydis decodes, to their control flow and register effects. */
#include "sampler/unwind/heuristic/instruction.h"

#include <Zydis/Zydis.h>

struct decoding {
    struct instruction instruction;
    struct cpu_info cpu;
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

/* Returns the DWARF number of the general register that contains `reg`, or NO_REGISTER. */
static unsigned get_dwarf_number(const struct decoding *decoding, ZydisRegister reg)
{
    static const uint8_t x86_64_numbers[] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};
    unsigned id =
        ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg) - ZYDIS_REGISTER_RAX;
    if (id >= sizeof x86_64_numbers)
        return NO_REGISTER;
    return decoding->cpu.word_bytes == 8 ? x86_64_numbers[id] : id;
}

/* Returns NO_REGISTER unless `operand` is a full-width general register. */
static unsigned get_word_register(const struct decoding *decoding,
                                  const ZydisDecodedOperand *operand)
{
    if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER ||
        operand->size != 8 * decoding->cpu.word_bytes)
        return NO_REGISTER;
    return get_dwarf_number(decoding, operand->reg.value);
}

static bool is_unindexed_memory(const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.index == ZYDIS_REGISTER_NONE;
}

/* Returns NO_REGISTER unless `operand` is in memory at a general register plus a displacement. */
static unsigned get_base_register(const struct decoding *decoding,
                                  const ZydisDecodedOperand *operand)
{
    return is_unindexed_memory(operand) ? get_dwarf_number(decoding, operand->mem.base)
                                        : NO_REGISTER;
}

/* Returns whether the first operand can be an entry of the global offset table: it has a fixed
 * address or, in position-independent 32-bit code, is relative to EBX. */
static bool has_got_operand(const struct decoding *decoding)
{
    const ZydisDecodedOperand *operand = &decoding->operands[0];
    ZydisRegister base = decoding->cpu.word_bytes == 8 ? ZYDIS_REGISTER_RIP : ZYDIS_REGISTER_EBX;
    return is_unindexed_memory(operand) &&
           (operand->mem.base == ZYDIS_REGISTER_NONE || operand->mem.base == base);
}

static void add_push(struct decoding *decoding, unsigned reg)
{
    struct cpu_info cpu = decoding->cpu;
    add_effect(&decoding->instruction, EFFECT_STORE, reg, cpu.sp, -cpu.word_bytes);
    add_effect(&decoding->instruction, EFFECT_SET, cpu.sp, cpu.sp, -cpu.word_bytes);
}

static void add_pop(struct decoding *decoding, unsigned reg)
{
    struct cpu_info cpu = decoding->cpu;
    if (reg != NO_REGISTER)
        add_effect(&decoding->instruction, EFFECT_LOAD, reg, cpu.sp, 0);
    if (reg != cpu.sp)
        add_effect(&decoding->instruction, EFFECT_SET, cpu.sp, cpu.sp, cpu.word_bytes);
}

/* Returns whether the instruction is invalid in user mode, or is a trap, a far transfer or a legacy
 * operation that compilers do not emit. Such bytes are usually padding or data. */
static bool is_stop_instruction(const ZydisDecodedInstruction *decoded)
{
    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_UD0:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
    case ZYDIS_MNEMONIC_HLT:
    case ZYDIS_MNEMONIC_CLI:
    case ZYDIS_MNEMONIC_STI:
    case ZYDIS_MNEMONIC_ENTER:
        return true;
    case ZYDIS_MNEMONIC_INT:
        return false;
    default:
        break;
    }
    ZydisInstructionCategory category = decoded->meta.category;
    return decoded->attributes & ZYDIS_ATTRIB_IS_PRIVILEGED ||
           decoded->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR ||
           category == ZYDIS_CATEGORY_INTERRUPT || category == ZYDIS_CATEGORY_IO ||
           category == ZYDIS_CATEGORY_IOSTRINGOP || category == ZYDIS_CATEGORY_DECIMAL ||
           (category == ZYDIS_CATEGORY_RET && decoded->mnemonic != ZYDIS_MNEMONIC_RET);
}

/* Returns false if the instruction is not a call, a jump or a return. */
static bool decode_control_transfer(struct decoding *decoding)
{
    struct instruction *instruction = &decoding->instruction;
    const ZydisDecodedOperand *target = &decoding->operands[0];
    bool is_direct = target->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && target->imm.is_relative;
    ZydisMnemonic mnemonic = decoding->decoded.mnemonic;
    if (mnemonic == ZYDIS_MNEMONIC_CALL && is_direct && !target->imm.value.s) {
        add_push(decoding, NO_REGISTER); /* calls the next instruction, to read the PC */
        return true;
    }
    if (mnemonic == ZYDIS_MNEMONIC_CALL)
        instruction->flow = FLOW_CALL;
    else if (mnemonic == ZYDIS_MNEMONIC_JMP)
        instruction->flow = has_got_operand(decoding) ? FLOW_PLT_JUMP : FLOW_JUMP;
    else if (mnemonic == ZYDIS_MNEMONIC_RET)
        instruction->flow = FLOW_RETURN;
    else if (is_direct)
        instruction->flow = FLOW_BRANCH;
    if (is_direct)
        set_target(instruction, instruction->flow, instruction->length + target->imm.value.s);
    return instruction->flow != FLOW_NEXT;
}

/* Returns false if the instruction does not push or pop. */
static bool decode_stack_operation(struct decoding *decoding)
{
    struct instruction *instruction = &decoding->instruction;
    struct cpu_info cpu = decoding->cpu;
    unsigned reg = get_word_register(decoding, &decoding->operands[0]);
    switch (decoding->decoded.mnemonic) {
    case ZYDIS_MNEMONIC_PUSH:
        instruction->pushes_got_entry = has_got_operand(decoding);
        add_push(decoding, reg);
        return true;
    case ZYDIS_MNEMONIC_POP:
        add_pop(decoding, reg);
        return true;
    case ZYDIS_MNEMONIC_PUSHFD:
    case ZYDIS_MNEMONIC_PUSHFQ:
        add_push(decoding, NO_REGISTER);
        return true;
    case ZYDIS_MNEMONIC_POPFD:
    case ZYDIS_MNEMONIC_POPFQ:
        add_pop(decoding, NO_REGISTER);
        return true;
    case ZYDIS_MNEMONIC_LEAVE:
        add_effect(instruction, EFFECT_SET, cpu.sp, cpu.fp, 0);
        add_pop(decoding, cpu.fp);
        return true;
    case ZYDIS_MNEMONIC_PUSHAD: /* of the eight registers, only EBP is tracked */
        add_effect(instruction, EFFECT_STORE, cpu.fp, cpu.sp, -24);
        add_effect(instruction, EFFECT_SET, cpu.sp, cpu.sp, -32);
        return true;
    case ZYDIS_MNEMONIC_POPAD:
        add_effect(instruction, EFFECT_LOAD, cpu.fp, cpu.sp, 8);
        add_effect(instruction, EFFECT_SET, cpu.sp, cpu.sp, 32);
        instruction->clobbered = 0xff & ~(get_register_bit(cpu.sp) | get_register_bit(cpu.fp));
        return true;
    default:
        return false;
    }
}

/* Decodes the moves and the arithmetic on full-width registers that the unwinder tracks. Returns
 * false for any other instruction. */
static bool decode_word_operation(struct decoding *decoding)
{
    struct instruction *instruction = &decoding->instruction;
    const ZydisDecodedOperand *destination = &decoding->operands[0], *source = destination + 1;
    ZydisMnemonic mnemonic = decoding->decoded.mnemonic;
    unsigned reg = get_word_register(decoding, destination);
    unsigned source_reg = get_word_register(decoding, source);
    unsigned base = get_base_register(decoding, reg == NO_REGISTER ? destination : source);
    bool is_move = mnemonic == ZYDIS_MNEMONIC_MOV;
    if (reg == NO_REGISTER) {
        if (is_move && source_reg != NO_REGISTER && base != NO_REGISTER)
            add_effect(instruction, EFFECT_STORE, source_reg, base, destination->mem.disp.value);
    } else if (source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
        int64_t value = (int32_t)source->imm.value.s;
        if (mnemonic == ZYDIS_MNEMONIC_ADD || mnemonic == ZYDIS_MNEMONIC_SUB)
            add_effect(instruction, EFFECT_SET, reg, reg,
                       mnemonic == ZYDIS_MNEMONIC_ADD ? value : -value);
        else if (mnemonic == ZYDIS_MNEMONIC_AND && value < 0)
            add_effect(instruction, EFFECT_ALIGN, reg, reg, -value);
    } else if (source_reg != NO_REGISTER && (is_move || mnemonic == ZYDIS_MNEMONIC_CMP)) {
        add_effect(instruction, is_move ? EFFECT_SET : EFFECT_COMPARE, reg, source_reg, 0);
    } else if (base != NO_REGISTER && (is_move || mnemonic == ZYDIS_MNEMONIC_LEA)) {
        add_effect(instruction, is_move ? EFFECT_LOAD : EFFECT_SET, reg, base,
                   source->mem.disp.value);
    }
    return instruction->effect_count > 0;
}

static void clobber_written_registers(struct decoding *decoding)
{
    for (unsigned i = 0; i < decoding->decoded.operand_count; i++) {
        const ZydisDecodedOperand *operand = &decoding->operands[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
            operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
            decoding->instruction.clobbered |=
                get_register_bit(get_dwarf_number(decoding, operand->reg.value));
    }
}

/* Returns false if `code` does not start with a valid instruction. */
static bool decode_operands(struct decoding *decoding, struct byte_reader code)
{
    bool is_64_bit = decoding->cpu.word_bytes == 8;
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder,
                     is_64_bit ? ZYDIS_MACHINE_MODE_LONG_64 : ZYDIS_MACHINE_MODE_LONG_COMPAT_32,
                     is_64_bit ? ZYDIS_STACK_WIDTH_64 : ZYDIS_STACK_WIDTH_32);
    /* ZydisDecoderDecodeFull would also clear all ten operands; only two are read unconditionally.
     */
    decoding->operands[0].type = decoding->operands[1].type = ZYDIS_OPERAND_TYPE_UNUSED;
    ZydisDecoderContext context;
    ZydisDecodedInstruction *decoded = &decoding->decoded;
    return ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, &context, code.next,
                                                      reader_get_remaining(&code), decoded)) &&
           ZYAN_SUCCESS(ZydisDecoderDecodeOperands(&decoder, &context, decoded, decoding->operands,
                                                   decoded->operand_count));
}

struct instruction x86_decode_instruction(struct byte_reader code, enum cpu_kind cpu)
{
    struct decoding decoding;
    struct instruction *instruction = &decoding.instruction;
    decoding.cpu = get_cpu_info(cpu);
    /* An invalid byte has length 1, so that a linear scan can continue after it. */
    if (!decode_operands(&decoding, code))
        return (struct instruction){.flow = FLOW_STOP, .length = reader_get_remaining(&code) > 0};
    *instruction = (struct instruction){.length = decoding.decoded.length};
    ZydisMnemonic mnemonic = decoding.decoded.mnemonic;
    if (is_stop_instruction(&decoding.decoded)) {
        instruction->flow = FLOW_STOP;
    } else if (mnemonic == ZYDIS_MNEMONIC_NOP || mnemonic == ZYDIS_MNEMONIC_ENDBR64 ||
               mnemonic == ZYDIS_MNEMONIC_ENDBR32) {
        instruction->is_padding = true;
    } else if (mnemonic == ZYDIS_MNEMONIC_SYSENTER) {
        instruction->clobbered = get_register_bit(0); /* the kernel restores the stack pointer */
    } else if (!decode_control_transfer(&decoding) && !decode_stack_operation(&decoding) &&
               !decode_word_operation(&decoding)) {
        clobber_written_registers(&decoding);
    }
    if (mnemonic == ZYDIS_MNEMONIC_SYSCALL || mnemonic == ZYDIS_MNEMONIC_INT) {
        instruction->is_system_call = true;
        instruction->clobbered |= get_register_bit(0); /* the result, in RAX or EAX */
    }
    return *instruction;
}
