/* The DWARF sections and units of one file. All libdwarf instances read these sections, and so
 * share one mapped or decompressed copy. */
#ifndef CSAMP_SYMBOLIZE_DWARF_DWARF_FILE_H
#define CSAMP_SYMBOLIZE_DWARF_DWARF_FILE_H

#include "common/elf/libdwarf_object.h"
#include "symbolize/locate/sections.h"

enum dwarf_section {
    SECTION_INFO,
    SECTION_STR,
    SECTION_LINE,
    SECTION_ABBREV,
    SECTION_STR_OFFSETS,
    SECTION_LINE_STR,
    SECTION_ADDR,
    /* The sections below are hidden from libdwarf, which would index them in full. */
    SECTION_RNGLISTS,
    SECTION_RANGES,
    SECTION_ARANGES,
    SECTION_COUNT,
};

struct unit_header {
    uint64_t offset, size; /* in .debug_info */
    uint64_t split_id;     /* DWARF 5 only */
    uint8_t version, type, address_size, offset_size;
};

enum dwarf_file_kind { DWARF_UNSPLIT, DWARF_SPLIT };

struct dwarf_file {
    struct section sections[SECTION_COUNT];
    enum dwarf_file_kind kind;
    bool big_endian;
    uint8_t address_size;
    ARRAY(struct unit_header) units;
};

/* Finds the sections of `elf` without loading them. */
void dwarf_file_init(struct dwarf_file *file, const struct elf_file *elf,
                     enum dwarf_file_kind kind);
void dwarf_file_deinit(struct dwarf_file *file);

/* Loads the remaining sections and reads the unit headers. Returns false if any is corrupt. */
bool dwarf_file_load(struct dwarf_file *file);

/* Returns the unit that contains `offset` in .debug_info, or nullptr. */
const struct unit_header *dwarf_file_find_unit(const struct dwarf_file *file, uint64_t offset);

struct byte_reader dwarf_file_get_reader(const struct dwarf_file *file, enum dwarf_section section,
                                         uint64_t offset);

/* Reads an unsigned integer of `size` bytes in the byte order of `file`. */
uint64_t dwarf_file_read_uint(const struct dwarf_file *file, struct byte_reader *cursor,
                              unsigned size);

/* Reads the initial length of a unit or table, advances `cursor` past its contents and returns
 * them. */
struct byte_reader dwarf_file_read_table(const struct dwarf_file *file, struct byte_reader *cursor,
                                         uint8_t *offset_size);

/* Opens `view` with only `unit` in its .debug_info, because libdwarf would otherwise read all
 * preceding units. A later libdwarf error sets `*is_corrupt`. */
[[nodiscard]] bool dwarf_view_open(struct libdwarf_object *view, const struct dwarf_file *file,
                                   const struct unit_header *unit, bool *is_corrupt);

#endif
