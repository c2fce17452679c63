#include "sampler/script/lua/puc_interpreter.h"

#include "sampler/script/lua/identity.h"
#include "sampler/script/lua/runtimes.h"
#include "sampler/unwind/heuristic/instruction.h"

/* The smallest build of luaV_execute (5.1 at -Os) is about twice this size, and the helpers that it
 * calls for a numeric loop are smaller. */
constexpr uint64_t MIN_EVALUATOR_BYTES = 2000;
constexpr unsigned MAX_PROLOGUE_INSTRUCTIONS = 48;
constexpr unsigned MAX_REFERENCES = 64;

/* Returns the link-time address of the error message that only the evaluation loop uses, or 0. */
static uint64_t find_loop_message(const struct elf_file *elf)
{
    struct section_scan scan;
    scan_init(&scan, elf, ".rodata");
    static const char *const messages[] = {FOR_VALUE_MESSAGE, "'for' step is zero"};
    static const char prefix[] = "'for' ";
    while (scan_read_chunk(&scan)) {
        const uint8_t *end = scan.chunk + scan.chunk_size;
        for (const uint8_t *match = scan.chunk;
             (match = memmem(match, (size_t)(end - match), prefix, sizeof prefix - 1)); match++)
            for (size_t i = 0; i < COUNT_OF(messages); i++)
                if ((size_t)(end - match) > strlen(messages[i]) &&
                    memcmp(match, messages[i], strlen(messages[i]) + 1) == 0)
                    return scan.chunk_vaddr + (uint64_t)(match - scan.chunk);
    }
    return 0;
}

/* Returns the number that follows `prefix` in .rodata, or NOT_FOUND. */
static uint32_t find_version_number(const struct elf_file *elf, struct image *image,
                                    const char *prefix)
{
    uint64_t elf_vaddr = scan_find_text(elf, ".rodata", prefix);
    if (!elf_vaddr)
        return NOT_FOUND;
    struct byte_reader reader = image_read_uncached(image, elf_vaddr + strlen(prefix), 3);
    uint32_t number = NOT_FOUND;
    for (uint64_t digit; (digit = reader_read_uint(&reader, 1) - '0') < 10;)
        number = (number == NOT_FOUND ? 0 : number * 10) + (uint32_t)digit;
    return number;
}

/* Returns the first function of at least `min_size` bytes with an operand that refers to
 * `target_vaddr`, as a 32-bit displacement or, in a fixed-address program, as an immediate. */
static struct vaddr_range find_referrer(const struct elf_file *elf, struct fde_index *index,
                                        uint64_t target_vaddr, uint64_t min_size)
{
    struct section_scan scan;
    scan_init(&scan, elf, ".text");
    bool is_fixed = elf->header.e_type == ET_EXEC;
    unsigned reference_count = 0;
    while (scan_read_chunk(&scan))
        for (size_t i = 1; i + 4 <= scan.chunk_size; i++) {
            uint32_t operand;
            memcpy(&operand, scan.chunk + i, sizeof operand);
            uint8_t previous = scan.chunk[i - 1];
            /* A RIP-relative ModRM byte or a call; a move to a register. */
            if (operand == (uint32_t)(target_vaddr - (scan.chunk_vaddr + i + 4))
                    ? (previous & 0xc7) != 0x05 && previous != 0xe8
                    : operand != target_vaddr || !is_fixed || (previous & 0xf8) != 0xb8)
                continue;
            struct vaddr_range range = find_function_range(index, scan.chunk_vaddr + i);
            if (range.end - range.start >= min_size)
                return range;
            if (++reference_count == MAX_REFERENCES)
                return (struct vaddr_range){};
        }
    return (struct vaddr_range){};
}

/* The message is used by luaV_execute, or by a helper that was not inlined into it. */
static struct vaddr_range find_evaluator(const struct elf_file *elf, struct image *image,
                                         uint64_t message_vaddr)
{
    struct fde_index index;
    fde_index_init(&index, image);
    struct vaddr_range range = find_referrer(elf, &index, message_vaddr, 1);
    if (range.end && range.end - range.start < MIN_EVALUATOR_BYTES)
        range = find_referrer(elf, &index, range.start, MIN_EVALUATOR_BYTES);
    fde_index_deinit(&index);
    return range;
}

/* What is known about each register in the prologue. */
struct prologue_state {
    uint32_t state_registers, stack_registers;
    int64_t stack_offsets[UNWIND_REGISTER_COUNT]; /* from the caller's stack pointer */
};

static void apply_effect(struct puc_interpreter *interpreter, struct prologue_state *state,
                         struct effect effect)
{
    uint32_t reg = get_register_bit(effect.reg), base = get_register_bit(effect.base);
    bool is_stack_address = state->stack_registers & base;
    int64_t offset = is_stack_address ? state->stack_offsets[effect.base] + effect.offset : 0;
    if (effect.kind == EFFECT_STORE && is_stack_address && state->state_registers & reg)
        interpreter->state_slot_offset = offset;
    if (effect.kind == EFFECT_STORE || effect.kind == EFFECT_COMPARE || !reg)
        return;
    bool is_copy = effect.kind == EFFECT_SET;
    bool is_state = is_copy && !effect.offset && state->state_registers & base;
    state->state_registers = (state->state_registers & ~reg) | (is_state ? reg : 0);
    state->stack_registers =
        (state->stack_registers & ~reg) | (is_copy && is_stack_address ? reg : 0);
    state->stack_offsets[effect.reg] = offset;
}

/* Follows the first argument through the first basic block of the evaluator. */
static void locate_state_argument(struct puc_interpreter *interpreter, struct image *image)
{
    constexpr unsigned RDI = 5;
    constexpr unsigned RSP = 7;
    struct prologue_state state = {1U << RDI, 1U << RSP, {[RSP] = -8}};
    uint64_t elf_vaddr = interpreter->evaluator.start;
    for (unsigned i = 0; i < MAX_PROLOGUE_INSTRUCTIONS; i++) {
        struct instruction instruction =
            x86_decode_instruction(image_read(image, elf_vaddr, MAX_INSTRUCTION_BYTES), CPU_X86_64);
        if (instruction.flow != FLOW_NEXT)
            break;
        for (unsigned k = 0; k < instruction.effect_count; k++)
            apply_effect(interpreter, &state, instruction.effects[k]);
        state.state_registers &= ~instruction.clobbered;
        state.stack_registers &= ~instruction.clobbered;
        elf_vaddr += instruction.length;
    }
    interpreter->state_registers = state.state_registers & CALLEE_SAVED_REGISTERS;
}

/* Sets the name and the layout. The layout is nullptr if the version is not supported. */
static void identify_version(struct puc_interpreter *interpreter, const struct elf_file *elf,
                             struct image *image)
{
    struct interpreter *base = &interpreter->base;
    /* The linker may have dropped lua_ident, which has the full version. */
    uint32_t minor = find_version_number(elf, image, "$LuaVersion: Lua 5.");
    if (minor == NOT_FOUND)
        minor = find_version_number(elf, image, "Lua 5.");
    if (minor == NOT_FOUND) {
        snprintf(base->name, sizeof base->name, "Lua");
        return;
    }
    char prefix[sizeof base->name];
    snprintf(prefix, sizeof prefix, "Lua 5.%u.", minor);
    uint32_t release = find_version_number(elf, image, prefix);
    if (release == NOT_FOUND)
        snprintf(base->name, sizeof base->name, "Lua 5.%u", minor);
    else
        snprintf(base->name, sizeof base->name, "Lua 5.%u.%u", minor, release);
    const struct puc_layout *layout = puc_find_layout(minor);
    if (layout && release >= layout->min_release)
        interpreter->layout = layout;
}

struct interpreter *puc_detect(const struct elf_file *elf, const char *path)
{
    static const char *const imports[] = {"strcoll", "strpbrk"};
    uint64_t message_vaddr =
        scan_may_import(elf, imports, COUNT_OF(imports)) ? find_loop_message(elf) : 0;
    if (!message_vaddr)
        return nullptr;
    struct puc_interpreter *interpreter = allocate(1, sizeof *interpreter);
    struct interpreter *base = &interpreter->base;
    base->runtime = &puc_lua_runtime;
    lua_classify_binary(base, elf, path);
    CLEANUP(image_deinit) struct image image;
    image_init(&image, elf);
    identify_version(interpreter, elf, &image);
    if (!interpreter->layout)
        base->unsupported_reason =
            "the supported versions are 5.1, 5.3 from 5.3.3, and 5.4 from 5.4.3";
    if (base->unsupported_reason)
        return base;
    interpreter->evaluator = find_evaluator(elf, &image, message_vaddr);
    if (interpreter->evaluator.end)
        locate_state_argument(interpreter, &image);
    else
        base->unsupported_reason = "luaV_execute was not found in this build";
    return base;
}
