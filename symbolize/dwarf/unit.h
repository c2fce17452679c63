/* The cached state of one compilation unit, reused across batches of addresses. */
#ifndef CSAMP_SYMBOLIZE_DWARF_UNIT_H
#define CSAMP_SYMBOLIZE_DWARF_UNIT_H

#include "symbolize/dwarf/dwarf_resolver.h"
#include "symbolize/dwarf/line_table.h"
#include "symbolize/dwarf/scopes.h"

/* A function's declaration, shared by all its inlined calls. */
struct origin {
    uint64_t offset;
    uint64_t in_supplement;
    const char *name, *declared_in;
    bool is_linkage_name;
};

/* The origin and call site of a scope, read on its first lookup. */
struct scope_description {
    uint32_t origin;
    uint32_t call_line;
    const char *call_file;
};

/* Zero-initialize it before use. */
struct unit {
    bool lines_read, is_corrupt;
    struct line_table lines;
    struct scope_tree tree;
    ARRAY(struct scope_description) descriptions;
    TABLE_KEYED_BEFORE(struct origin, name) origins;
    struct string_pool strings;
};

/* Fills chain->frames. `reader` reads the unit's DIEs, or is a skeleton whose split unit is
 * missing. */
void unit_resolve_chain(struct unit *unit, struct unit_reader *reader, struct dwarf_chain *chain);

#endif
