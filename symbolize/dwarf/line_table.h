#ifndef CSAMP_SYMBOLIZE_DWARF_LINE_TABLE_H
#define CSAMP_SYMBOLIZE_DWARF_LINE_TABLE_H

#include "symbolize/dwarf/unit_reader.h"

struct line_row {
    uint64_t address;
    uint32_t file, line, discriminator;
};

struct line_table {
    ARRAY(struct line_row) rows;
    id_array sequence_starts; /* indexes into `rows`, then rows.count */
    range_map sequences;      /* value is an index into sequence_starts */
};

/* Fills the zeroed `table` with the unit's rows, except for code that the linker discarded. */
void line_table_read(struct line_table *table, const struct unit_reader *reader);

/* Returns the row for `address`, or nullptr. */
const struct line_row *line_table_find(const struct line_table *table, uint64_t address);

#endif
