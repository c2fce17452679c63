/* Executes a unit's line program. libdwarf 20210528 starts each version 5 sequence in file 0
 * instead of 1, which callers cannot detect, so libdwarf supplies only the file names. */
#include "symbolize/dwarf/line_table.h"

#include "common/base/search.h"

#define INITIAL_ROW ((struct line_row){.file = 1, .line = 1})

struct line_program {
    const struct unit_reader *reader;
    struct line_table *table;
    struct byte_reader code;
    uint8_t instruction_bytes, line_range, first_special;
    int8_t line_base;
    const uint8_t *operand_counts; /* of opcodes 1 and up */
    struct line_row row;
};

static bool read_header(struct line_program *program, uint64_t offset)
{
    const struct dwarf_file *file = program->reader->file;
    struct byte_reader all = dwarf_file_get_reader(file, SECTION_LINE, offset);
    uint8_t offset_size;
    program->code = dwarf_file_read_table(file, &all, &offset_size);
    uint64_t version = dwarf_file_read_uint(file, &program->code, 2);
    if (version >= 5)
        reader_read_bytes(&program->code, 2); /* address_size and segment_selector_size */
    uint64_t header_size = dwarf_file_read_uint(file, &program->code, offset_size);
    struct byte_reader header = program->code;
    reader_read_bytes(&program->code, header_size);
    program->instruction_bytes = (uint8_t)reader_read_uint(&header, 1);
    reader_read_bytes(&header, version >= 4 ? 2 : 1); /* maximum operations; default_is_stmt */
    program->line_base = (int8_t)reader_read_uint(&header, 1);
    program->line_range = (uint8_t)reader_read_uint(&header, 1);
    program->first_special = (uint8_t)reader_read_uint(&header, 1);
    program->operand_counts = reader_read_bytes(&header, program->first_special - 1);
    return version >= 2 && version <= 5 && program->line_range && !header.failed;
}

/* If several rows have the same address, the last one describes the instruction. */
static void add_row(struct line_program *program)
{
    struct line_table *table = program->table;
    if (table->rows.count > array_get_last(&table->sequence_starts) &&
        array_get_last(&table->rows).address == program->row.address)
        table->rows.count--;
    array_push(&table->rows, program->row);
    program->row.discriminator = 0;
}

static void end_sequence(struct line_program *program)
{
    struct line_table *table = program->table;
    uint32_t first = array_get_last(&table->sequence_starts);
    if (first < table->rows.count &&
        range_map_find(program->reader->set->code, table->rows.items[first].address)) {
        range_map_add(&table->sequences, table->rows.items[first].address, program->row.address,
                      table->sequence_starts.count - 1);
        array_push(&table->sequence_starts, (uint32_t)table->rows.count);
    } else {
        table->rows.count = first;
    }
    program->row = INITIAL_ROW;
}

static void execute_extended_opcode(struct line_program *program)
{
    uint64_t size = reader_read_uleb128(&program->code);
    const uint8_t *bytes = reader_read_bytes(&program->code, size);
    struct byte_reader operands = reader_from_bytes(bytes, bytes ? size : 0);
    uint64_t opcode = reader_read_uint(&operands, 1);
    if (opcode == DW_LNE_end_sequence)
        end_sequence(program);
    else if (opcode == DW_LNE_set_address)
        program->row.address = dwarf_file_read_uint(program->reader->file, &operands,
                                                    (unsigned)reader_get_remaining(&operands));
    else if (opcode == DW_LNE_set_discriminator)
        program->row.discriminator = (uint32_t)reader_read_uleb128(&operands);
}

static void advance_address(struct line_program *program, uint64_t instructions)
{
    program->row.address += instructions * program->instruction_bytes;
}

static void execute_standard_opcode(struct line_program *program, unsigned opcode)
{
    struct byte_reader *code = &program->code;
    switch (opcode) {
    case 0:
        execute_extended_opcode(program);
        break;
    case DW_LNS_copy:
        add_row(program);
        break;
    case DW_LNS_advance_pc:
        advance_address(program, reader_read_uleb128(code));
        break;
    case DW_LNS_advance_line:
        program->row.line += (uint32_t)reader_read_sleb128(code);
        break;
    case DW_LNS_set_file:
        program->row.file = (uint32_t)reader_read_uleb128(code);
        break;
    case DW_LNS_const_add_pc:
        advance_address(program, (255 - program->first_special) / program->line_range);
        break;
    case DW_LNS_fixed_advance_pc:
        program->row.address += dwarf_file_read_uint(program->reader->file, code, 2);
        break;
    default:
        for (unsigned i = 0; i < program->operand_counts[opcode - 1]; i++)
            reader_read_uleb128(code);
    }
}

void line_table_read(struct line_table *table, const struct unit_reader *reader)
{
    struct die_number offset = die_get_number(reader->root, DW_AT_stmt_list);
    struct line_program program = {.reader = reader, .table = table, .row = INITIAL_ROW};
    if (!offset.form)
        return;
    if (!read_header(&program, offset.value))
        reader_fail(&program.code);
    array_push(&table->sequence_starts, 0);
    while (reader_get_remaining(&program.code)) {
        unsigned opcode = *program.code.next++;
        if (opcode < program.first_special) {
            execute_standard_opcode(&program, opcode);
            continue;
        }
        unsigned step = opcode - program.first_special;
        advance_address(&program, step / program.line_range);
        program.row.line += program.line_base + step % program.line_range;
        add_row(&program);
    }
    reader->set->is_corrupt |= program.code.failed;
    range_map_build_index(&table->sequences);
}

const struct line_row *line_table_find(const struct line_table *table, uint64_t address)
{
    const struct range *sequence = range_map_find(&table->sequences, address);
    if (!sequence)
        return nullptr;
    const uint32_t *bounds = &table->sequence_starts.items[sequence->value];
    const struct line_row *rows = table->rows.items + bounds[0];
    /* The sequence starts at rows[0], so that row never follows `address`. */
    return &rows[find_partition_point(i, bounds[1] - bounds[0] - 1,
                                      rows[i + 1].address <= address)];
}
