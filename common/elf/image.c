#include "common/elf/image.h"

#include <sys/mman.h>

constexpr uint64_t MAX_IMAGE_BYTES = UINT64_C(16) << 30;

static _Atomic bool has_failed_allocation;

bool image_has_failed_allocation(void)
{
    return has_failed_allocation;
}

void image_init(struct image *image, const struct elf_file *file)
{
    *image = (struct image){.file = file};
    uint64_t size = 0;
    array_for_each(segment, &file->segments)
        if (segment->p_type == PT_LOAD && image->segments.count < MAX_IMAGE_SEGMENTS) {
            array_push(&image->segments, *segment);
            size = MAX(size, segment->p_offset + segment->p_filesz);
        }
    size = MIN(size, MIN(file->file_size, MAX_IMAGE_BYTES));
    if (!size)
        return;
    void *bytes = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (bytes == MAP_FAILED) {
        has_failed_allocation = true;
        return;
    }
    /* Zeroing a huge page for each small read would be about 100 times slower. */
    madvise(bytes, size, MADV_NOHUGEPAGE);
    image->bytes = bytes;
    image->size = size;
    image->copied = allocate(size / PAGE_BYTES / 8 + 1, 1);
}

void image_deinit(struct image *image)
{
    if (image->bytes)
        munmap(image->bytes, image->size);
    free(image->copied);
    array_deinit(&image->segments);
}

static bool is_page_copied(const struct image *image, uint64_t page)
{
    return image->copied[page / 8] >> (page % 8) & 1;
}

static bool copy_pages(struct image *image, uint64_t file_offset, uint64_t size)
{
    uint64_t last = (file_offset + size - 1) / PAGE_BYTES;
    for (uint64_t page = file_offset / PAGE_BYTES; page <= last; page++) {
        uint64_t end = page;
        while (end <= last && !is_page_copied(image, end))
            end++;
        if (end == page)
            continue;
        uint64_t start = page * PAGE_BYTES, length = MIN(end * PAGE_BYTES, image->size) - start;
        if (!elf_file_read(image->file, image->bytes + start, length, start))
            return false;
        for (; page < end; page++)
            image->copied[page / 8] |= 1U << (page % 8);
    }
    return true;
}

struct byte_reader image_read_uncached(struct image *image, uint64_t elf_vaddr, uint64_t size)
{
    array_for_each(segment, &image->segments) {
        uint64_t segment_offset = elf_vaddr - segment->p_vaddr,
                 file_offset = segment->p_offset + segment_offset;
        if (segment_offset >= segment->p_filesz || file_offset >= image->size)
            continue;
        uint64_t available = MIN(segment->p_filesz - segment_offset, image->size - file_offset);
        size = MIN(size, available);
        if (!size || !copy_pages(image, file_offset, size))
            break;
        uint64_t page_offset = file_offset % PAGE_BYTES, before = MIN(page_offset, segment_offset);
        image->recent_vaddr = elf_vaddr - before;
        image->recent_file_offset = file_offset - before;
        image->recent_size = before + MIN(available, PAGE_BYTES - page_offset);
        return reader_from_bytes(image->bytes + file_offset, size);
    }
    return reader_from_bytes(nullptr, 0);
}
