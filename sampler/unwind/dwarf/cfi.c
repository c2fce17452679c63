#include "sampler/unwind/dwarf/cfi.h"

#include "common/elf/libdwarf_api.h"
#include "sampler/unwind/dwarf/cfi_row.h"

/* Each library allocates a full row for each DW_CFA_remember_state. */
constexpr unsigned MAX_REMEMBERED_STATES = 4096;

static size_t count_matching_bytes(struct byte_reader bytes, uint8_t value)
{
    size_t count = 0;
    for (const uint8_t *byte = bytes.next; byte < bytes.end; byte++)
        count += *byte == value;
    return count;
}

static bool is_within_limits(const struct fde *fde)
{
    size_t size = reader_get_remaining(&fde->common_program) + reader_get_remaining(&fde->program);
    if (size > MAX_REMEMBERED_STATES &&
        count_matching_bytes(fde->common_program, DW_CFA_remember_state) +
                count_matching_bytes(fde->program, DW_CFA_remember_state) >
            MAX_REMEMBERED_STATES)
        return false;
    return fde->return_column <= UNWIND_REGISTER_COUNT && fde->code_alignment <= 64 &&
           fde->data_alignment >= -64 && fde->data_alignment <= 64;
}

static bool read_row(const struct fde *fde, enum cpu_kind cpu, uint64_t elf_vaddr,
                     struct cfi_row *row)
{
    return (!fde->in_debug_frame && cfi_read_libunwind_row(fde, cpu, elf_vaddr, row)) ||
           cfi_read_libdwarf_row(fde, elf_vaddr, row);
}

bool cfi_build_rule(const struct fde *fde, enum cpu_kind cpu, uint64_t elf_vaddr,
                    struct frame_rule *rule)
{
    struct cfi_row row;
    if (!is_within_limits(fde) || !read_row(fde, cpu, elf_vaddr, &row))
        return false;
    rule->start = MIN(row.start, elf_vaddr);
    rule->end = MAX(row.end, elf_vaddr + 1);
    rule->cfa = row.cfa;
    rule->return_address = row.column[fde->return_column];
    if (rule->return_address.kind == REGISTER_UNDEFINED)
        rule->kind = RULE_ROOT;
    else
        rule->kind = fde->is_signal_frame ? RULE_SIGNAL : RULE_CALL;
    rule->is_trampoline = fde->is_signal_frame;
    struct cpu_info info = get_cpu_info(cpu);
    for (unsigned column = 0; column < MIN((unsigned)info.pc, UNWIND_REGISTER_COUNT); column++) {
        struct register_rule register_rule = row.column[column];
        bool becomes_cfa =
            register_rule.kind == REGISTER_UNDEFINED || is_same_value_rule(register_rule, BASE_CFA);
        if (!is_same_value_rule(register_rule, column) && !(column == info.sp && becomes_cfa))
            rule_add_register(rule, column, register_rule);
    }
    return true;
}
