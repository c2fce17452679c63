/* Reads the DIEs of one unit through libdwarf. A reader belongs to one thread. */
#ifndef CSAMP_SYMBOLIZE_DWARF_UNIT_READER_H
#define CSAMP_SYMBOLIZE_DWARF_UNIT_READER_H

#include "common/base/hash_table.h"
#include "symbolize/core/range_map.h"
#include "symbolize/dwarf/dwarf_file.h"

#define AUTO_DIE CLEANUP(die_release)

struct unit_key {
    const struct dwarf_file *file;
    const struct unit_header *header;
};

struct open_reader {
    struct unit_key key;
    struct unit_reader *reader; /* nullptr if the unit cannot be read */
};

/* The open readers of one thread, and their shared state. */
struct reader_set {
    const struct dwarf_file *supplement; /* from dwz, or nullptr */
    const range_map *code;
    bool for_profile; /* normalize paths and read DW_AT_decl_file */
    bool is_corrupt;
    TABLE_KEYED_BEFORE(struct open_reader, reader) open;
};

struct unit_reader {
    struct reader_set *set;
    const struct dwarf_file *file;
    const struct unit_header *header;
    struct libdwarf_object view, supplement_view;
    Dwarf_Die root;
    /* The unit with the addresses and source files: this unit, unless it is split. */
    struct unit_reader *skeleton;
    uint64_t base_address, addresses_offset, range_lists_offset;
    ARRAY(char *) file_names;
    bool file_names_read;
};

/* The position of a DIE in any unit. */
struct die_reference {
    const struct dwarf_file *file;
    uint64_t offset;
};

/* Returns the reader for `header`, valid until reader_set_clear, or nullptr if the unit cannot be
 * read. */
struct unit_reader *reader_set_get_reader(struct reader_set *set, const struct dwarf_file *file,
                                          const struct unit_header *header);
void reader_set_clear(struct reader_set *set);

/* Returns the path of source file `number`, owned by `reader`, or nullptr. */
const char *unit_get_file_name(struct unit_reader *reader, uint64_t number);

/* These return nullptr if the DIE does not exist. die_follow_reference sets `*reader` to the reader
 * of the DIE's unit. */
Dwarf_Die die_follow_reference(struct unit_reader **reader, struct die_reference reference);
Dwarf_Die die_get_first_child(Dwarf_Die die);
/* Releases `die`. */
Dwarf_Die die_advance_to_sibling(const struct unit_reader *reader, Dwarf_Die die);
void die_release(Dwarf_Die *die);

unsigned die_get_tag(Dwarf_Die die);
struct die_reference die_get_position(const struct unit_reader *reader, Dwarf_Die die);

/* These return false or nullptr if `die` has no attribute `name`. */
const char *die_get_string(Dwarf_Die die, unsigned name);
[[nodiscard]] bool die_get_reference(const struct unit_reader *reader, Dwarf_Die die, unsigned name,
                                     struct die_reference *target);

/* A constant, offset, index or address, depending on `form`, which is 0 if the attribute is
 * absent. */
struct die_number {
    uint64_t value;
    unsigned form;
};

struct die_number die_get_number(Dwarf_Die die, unsigned name);

#endif
