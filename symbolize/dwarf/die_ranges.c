#include "symbolize/dwarf/die_ranges.h"

struct range_sink {
    const struct unit_reader *reader;
    range_map *map;
    uint64_t value;
};

bool is_address_index(unsigned form)
{
    return form == DW_FORM_addrx || form == DW_FORM_GNU_addr_index ||
           (form >= DW_FORM_addrx1 && form <= DW_FORM_addrx4);
}

static uint64_t read_address(const struct unit_reader *reader, struct byte_reader *cursor)
{
    return dwarf_file_read_uint(reader->file, cursor, reader->header->address_size);
}

static uint64_t read_indexed_address(const struct unit_reader *reader, uint64_t index)
{
    const struct unit_reader *skeleton = reader->skeleton;
    struct byte_reader slot =
        dwarf_file_get_reader(skeleton->file, SECTION_ADDR,
                              skeleton->addresses_offset + index * reader->header->address_size);
    return read_address(reader, &slot);
}

static uint64_t decode_address(const struct unit_reader *reader, struct die_number number)
{
    return is_address_index(number.form) ? read_indexed_address(reader, number.value)
                                         : number.value;
}

void read_range_bases(struct unit_reader *reader)
{
    bool standard = reader->header->version >= 5;
    if (reader->file->kind == DWARF_SPLIT) {
        /* The size of the header of the file's only range list table. */
        reader->range_lists_offset = reader->header->offset_size == 8 ? 20 : 12;
        return;
    }
    reader->addresses_offset =
        die_get_number(reader->root, standard ? DW_AT_addr_base : DW_AT_GNU_addr_base).value;
    reader->range_lists_offset =
        die_get_number(reader->root, standard ? DW_AT_rnglists_base : DW_AT_GNU_ranges_base).value;
    reader->base_address = decode_address(reader, die_get_number(reader->root, DW_AT_low_pc));
}

static bool is_code_address(const struct range_sink *sink, uint64_t address)
{
    return range_map_find(sink->reader->set->code, address);
}

static void add_range(const struct range_sink *sink, uint64_t start, uint64_t end)
{
    if (is_code_address(sink, start))
        range_map_add(sink->map, start, end, sink->value);
}

static void add_version_4_list(const struct range_sink *sink, uint64_t offset)
{
    const struct unit_reader *reader = sink->reader, *skeleton = reader->skeleton;
    if (reader != skeleton)
        offset += skeleton->range_lists_offset;
    struct byte_reader list = dwarf_file_get_reader(skeleton->file, SECTION_RANGES, offset);
    uint64_t base = skeleton->base_address;
    uint64_t base_selector = reader->header->address_size == 4 ? UINT32_MAX : UINT64_MAX;
    for (;;) {
        uint64_t start = read_address(reader, &list), end = read_address(reader, &list);
        if (list.failed || (!start && !end))
            break;
        if (start == base_selector)
            base = end;
        else if (!base || is_code_address(sink, base))
            add_range(sink, base + start, base + end);
    }
    reader->set->is_corrupt |= list.failed;
}

static void add_version_5_list(const struct range_sink *sink, struct die_number attribute)
{
    const struct unit_reader *reader = sink->reader;
    uint64_t offset = attribute.value, base = reader->skeleton->base_address;
    if (attribute.form == DW_FORM_rnglistx) {
        unsigned size = reader->header->offset_size;
        struct byte_reader slot = dwarf_file_get_reader(reader->file, SECTION_RNGLISTS,
                                                        reader->range_lists_offset + offset * size);
        offset = reader->range_lists_offset + dwarf_file_read_uint(reader->file, &slot, size);
    }
    struct byte_reader list = dwarf_file_get_reader(reader->file, SECTION_RNGLISTS, offset);
    bool base_is_live = true;
    for (uint64_t kind; (kind = reader_read_uint(&list, 1)) != DW_RLE_end_of_list;) {
        uint64_t start = kind >= DW_RLE_base_address ? read_address(reader, &list)
                         : kind == DW_RLE_offset_pair
                             ? base + reader_read_uleb128(&list)
                             : read_indexed_address(reader, reader_read_uleb128(&list));
        switch (kind) {
        case DW_RLE_base_addressx:
        case DW_RLE_base_address:
            base = start;
            base_is_live = is_code_address(sink, base);
            break;
        case DW_RLE_startx_endx:
            add_range(sink, start, read_indexed_address(reader, reader_read_uleb128(&list)));
            break;
        case DW_RLE_start_end:
            add_range(sink, start, read_address(reader, &list));
            break;
        case DW_RLE_startx_length:
        case DW_RLE_start_length:
            add_range(sink, start, start + reader_read_uleb128(&list));
            break;
        case DW_RLE_offset_pair: {
            uint64_t end = base + reader_read_uleb128(&list);
            add_range(sink, start, base_is_live ? end : start);
            break;
        }
        default:
            reader_fail(&list);
        }
    }
    reader->set->is_corrupt |= list.failed;
}

bool die_add_ranges(const struct unit_reader *reader, Dwarf_Die die, range_map *map, uint64_t value)
{
    struct range_sink sink = {reader, map, value};
    size_t count_before = map->count;
    struct die_number list = die_get_number(die, DW_AT_ranges), high = {};
    if (list.form && reader->header->version >= 5)
        add_version_5_list(&sink, list);
    else if (list.form)
        add_version_4_list(&sink, list.value);
    else
        high = die_get_number(die, DW_AT_high_pc);
    if (high.form) {
        uint64_t start = decode_address(reader, die_get_number(die, DW_AT_low_pc));
        bool is_address = high.form == DW_FORM_addr || is_address_index(high.form);
        add_range(&sink, start, is_address ? decode_address(reader, high) : start + high.value);
    }
    return map->count > count_before;
}
