#include "symbolize/dwarf/split.h"

const char *split_get_file_name(const struct unit_reader *reader)
{
    return die_get_string(reader->root,
                          reader->header->version >= 5 ? DW_AT_dwo_name : DW_AT_GNU_dwo_name);
}

static uint64_t get_split_id(const struct unit_reader *reader)
{
    return reader->header->version >= 5 ? reader->header->split_id
                                        : die_get_number(reader->root, DW_AT_GNU_dwo_id).value;
}

/* Searches with a temporary reader set, so that no reader refers to a rejected file. */
static bool open_matching_unit(struct split_unit *split)
{
    struct reader_set temporary_set = {};
    const struct unit_header *match = nullptr;
    array_for_each(header, &split->dwarf.units) {
        const struct unit_reader *reader =
            header->type == DW_UT_split_type
                ? nullptr
                : reader_set_get_reader(&temporary_set, &split->dwarf, header);
        if (reader && get_split_id(reader) == split->id)
            match = header;
    }
    reader_set_clear(&temporary_set);
    split->reader =
        match ? reader_set_get_reader(split->skeleton->set, &split->dwarf, match) : nullptr;
    if (split->reader)
        split->reader->skeleton = split->skeleton;
    else
        dwarf_file_deinit(&split->dwarf);
    return split->reader;
}

static bool accept_dwo(void *context, struct elf_file *file)
{
    struct split_unit *split = context;
    dwarf_file_init(&split->dwarf, file, DWARF_SPLIT);
    if (!dwarf_file_load(&split->dwarf))
        split->dwarf.units.count = 0;
    if (!open_matching_unit(split))
        return false;
    split->elf = *file;
    return true;
}

static bool accept_package(void *context, struct elf_file *file)
{
    struct split_package *package = context;
    package->index = section_find(file, ".debug_cu_index");
    dwarf_file_init(&package->dwarf, file, DWARF_SPLIT);
    if (package->index.size && dwarf_file_load(&package->dwarf) && section_load(&package->index)) {
        package->elf = *file;
        return true;
    }
    dwarf_file_deinit(&package->dwarf);
    return false;
}

static uint64_t read_index_word(const struct split_package *package, uint64_t offset, unsigned size)
{
    struct byte_reader cursor = reader_from_bytes(package->index.bytes, package->index.size);
    reader_read_bytes(&cursor, offset);
    return dwarf_file_read_uint(&package->dwarf, &cursor, size);
}

/* The index consists of a header, a hash table of IDs, a parallel table of row numbers, a row of
 * section kinds, one row of offsets per unit and one row of sizes per unit. Row numbers start at
 * 1. */
constexpr size_t INDEX_HEADER_BYTES = 16;

static uint64_t find_row(const struct split_package *package, uint64_t slots, uint64_t id)
{
    uint64_t slot = id & (slots - 1), step = (id >> 32) | 1;
    for (uint64_t probe_count = 0; probe_count < slots;
         probe_count++, slot = (slot + step) & (slots - 1)) {
        uint64_t row = read_index_word(package, INDEX_HEADER_BYTES + slots * 8 + slot * 4, 4);
        if (!row || read_index_word(package, INDEX_HEADER_BYTES + slot * 8, 8) == id)
            return row;
    }
    return 0;
}

static enum dwarf_section get_column_section(uint64_t kind, unsigned unit_version)
{
    return kind == DW_SECT_INFO                            ? SECTION_INFO
           : kind == DW_SECT_ABBREV                        ? SECTION_ABBREV
           : kind == DW_SECT_STR_OFFSETS                   ? SECTION_STR_OFFSETS
           : kind == DW_SECT_RNGLISTS && unit_version >= 5 ? SECTION_RNGLISTS
                                                           : SECTION_COUNT;
}

static struct section slice_section(const struct dwarf_file *file, enum dwarf_section section,
                                    uint64_t offset, uint64_t size)
{
    struct byte_reader cursor = dwarf_file_get_reader(file, section, offset);
    const uint8_t *bytes = reader_read_bytes(&cursor, size);
    return (struct section){.bytes = bytes, .size = bytes ? size : 0};
}

/* Slices the unit's contributions out of `package`, which gives the equivalent of a .dwo file. */
static bool open_from_package(struct split_unit *split, const struct split_package *package)
{
    const struct dwarf_file *package_file = &package->dwarf;
    uint64_t columns = read_index_word(package, 4, 4), units = read_index_word(package, 8, 4);
    uint64_t slots = read_index_word(package, 12, 4), row = find_row(package, slots, split->id);
    if (!row || columns > package->index.size)
        return false;
    split->dwarf = (struct dwarf_file){.kind = DWARF_SPLIT,
                                       .big_endian = package_file->big_endian,
                                       .address_size = package_file->address_size};
    split->dwarf.sections[SECTION_STR] =
        slice_section(package_file, SECTION_STR, 0, package_file->sections[SECTION_STR].size);
    for (uint64_t column = 0; column < columns; column++) {
        uint64_t column_offset = INDEX_HEADER_BYTES + slots * 12 + column * 4;
        enum dwarf_section section = get_column_section(read_index_word(package, column_offset, 4),
                                                        split->skeleton->header->version);
        if (section != SECTION_COUNT)
            split->dwarf.sections[section] = slice_section(
                package_file, section,
                read_index_word(package, column_offset + row * columns * 4, 4),
                read_index_word(package, column_offset + (units + row) * columns * 4, 4));
    }
    dwarf_file_load(&split->dwarf);
    return open_matching_unit(split);
}

bool split_unit_open(struct split_unit *split, struct split_package *package,
                     struct unit_reader *skeleton)
{
    split->skeleton = skeleton;
    split->id = get_split_id(skeleton);
    pthread_mutex_lock(&package->lock);
    if (!package->was_searched)
        module_files_find_dwp(package->files, accept_package, package);
    package->was_searched = true;
    pthread_mutex_unlock(&package->lock);
    const char *directory = die_get_string(skeleton->root, DW_AT_comp_dir);
    return (package->elf.elf && open_from_package(split, package)) ||
           module_files_find_dwo(package->files, directory ? directory : ".",
                                 split_get_file_name(skeleton), accept_dwo, split);
}

void split_unit_deinit(struct split_unit *split)
{
    if (!split->reader)
        return;
    reader_set_clear(split->skeleton->set);
    dwarf_file_deinit(&split->dwarf);
    elf_file_deinit(&split->elf);
}
