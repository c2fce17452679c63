#include "common/pe/unwind_info.h"

#include "common/base/search.h"

constexpr unsigned FLAG_CHAINED = 4;

const struct pe_function_entry *pe_find_function(const struct pe_function_entry *table,
                                                 size_t count, uint64_t rva)
{
    size_t index = find_partition_point(i, count, table[i].end_rva <= rva);
    return index < count && table[index].start_rva <= rva ? &table[index] : nullptr;
}

bool pe_parse_unwind_info(struct byte_reader bytes, struct pe_unwind_info *info)
{
    const uint8_t *header = reader_read_bytes(&bytes, 4);
    if (!header)
        return false;
    unsigned version = header[0] & 7, flags = header[0] >> 3;
    size_t slot_count = header[2];
    const uint8_t *codes = reader_read_bytes(&bytes, 2 * slot_count);
    *info = (struct pe_unwind_info){.prologue_size = header[1],
                                    .frame_register = header[3] & 0x0f,
                                    .frame_offset = header[3] & 0xf0,
                                    .codes = reader_from_bytes(codes, codes ? 2 * slot_count : 0),
                                    .is_chained = flags & FLAG_CHAINED};
    if (info->is_chained) {
        reader_read_bytes(&bytes, 2 * (slot_count % 2));
        pe_read_struct(&bytes, &info->parent, sizeof info->parent);
    }
    return !bytes.failed && (version == 1 || version == 2);
}
