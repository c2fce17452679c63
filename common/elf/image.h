/* The loadable bytes of an ELF file, copied page by page on demand. A file mapping would raise
 * SIGBUS after truncation, and reading entire tables would stop the target for too long. */
#ifndef CSAMP_COMMON_ELF_IMAGE_H
#define CSAMP_COMMON_ELF_IMAGE_H

#include "common/base/byte_reader.h"
#include "common/elf/elf_file.h"

/* Bounds the linear search that each read performs. */
constexpr size_t MAX_IMAGE_SEGMENTS = 32;

struct image {
    const struct elf_file *file;
    ARRAY(GElf_Phdr) segments;
    uint8_t *bytes; /* indexed by file offset */
    uint64_t size;
    uint8_t *copied; /* bitmap with one bit per page */
    /* The part of a segment that is in the page of the last read. */
    uint64_t recent_vaddr, recent_file_offset, recent_size;
};

void image_init(struct image *image, const struct elf_file *file);
void image_deinit(struct image *image);

/* The part of image_read that searches the segments and copies pages. */
struct byte_reader image_read_uncached(struct image *image, uint64_t elf_vaddr, uint64_t size);

/* Returns whether any image of this process is empty for lack of address space. */
bool image_has_failed_allocation(void);

/* Returns up to `size` bytes at `elf_vaddr`; fewer at the end of the segment or file. They remain
 * valid until image_deinit. */
static inline struct byte_reader image_read(struct image *image, uint64_t elf_vaddr, uint64_t size)
{
    uint64_t offset = elf_vaddr - image->recent_vaddr;
    if (offset < image->recent_size && size <= image->recent_size - offset)
        return reader_from_bytes(image->bytes + image->recent_file_offset + offset, size);
    return image_read_uncached(image, elf_vaddr, size);
}

#endif
