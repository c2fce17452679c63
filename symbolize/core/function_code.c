#include "symbolize/core/function_code.h"

constexpr size_t MAX_CODE_BYTES = 4 << 20;

struct code_extent make_code_window(uint64_t address, uint64_t section_start, uint64_t section_end)
{
    /* A caller's address points into its call instruction, which is aligned on ARM64. */
    uint64_t aligned = MAX(address & ~UINT64_C(3), section_start);
    return (struct code_extent){aligned - MIN(CODE_WINDOW_RADIUS_BYTES, aligned - section_start),
                                aligned + MIN(CODE_WINDOW_RADIUS_BYTES, section_end - aligned),
                                true};
}

void code_extents_add(code_extent_array *extents, struct code_extent extent)
{
    if (extent.start >= extent.end)
        return;
    while (extents->count && array_get_last(extents).end > extent.start) {
        struct code_extent last = extents->items[--extents->count];
        extent = (struct code_extent){MIN(last.start, extent.start), MAX(last.end, extent.end),
                                      last.is_window || extent.is_window};
    }
    array_push(extents, extent);
}

void function_code_append(byte_array *code, struct code_extent extent, struct byte_reader bytes)
{
    size_t available =
        MIN(reader_get_remaining(&bytes), subtract_saturating(MAX_CODE_BYTES, code->count));
    size_t size = MIN(extent.end - extent.start, available);
    if (!size)
        return;
    extent.end = extent.start + size;
    array_append(code, &extent, sizeof extent);
    array_append(code, bytes.next, size);
}

const uint8_t *function_code_read(struct byte_reader *code, struct code_extent *extent)
{
    const uint8_t *header = reader_read_bytes(code, sizeof *extent);
    if (!header)
        return nullptr;
    memcpy(extent, header, sizeof *extent);
    return extent->start < extent->end ? reader_read_bytes(code, extent->end - extent->start)
                                       : nullptr;
}
