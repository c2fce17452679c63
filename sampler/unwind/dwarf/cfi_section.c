#include "sampler/unwind/dwarf/cfi_section.h"

#include <string.h>

struct [[gnu::packed]] cie_header {
    uint32_t length, id;
    uint8_t version, augmentation;
    uint16_t code_alignment, data_alignment; /* LEB128 */
    uint8_t return_column;
};

struct fde_header {
    uint32_t length, cie_pointer;
    uint64_t start, size;
};

/* Two LEB128 bytes hold any alignment factor that cfi_build_rule accepts, signed or unsigned. */
static uint16_t encode_alignment_factor(uint64_t factor)
{
    return 0x80 | (factor & 0x7f) | (factor >> 7 & 0x7f) << 8;
}

/* Appends a CIE or an FDE, and sets its length. Returns the offset of `program` in `bytes`. */
static size_t append_entry(byte_array *bytes, const void *header, size_t header_size,
                           struct byte_reader program, enum cfi_format format)
{
    size_t entry_offset = bytes->count;
    array_append(bytes, (const uint8_t *)header, header_size);
    array_append(bytes, program.next, reader_get_remaining(&program));
    size_t unpadded_count = bytes->count;
    array_extend_to(bytes, (bytes->count + 7) / 8 * 8);
    /* libdwarf reads entries in sequence; libunwind would only execute the padding. */
    uint32_t length =
        (format == CFI_EH_FRAME ? unpadded_count : bytes->count) - entry_offset - sizeof length;
    memcpy(bytes->items + entry_offset, &length, sizeof length);
    return entry_offset + header_size;
}

void cfi_section_init(struct cfi_section *section, const struct fde *fde, enum cfi_format format)
{
    *section = (struct cfi_section){.fde = fde};
    byte_array *bytes = &section->bytes;
    array_reserve(bytes, 64 + reader_get_remaining(&fde->common_program) +
                             reader_get_remaining(&fde->program));
    struct cie_header cie = {
        .id = format == CFI_EH_FRAME ? 0 : UINT32_MAX,
        .version = 1,
        .code_alignment = encode_alignment_factor(fde->code_alignment),
        .data_alignment = encode_alignment_factor((uint64_t)fde->data_alignment),
        .return_column = fde->return_column,
    };
    section->common_program_offset =
        append_entry(bytes, &cie, sizeof cie, fde->common_program, format);

    section->fde_offset = bytes->count;
    struct fde_header header = {.start = fde->start, .size = fde->end - fde->start};
    if (format == CFI_EH_FRAME) /* the pointer is a distance back from its own offset */
        header.cie_pointer = section->fde_offset + offsetof(struct fde_header, cie_pointer);
    section->program_offset = append_entry(bytes, &header, sizeof header, fde->program, format);
}

void cfi_section_deinit(struct cfi_section *section)
{
    array_deinit(&section->bytes);
}
