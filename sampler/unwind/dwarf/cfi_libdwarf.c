/* Reads rows with libdwarf's frame API. */
#include "sampler/unwind/dwarf/cfi_row.h"

#include "common/elf/libdwarf_object.h"
#include "sampler/unwind/dwarf/cfi_section.h"

/* libdwarf rejects an FDE that uses a higher column. ARM64's vector registers end at 127. */
constexpr unsigned COLUMN_COUNT = 128;

/* Returns a rule for the expression at `offset` in `section`. The rule points into the original
 * FDE, which outlives `section`. */
static struct register_rule cfi_make_expression_rule(const struct cfi_section *section,
                                                     enum register_rule_kind kind, uint64_t offset,
                                                     uint64_t size)
{
    bool in_fde = offset >= section->program_offset;
    struct byte_reader program = in_fde ? section->fde->program : section->fde->common_program;
    reader_read_bytes(&program,
                      offset - (in_fde ? section->program_offset : section->common_program_offset));
    const uint8_t *expression = reader_read_bytes(&program, size);
    if (program.failed)
        return (struct register_rule){.kind = REGISTER_UNDEFINED};
    return (struct register_rule){.kind = kind, .expression = expression, .expression_size = size};
}

static struct register_rule convert_column_rule(const struct cfi_section *section,
                                                const Dwarf_Regtable_Entry3 *entry, size_t column)
{
    int64_t offset = (int64_t)FRAME_RULE_OFFSET(entry);
    uint64_t expression_offset =
        (uintptr_t)FRAME_RULE_EXPRESSION(entry) - (uintptr_t)section->bytes.items;
    switch (entry->dw_value_type) {
    case DW_EXPR_EXPRESSION:
        return cfi_make_expression_rule(section, REGISTER_LOAD_EXPRESSION, expression_offset,
                                        FRAME_RULE_EXPRESSION_SIZE(entry));
    case DW_EXPR_VAL_EXPRESSION:
        return cfi_make_expression_rule(section, REGISTER_EXPRESSION, expression_offset,
                                        FRAME_RULE_EXPRESSION_SIZE(entry));
    case DW_EXPR_VAL_OFFSET:
        return make_register_rule(REGISTER_OFFSET, BASE_CFA, offset);
    default:
        if (entry->dw_offset_relevant)
            return make_register_rule(REGISTER_LOAD, BASE_CFA, offset);
        return make_register_rule(
            REGISTER_OFFSET, entry->dw_regnum == DW_FRAME_SAME_VAL ? column : entry->dw_regnum, 0);
    }
}

static bool read_row(const struct cfi_section *section, Dwarf_Fde fde, uint64_t elf_vaddr,
                     struct cfi_row *row, Dwarf_Error *error)
{
    Dwarf_Regtable_Entry3 columns[COUNT_OF(row->column)];
    Dwarf_Regtable3 table = {.rt3_reg_table_size = COUNT_OF(columns), .rt3_rules = columns};
    Dwarf_Addr start, end;
    Dwarf_Bool has_more_rows;
    Dwarf_Small type;
    frame_number relevant, base, offset;
    frame_block block;
    if (dwarf_get_fde_info_for_all_regs3(fde, elf_vaddr, &table, &start, error) != DW_DLV_OK ||
        dwarf_get_fde_info_for_cfa_reg3_b(fde, elf_vaddr, &type, &relevant, &base, &offset, &block,
                                          &start, &has_more_rows, &end, error) != DW_DLV_OK)
        return false;
    *row = (struct cfi_row){.start = start, .end = has_more_rows ? end : section->fde->end};
    for (size_t column = 0; column < COUNT_OF(columns); column++)
        row->column[column] = convert_column_rule(section, &columns[column], column);
    if (type == DW_EXPR_EXPRESSION) {
        row->cfa = convert_column_rule(section, &table.rt3_cfa_rule, 0);
        row->cfa.kind = row->cfa.kind ? REGISTER_EXPRESSION : REGISTER_UNDEFINED;
    } else {
        row->cfa = make_register_rule(REGISTER_OFFSET, (uint64_t)base, (int64_t)offset);
    }
    return true;
}

static bool read_section(struct cfi_section *section, uint64_t elf_vaddr, struct cfi_row *row)
{
    struct libdwarf_object object = {
        .sections = {{".debug_frame", section->bytes.items, section->bytes.count}},
        .total_bytes = section->bytes.count,
        .address_size = 8};
    bool is_corrupt;
    if (!libdwarf_object_open(&object, &is_corrupt))
        return false;
    Dwarf_Debug debug = object.debug;
    Dwarf_Error error = nullptr;
    dwarf_set_frame_rule_table_size(debug, COLUMN_COUNT);
    dwarf_set_frame_rule_initial_value(debug, DW_FRAME_SAME_VAL);
    Dwarf_Cie *cies;
    Dwarf_Fde *fdes;
    Dwarf_Signed cie_count, fde_count;
    /* libdwarf_object_close frees the lists and any error. */
    bool found =
        dwarf_get_fde_list(debug, &cies, &cie_count, &fdes, &fde_count, &error) == DW_DLV_OK &&
        fde_count == 1 && read_row(section, fdes[0], elf_vaddr, row, &error);
    libdwarf_object_close(&object);
    return found;
}

bool cfi_read_libdwarf_row(const struct fde *fde, uint64_t elf_vaddr, struct cfi_row *row)
{
    struct cfi_section section;
    cfi_section_init(&section, fde, CFI_DEBUG_FRAME);
    pthread_mutex_lock(&libdwarf_global_lock);
    bool found = read_section(&section, elf_vaddr, row);
    pthread_mutex_unlock(&libdwarf_global_lock);
    cfi_section_deinit(&section);
    return found;
}
