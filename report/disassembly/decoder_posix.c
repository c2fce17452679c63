#include "report/disassembly/decoder.h"

#include "common/base/byte_reader.h"

/* Capstone 6 renamed ARM64 to AARCH64, and keeps the old names under this macro. */
#define CAPSTONE_AARCH64_COMPAT_HEADER
#include <Zydis/Zydis.h>
#include <capstone/capstone.h>
#include <dlfcn.h>
#include <inttypes.h>

/* Sets the member of `table` that is named after `function`, and is false if it is missing. */
#define LOAD_FUNCTION(table, library, function)                                                    \
    ((table).function = (typeof(function) *)dlsym(library, #function))
#define FUNCTION_POINTER(function) typeof(function) *(function)

constexpr size_t ARM64_INSTRUCTION_BYTES = 4;

static struct {
    FUNCTION_POINTER(ZydisDecoderInit);
    FUNCTION_POINTER(ZydisDecoderDecodeFull);
    FUNCTION_POINTER(ZydisCalcAbsoluteAddress);
    FUNCTION_POINTER(ZydisFormatterInit);
    FUNCTION_POINTER(ZydisFormatterSetProperty);
    FUNCTION_POINTER(ZydisFormatterFormatInstruction);
    ZydisDecoder decoder_64, decoder_32;
    ZydisFormatter formatter;
    bool is_loaded;
} zydis;

static struct {
    FUNCTION_POINTER(cs_open);
    FUNCTION_POINTER(cs_malloc);
    FUNCTION_POINTER(cs_disasm_iter);
    csh handle;
    cs_insn *instruction; /* nullptr until the library is loaded */
} capstone;

static bool set_load_error(const char *library_name, struct error *error)
{
    const char *reason = dlerror();
    return fail(error, "cannot load the disassembler %s: %s; install its package", library_name,
                reason ? reason : "it does not support this instruction set");
}

static bool load_zydis(struct error *error)
{
    static const struct {
        ZydisFormatterProperty property;
        ZyanUPointer value;
    } properties[] = {
        {ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE},
        {ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE, ZYDIS_PADDING_DISABLED},
        {ZYDIS_FORMATTER_PROP_DISP_PADDING, ZYDIS_PADDING_DISABLED},
        {ZYDIS_FORMATTER_PROP_IMM_PADDING, ZYDIS_PADDING_DISABLED},
    };
    AUTO_FREE char *name = string_format("libZydis.so.%d.%d", ZYDIS_VERSION_MAJOR(ZYDIS_VERSION),
                                         ZYDIS_VERSION_MINOR(ZYDIS_VERSION));
    void *library = dlopen(name, RTLD_NOW);
    if (!library || !LOAD_FUNCTION(zydis, library, ZydisDecoderInit) ||
        !LOAD_FUNCTION(zydis, library, ZydisDecoderDecodeFull) ||
        !LOAD_FUNCTION(zydis, library, ZydisCalcAbsoluteAddress) ||
        !LOAD_FUNCTION(zydis, library, ZydisFormatterInit) ||
        !LOAD_FUNCTION(zydis, library, ZydisFormatterSetProperty) ||
        !LOAD_FUNCTION(zydis, library, ZydisFormatterFormatInstruction))
        return set_load_error(name, error);
    zydis.ZydisDecoderInit(&zydis.decoder_64, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    zydis.ZydisDecoderInit(&zydis.decoder_32, ZYDIS_MACHINE_MODE_LEGACY_32, ZYDIS_STACK_WIDTH_32);
    zydis.ZydisFormatterInit(&zydis.formatter, ZYDIS_FORMATTER_STYLE_INTEL);
    for (size_t i = 0; i < COUNT_OF(properties); i++)
        zydis.ZydisFormatterSetProperty(&zydis.formatter, properties[i].property,
                                        properties[i].value);
    zydis.is_loaded = true;
    return true;
}

static bool load_capstone(struct error *error)
{
    AUTO_FREE char *name = string_format("libcapstone.so.%d", CS_API_MAJOR);
    void *library = dlopen(name, RTLD_NOW);
    if (library && LOAD_FUNCTION(capstone, library, cs_open) &&
        LOAD_FUNCTION(capstone, library, cs_malloc) &&
        LOAD_FUNCTION(capstone, library, cs_disasm_iter) &&
        capstone.cs_open(CS_ARCH_ARM64, CS_MODE_LITTLE_ENDIAN, &capstone.handle) == CS_ERR_OK)
        capstone.instruction = capstone.cs_malloc(capstone.handle);
    return capstone.instruction || set_load_error(name, error);
}

bool decoder_load(enum instruction_set instruction_set, struct error *error)
{
    if (instruction_set == INSTRUCTION_SET_ARM64)
        return capstone.instruction || load_capstone(error);
    return zydis.is_loaded || load_zydis(error);
}

static enum control_flow get_x86_flow(const ZydisDecodedInstruction *decoded, bool is_direct)
{
    if (decoded->mnemonic == ZYDIS_MNEMONIC_UD2 || decoded->mnemonic == ZYDIS_MNEMONIC_HLT ||
        decoded->mnemonic == ZYDIS_MNEMONIC_INT3)
        return FLOW_END;
    switch (decoded->meta.category) {
    case ZYDIS_CATEGORY_CALL:
        return FLOW_CALL;
    case ZYDIS_CATEGORY_COND_BR:
        return FLOW_BRANCH;
    case ZYDIS_CATEGORY_UNCOND_BR:
        return is_direct ? FLOW_JUMP : FLOW_INDIRECT_JUMP;
    case ZYDIS_CATEGORY_RET:
        return FLOW_END;
    default:
        return decoded->mnemonic == ZYDIS_MNEMONIC_NOP ? FLOW_PADDING : FLOW_NEXT;
    }
}

static bool decode_x86(const ZydisDecoder *decoder, const uint8_t *bytes, size_t size,
                       struct instruction *instruction, char *text)
{
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    if (!ZYAN_SUCCESS(zydis.ZydisDecoderDecodeFull(decoder, bytes, size, &decoded, operands)))
        return false;
    /* Zydis would omit the operand size of `div [rax]`. */
    zydis.ZydisFormatterSetProperty(&zydis.formatter, ZYDIS_FORMATTER_PROP_FORCE_SIZE,
                                    decoded.operand_count_visible == 1 &&
                                        decoded.meta.branch_type == ZYDIS_BRANCH_TYPE_NONE);
    if (!ZYAN_SUCCESS(zydis.ZydisFormatterFormatInstruction(
            &zydis.formatter, &decoded, operands, decoded.operand_count_visible, text,
            MAX_INSTRUCTION_TEXT_BYTES, instruction->address, nullptr)))
        return false;
    ZyanU64 target;
    bool has_target = decoded.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE &&
                      decoded.operand_count_visible &&
                      ZYAN_SUCCESS(zydis.ZydisCalcAbsoluteAddress(&decoded, operands,
                                                                  instruction->address, &target));
    instruction->size = decoded.length;
    instruction->target = has_target ? target : 0;
    instruction->flow = get_x86_flow(&decoded, has_target);
    return true;
}

/* Uses the encoding, because Capstone 4 does not decode the pointer-authentication branches. */
static void set_arm64_flow(uint32_t word, struct instruction *instruction)
{
    static const struct {
        uint32_t mask, value;
        uint8_t offset_shift, offset_bits;
        enum control_flow flow;
    } encodings[] = {
        {0xfc000000, 0x14000000, 0, 26, FLOW_JUMP},         /* b */
        {0xfc000000, 0x94000000, 0, 26, FLOW_CALL},         /* bl */
        {0xff000000, 0x54000000, 5, 19, FLOW_BRANCH},       /* b.cond, bc.cond */
        {0x7e000000, 0x34000000, 5, 19, FLOW_BRANCH},       /* cbz, cbnz */
        {0x7e000000, 0x36000000, 5, 14, FLOW_BRANCH},       /* tbz, tbnz */
        {0xfeff0000, 0xd61f0000, 0, 0, FLOW_INDIRECT_JUMP}, /* br, braa */
        {0xfeff0000, 0xd63f0000, 0, 0, FLOW_CALL},          /* blr, blraa */
        {0xffff0000, 0xd65f0000, 0, 0, FLOW_END},           /* ret, retaa */
        {0xffe0001f, 0xd4200000, 0, 0, FLOW_END},           /* brk */
        {0xffffffff, 0xd503201f, 0, 0, FLOW_PADDING},       /* nop */
    };
    for (size_t i = 0; i < COUNT_OF(encodings); i++) {
        if ((word & encodings[i].mask) != encodings[i].value)
            continue;
        unsigned bits = encodings[i].offset_bits;
        uint64_t offset = word >> encodings[i].offset_shift & ((1U << bits) - 1);
        instruction->flow = encodings[i].flow;
        if (bits)
            instruction->target = instruction->address +
                                  (uint64_t)sign_extend(offset, bits) * ARM64_INSTRUCTION_BYTES;
    }
}

static bool decode_arm64(const uint8_t *bytes, size_t size, struct instruction *instruction,
                         char *text)
{
    if (size < ARM64_INSTRUCTION_BYTES)
        return false;
    uint32_t word; /* instructions and every supported host are little-endian */
    memcpy(&word, bytes, sizeof word);
    uint64_t address = instruction->address;
    const cs_insn *decoded = capstone.instruction;
    instruction->size = ARM64_INSTRUCTION_BYTES;
    set_arm64_flow(word, instruction);
    if (capstone.cs_disasm_iter(capstone.handle, &bytes, &size, &address, capstone.instruction))
        snprintf(text, MAX_INSTRUCTION_TEXT_BYTES, "%s%s%s", decoded->mnemonic,
                 *decoded->op_str ? " " : "", decoded->op_str);
    else
        snprintf(text, MAX_INSTRUCTION_TEXT_BYTES, ".inst 0x%08" PRIx32, word);
    return true;
}

void decode_instruction(enum instruction_set instruction_set, const uint8_t *bytes, size_t size,
                        struct instruction *instruction, char text[MAX_INSTRUCTION_TEXT_BYTES])
{
    const ZydisDecoder *x86_decoder =
        instruction_set == INSTRUCTION_SET_X86_64 ? &zydis.decoder_64 : &zydis.decoder_32;
    if (instruction_set == INSTRUCTION_SET_ARM64
            ? decode_arm64(bytes, size, instruction, text)
            : decode_x86(x86_decoder, bytes, size, instruction, text))
        return;
    instruction->size = 1;
    snprintf(text, MAX_INSTRUCTION_TEXT_BYTES, ".byte 0x%02x", *bytes);
}
