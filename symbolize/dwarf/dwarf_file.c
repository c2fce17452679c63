#include "symbolize/dwarf/dwarf_file.h"

constexpr size_t LIBDWARF_SECTION_COUNT = SECTION_RNGLISTS;
static_assert(LIBDWARF_SECTION_COUNT <= MAX_OBJECT_SECTIONS, "libdwarf must have room for each");

static const char *const section_names[SECTION_COUNT][2] = {
    [SECTION_INFO] = {".debug_info", ".debug_info.dwo"},
    [SECTION_STR] = {".debug_str", ".debug_str.dwo"},
    [SECTION_LINE] = {".debug_line"},
    [SECTION_ABBREV] = {".debug_abbrev", ".debug_abbrev.dwo"},
    [SECTION_STR_OFFSETS] = {".debug_str_offsets", ".debug_str_offsets.dwo"},
    [SECTION_LINE_STR] = {".debug_line_str"},
    [SECTION_ADDR] = {".debug_addr"},
    [SECTION_RNGLISTS] = {".debug_rnglists", ".debug_rnglists.dwo"},
    [SECTION_RANGES] = {".debug_ranges"},
    [SECTION_ARANGES] = {".debug_aranges"},
};

void dwarf_file_init(struct dwarf_file *file, const struct elf_file *elf, enum dwarf_file_kind kind)
{
    *file =
        (struct dwarf_file){.kind = kind,
                            .big_endian = elf->header.e_ident[EI_DATA] == ELFDATA2MSB,
                            .address_size = elf->header.e_ident[EI_CLASS] == ELFCLASS32 ? 4 : 8};
    for (size_t i = 0; i < SECTION_COUNT; i++)
        if (section_names[i][kind])
            file->sections[i] = section_find(elf, section_names[i][kind]);
}

void dwarf_file_deinit(struct dwarf_file *file)
{
    for (size_t i = 0; i < SECTION_COUNT; i++)
        section_unload(&file->sections[i]);
    array_deinit(&file->units);
}

struct byte_reader dwarf_file_get_reader(const struct dwarf_file *file, enum dwarf_section section,
                                         uint64_t offset)
{
    const struct section *found = &file->sections[section];
    struct byte_reader cursor = reader_from_bytes(found->bytes, found->bytes ? found->size : 0);
    reader_read_bytes(&cursor, offset);
    return cursor;
}

uint64_t dwarf_file_read_uint(const struct dwarf_file *file, struct byte_reader *cursor,
                              unsigned size)
{
    if (size < 1 || size > 8) {
        reader_fail(cursor);
        return 0;
    }
    uint64_t value = reader_read_uint(cursor, size);
    return file->big_endian ? __builtin_bswap64(value) >> (64 - 8 * size) : value;
}

struct byte_reader dwarf_file_read_table(const struct dwarf_file *file, struct byte_reader *cursor,
                                         uint8_t *offset_size)
{
    uint64_t size = dwarf_file_read_uint(file, cursor, 4);
    *offset_size = size == UINT32_MAX ? 8 : 4;
    if (size == UINT32_MAX)
        size = dwarf_file_read_uint(file, cursor, 8);
    const uint8_t *bytes = reader_read_bytes(cursor, size);
    return reader_from_bytes(bytes, bytes ? size : 0);
}

static bool list_units(struct dwarf_file *file)
{
    struct byte_reader info = dwarf_file_get_reader(file, SECTION_INFO, 0);
    for (const uint8_t *start = info.next; reader_get_remaining(&info);) {
        struct unit_header unit = {.offset = (uint64_t)(info.next - start), .type = DW_UT_compile};
        struct byte_reader header = dwarf_file_read_table(file, &info, &unit.offset_size);
        unit.size = (uint64_t)(info.next - start) - unit.offset;
        if (!reader_get_remaining(&header))
            continue;
        uint64_t version = dwarf_file_read_uint(file, &header, 2);
        if (version < 2 || version > 5)
            return false;
        unit.version = (uint8_t)version;
        if (version == 5)
            unit.type = (uint8_t)reader_read_uint(&header, 1);
        else
            reader_read_bytes(&header, unit.offset_size);
        unit.address_size = (uint8_t)reader_read_uint(&header, 1);
        if (unit.type == DW_UT_skeleton || unit.type == DW_UT_split_compile) {
            reader_read_bytes(&header, unit.offset_size);
            unit.split_id = dwarf_file_read_uint(file, &header, 8);
        }
        array_push(&file->units, unit);
    }
    return !info.failed;
}

bool dwarf_file_load(struct dwarf_file *file)
{
    for (size_t i = 0; i < SECTION_COUNT; i++)
        if (!section_load(&file->sections[i]))
            return false;
    return list_units(file);
}

static int compare_offset_to_unit(const void *key, const void *item)
{
    uint64_t offset = *(const uint64_t *)key;
    const struct unit_header *unit = item;
    return offset < unit->offset ? -1 : offset - unit->offset >= unit->size;
}

const struct unit_header *dwarf_file_find_unit(const struct dwarf_file *file, uint64_t offset)
{
    return file->units.count ? bsearch(&offset, file->units.items, file->units.count,
                                       sizeof *file->units.items, compare_offset_to_unit)
                             : nullptr;
}

/* Each allocation is freed explicitly, so disable libdwarf's allocation tracking. */
[[gnu::constructor]] static void init_libdwarf(void)
{
    dwarf_set_de_alloc_flag(0);
}

bool dwarf_view_open(struct libdwarf_object *view, const struct dwarf_file *file,
                     const struct unit_header *unit, bool *is_corrupt)
{
    *view = (struct libdwarf_object){.big_endian = file->big_endian,
                                     .is_split = file->kind == DWARF_SPLIT,
                                     .address_size = file->address_size};
    for (size_t i = 0; i < SECTION_COUNT; i++) {
        const struct section *section = &file->sections[i];
        view->total_bytes += section->size;
        if (i < LIBDWARF_SECTION_COUNT)
            view->sections[i] = (struct libdwarf_section){section_names[i][file->kind],
                                                          section->bytes, section->size};
    }
    if (unit) {
        view->sections[SECTION_INFO].bytes += unit->offset;
        view->sections[SECTION_INFO].size = unit->size;
    }
    pthread_mutex_lock(&libdwarf_global_lock);
    bool opened = libdwarf_object_open(view, is_corrupt);
    pthread_mutex_unlock(&libdwarf_global_lock);
    return opened;
}
