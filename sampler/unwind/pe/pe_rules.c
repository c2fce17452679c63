#include "sampler/unwind/pe/pe_rules.h"

#include "common/base/search.h"
#include "common/pe/unwind_info.h"
#include "sampler/unwind/heuristic/emulator.h"

constexpr unsigned WORD_BYTES = 8;
constexpr unsigned REGISTER_COUNT = 16;
/* The offset of the stack pointer in the frame that an interrupt pushes, after RIP, CS and RFLAGS.
 */
constexpr unsigned MACHINE_FRAME_SP_OFFSET = 24;

enum operation {
    OPERATION_PUSH = 0,
    OPERATION_ALLOCATE_LARGE = 1,
    OPERATION_ALLOCATE_SMALL = 2,
    OPERATION_SET_FRAME_REGISTER = 3,
    OPERATION_SAVE = 4,
    OPERATION_SAVE_FAR = 5,
    OPERATION_EPILOGUE = 6,
    OPERATION_SAVE_XMM = 8,
    OPERATION_SAVE_XMM_FAR = 9,
    OPERATION_PUSH_MACHINE_FRAME = 10,
};

/* DWARF register numbers, by instruction encoding. */
static const uint8_t dwarf_numbers[REGISTER_COUNT] = {0, 2, 1,  3,  7,  6,  4,  5,
                                                      8, 9, 10, 11, 12, 13, 14, 15};

struct unwind_code {
    enum operation operation;
    uint8_t prologue_offset; /* of the end of the instruction */
    uint8_t argument;
    uint32_t bytes; /* the size of an allocation, or the offset of a saved register */
};

/* The value of the register `base` in the current frame, plus `offset`. */
struct stack_address {
    uint8_t base;
    int64_t offset;
};

/* The result of undoing a prologue, or of executing an epilogue. */
struct frame_layout {
    struct stack_address top; /* finally that of the return address */
    bool has_machine_frame;
    struct fp_offset fp_offset;
    uint32_t saved_mask;
    struct stack_address saved[REGISTER_COUNT]; /* by DWARF number */
};

static struct frame_layout make_leaf_layout(void)
{
    return (struct frame_layout){.top.base = get_cpu_info(CPU_X86_64).sp};
}

static bool is_leaf_layout(const struct frame_layout *layout)
{
    return layout->top.base == get_cpu_info(CPU_X86_64).sp && !layout->top.offset &&
           !layout->has_machine_frame;
}

static void set_saved_register(struct frame_layout *layout, unsigned encoding,
                               struct stack_address address)
{
    unsigned number = dwarf_numbers[encoding % REGISTER_COUNT];
    layout->saved[number] = address;
    layout->saved_mask |= get_register_bit(number);
}

static void pop_register(struct frame_layout *layout, unsigned encoding)
{
    set_saved_register(layout, encoding, layout->top);
    layout->top.offset += WORD_BYTES;
}

static uint64_t get_image_base(const struct code *code)
{
    return code->image->file->pe->headers.image_base;
}

static struct byte_reader read_at_rva(const struct code *code, uint64_t rva, uint64_t size)
{
    return code_get_bytes(code, get_image_base(code) + rva, size);
}

static struct pe_function_entry read_entry(const struct code *code, uint64_t rva)
{
    struct pe_function_entry entry = {};
    struct byte_reader bytes = read_at_rva(code, rva, sizeof entry);
    pe_read_struct(&bytes, &entry, sizeof entry);
    return entry;
}

/* Reads only the entries that the search visits, because a game's table has megabytes. */
static bool find_entry(const struct code *code, uint64_t rva, struct pe_function_entry *entry)
{
    struct pe_range table = code->image->file->pe->headers.directories[PE_DIRECTORY_EXCEPTION];
    size_t count = table.size / sizeof *entry;
    size_t index = find_partition_point(
        i, count, read_entry(code, table.rva + i * sizeof *entry).end_rva <= rva);
    *entry = read_entry(code, table.rva + index * sizeof *entry);
    return index < count && entry->start_rva <= rva && rva < entry->end_rva;
}

/* Sets codes->failed if the code is truncated or unknown. */
static struct unwind_code read_unwind_code(struct byte_reader *codes)
{
    uint64_t slot = reader_read_uint(codes, 2);
    struct unwind_code code = {(enum operation)(slot >> 8 & 0x0f), slot & 0xff, slot >> 12, 0};
    switch (code.operation) {
    case OPERATION_ALLOCATE_SMALL:
        code.bytes = (code.argument + 1U) * WORD_BYTES;
        break;
    case OPERATION_ALLOCATE_LARGE:
        code.bytes =
            code.argument ? reader_read_uint(codes, 4) : reader_read_uint(codes, 2) * WORD_BYTES;
        break;
    case OPERATION_SAVE:
    case OPERATION_SAVE_XMM:
        code.bytes = reader_read_uint(codes, 2) * WORD_BYTES;
        break;
    case OPERATION_SAVE_FAR:
    case OPERATION_SAVE_XMM_FAR:
        code.bytes = reader_read_uint(codes, 4);
        break;
    case OPERATION_PUSH:
    case OPERATION_SET_FRAME_REGISTER:
    case OPERATION_EPILOGUE:
    case OPERATION_PUSH_MACHINE_FRAME:
        break;
    default:
        reader_fail(codes);
    }
    return code;
}

static struct stack_address get_frame_register_base(const struct pe_unwind_info *info)
{
    return (struct stack_address){dwarf_numbers[info->frame_register], -info->frame_offset};
}

/* Returns the address from which the offsets of saved registers count: the stack pointer at the end
 * of the prologue. */
static struct stack_address find_frame_base(const struct pe_unwind_info *info,
                                            uint64_t executed_bytes, struct stack_address top)
{
    for (struct byte_reader codes = info->codes; reader_get_remaining(&codes);) {
        struct unwind_code code = read_unwind_code(&codes);
        if (code.operation == OPERATION_SET_FRAME_REGISTER && code.prologue_offset > executed_bytes)
            return top;
    }
    return info->frame_register ? get_frame_register_base(info) : top;
}

/* Undoes the instructions in the first `executed_bytes` of a prologue. */
static bool undo_prologue(const struct pe_unwind_info *info, uint64_t executed_bytes,
                          struct frame_layout *layout)
{
    struct stack_address base = find_frame_base(info, executed_bytes, layout->top);
    struct byte_reader codes = info->codes;
    while (reader_get_remaining(&codes)) {
        struct unwind_code code = read_unwind_code(&codes);
        if (code.prologue_offset > executed_bytes)
            continue;
        switch (code.operation) {
        case OPERATION_PUSH:
            pop_register(layout, code.argument);
            break;
        case OPERATION_ALLOCATE_SMALL:
        case OPERATION_ALLOCATE_LARGE:
            layout->top.offset += code.bytes;
            break;
        case OPERATION_SET_FRAME_REGISTER:
            layout->fp_offset.bytes = (uint32_t)(layout->top.offset + info->frame_offset);
            layout->top = get_frame_register_base(info);
            layout->fp_offset.known = layout->top.base == get_cpu_info(CPU_X86_64).fp;
            break;
        case OPERATION_SAVE:
        case OPERATION_SAVE_FAR:
            set_saved_register(layout, code.argument,
                               (struct stack_address){base.base, base.offset + code.bytes});
            break;
        case OPERATION_PUSH_MACHINE_FRAME:
            layout->top.offset += code.argument ? WORD_BYTES : 0; /* an error code */
            layout->has_machine_frame = true;
            break;
        default:
            break;
        }
    }
    return !codes.failed;
}

/* Computes the layout at `rva`, which is in `entry` and not in an epilogue. */
static bool compute_layout(const struct code *code, struct pe_function_entry entry, uint64_t rva,
                           struct frame_layout *layout)
{
    *layout = make_leaf_layout();
    uint64_t executed_bytes = rva - entry.start_rva;
    for (int link = 0; link < PE_MAX_CHAIN_LINKS; link++, executed_bytes = UINT64_MAX) {
        struct pe_unwind_info info;
        if (entry.unwind_info_rva & 1) { /* it refers to another entry */
            entry = read_entry(code, entry.unwind_info_rva - 1);
            continue;
        }
        if (!pe_parse_unwind_info(
                read_at_rva(code, entry.unwind_info_rva, PE_MAX_UNWIND_INFO_BYTES), &info) ||
            !undo_prologue(&info, executed_bytes < info.prologue_size ? executed_bytes : UINT64_MAX,
                           layout))
            return false;
        if (!info.is_chained)
            return true;
        entry = info.parent;
    }
    return false;
}

/* A jump to another part of the same function, such as its cold part, keeps the frame. */
static bool is_tail_call(const struct code *code, uint64_t pc, const struct instruction *jump)
{
    if (!jump->has_target) {
        /* The calling convention marks an indirect tail call with a redundant REX.W prefix. */
        struct byte_reader bytes = code_get_bytes(code, pc, 1);
        return (reader_read_uint(&bytes, 1) & 0xf8) == 0x48;
    }
    uint64_t target_rva = pc + (uint64_t)jump->target_offset - get_image_base(code);
    struct pe_function_entry entry;
    struct frame_layout layout;
    return !find_entry(code, target_rva, &entry) ||
           (compute_layout(code, entry, target_rva, &layout) && is_leaf_layout(&layout));
}

/* The tables do not describe epilogues. One consists of a stack adjustment, at which the tables
 * still apply, then pops, and a return or a tail call. Returns false if `pc` is not in the latter
 * parts. */
static bool compute_epilogue_layout(const struct code *code, uint64_t pc,
                                    struct frame_layout *layout)
{
    enum { POP_OPCODE = 0x58, REX_B_PREFIX = 0x41 };
    *layout = make_leaf_layout();
    for (unsigned i = 0; i < REGISTER_COUNT; i++) {
        struct byte_reader bytes = code_get_bytes(code, pc, 2);
        uint64_t opcode = reader_read_uint(&bytes, 1);
        bool is_extended = opcode == REX_B_PREFIX;
        if (is_extended)
            opcode = reader_read_uint(&bytes, 1);
        if ((opcode & 0xf8) != POP_OPCODE)
            break;
        pop_register(layout, (opcode & 7) + (is_extended ? 8 : 0));
        pc += 1 + is_extended;
    }
    struct instruction last = code_decode_instruction(code, pc);
    return last.flow == FLOW_RETURN || last.flow == FLOW_PLT_JUMP ||
           (last.flow == FLOW_JUMP && is_tail_call(code, pc, &last));
}

static void convert_to_rule(const struct frame_layout *layout, struct frame_rule *rule)
{
    struct stack_address top = layout->top;
    int64_t cfa_offset = top.offset + WORD_BYTES;
    if (layout->has_machine_frame) {
        rule->kind = RULE_SIGNAL;
        rule->cfa =
            make_register_rule(REGISTER_LOAD, top.base, top.offset + MACHINE_FRAME_SP_OFFSET);
        rule->return_address = make_register_rule(REGISTER_LOAD, top.base, top.offset);
    } else {
        rule->kind = RULE_CALL;
        rule->cfa = make_register_rule(REGISTER_OFFSET, top.base, cfa_offset);
        rule->return_address = make_register_rule(REGISTER_LOAD, BASE_CFA, -(int)WORD_BYTES);
    }
    for (unsigned number = 0; number < REGISTER_COUNT; number++) {
        struct stack_address saved = layout->saved[number];
        /* The fast path handles only addresses that are relative to the CFA. */
        if (saved.base == top.base && !layout->has_machine_frame)
            saved = (struct stack_address){BASE_CFA, saved.offset - cfa_offset};
        if (layout->saved_mask & get_register_bit(number))
            rule_add_register(rule, number,
                              make_register_rule(REGISTER_LOAD, saved.base, saved.offset));
    }
}

/* A function without an entry should not move the stack pointer, but hand-written ones such as
 * ___chkstk_ms do. */
static bool infer_nonleaf_rule(const struct code *code, uint64_t pc, bool is_return_address,
                               struct frame_rule *rule)
{
    if (emulator_infer_rule(code, pc, is_return_address, rule) &&
        (rule->cfa.kind != REGISTER_OFFSET || rule->cfa.base != get_cpu_info(CPU_X86_64).sp ||
         rule->cfa.offset != WORD_BYTES))
        return true;
    array_deinit(&rule->saved);
    *rule = (struct frame_rule){};
    return false;
}

void pe_build_rule(const struct code *code, uint64_t pc, bool is_return_address,
                   struct frame_rule *rule)
{
    uint64_t rva = pc - get_image_base(code);
    struct pe_function_entry entry;
    struct frame_layout layout = make_leaf_layout();
    bool has_layout = find_entry(code, rva - is_return_address, &entry)
                          ? (!is_return_address && compute_epilogue_layout(code, pc, &layout)) ||
                                compute_layout(code, entry, rva, &layout)
                          : !infer_nonleaf_rule(code, pc, is_return_address, rule);
    if (has_layout)
        convert_to_rule(&layout, rule);
}

struct fp_offset pe_get_fp_offset(const struct code *code, uint64_t return_address)
{
    uint64_t rva = return_address - get_image_base(code);
    struct pe_function_entry entry;
    struct frame_layout layout;
    return find_entry(code, rva - 1, &entry) && compute_layout(code, entry, rva, &layout)
               ? layout.fp_offset
               : (struct fp_offset){};
}
