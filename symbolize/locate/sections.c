#include "symbolize/locate/sections.h"

#include "common/os/inflate.h"

#include <lzma.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zstd.h>

constexpr uint32_t COMPRESSED_WITH_ZSTD = 2; /* ELFCOMPRESS_ZSTD, which older headers lack */
constexpr size_t MAX_COMPRESSION_RATIO =
    1032; /* deflate's maximum ratio, far above that of real DWARF */
constexpr size_t MAX_PREFAULTED_BYTES = 256U << 20;
constexpr size_t MAX_XZ_MEMORY_BYTES = 256U << 20;

static struct byte_reader get_stored_bytes(const struct elf_file *file, const GElf_Shdr *header)
{
    size_t size = 0;
    const char *image = elf_rawfile(file->elf, &size);
    struct byte_reader contents = reader_from_bytes(image, size);
    reader_read_bytes(&contents, header->sh_offset);
    const uint8_t *bytes = reader_read_bytes(&contents, header->sh_size);
    struct byte_reader stored = reader_from_bytes(bytes, contents.failed ? 0 : header->sh_size);
    stored.failed = contents.failed;
    return stored;
}

static Elf_Scn *find_section_with_contents(const struct elf_file *file, const char *name,
                                           GElf_Shdr *header)
{
    Elf_Scn *found = file->elf ? elf_file_find_section(file, name, header) : nullptr;
    return found && header->sh_type != SHT_NOBITS ? found : nullptr;
}

/* "ZLIB", a big-endian size, and the stream. */
static struct section find_gnu_compressed_section(const struct elf_file *file, const char *name)
{
    AUTO_FREE char *old_name = string_format(".z%s", name + 1);
    struct section section = {.stored = elf_get_section_bytes(file, old_name)};
    if (reader_read_bytes(&section.stored, 4)) {
        section.compression = COMPRESSION_ZLIB;
        section.size = __builtin_bswap64(reader_read_uint(&section.stored, 8));
    }
    return section;
}

struct section section_find(const struct elf_file *file, const char *name)
{
    GElf_Shdr header;
    GElf_Chdr compression_header;
    if (file->pe) {
        struct byte_reader stored = pe_file_read_section(file->pe, name);
        if (reader_get_remaining(&stored))
            return (struct section){.stored = stored, .size = reader_get_remaining(&stored)};
    }
    Elf_Scn *found = find_section_with_contents(file, name, &header);
    if (!found)
        return find_gnu_compressed_section(file, name);
    struct section section = {get_stored_bytes(file, &header), COMPRESSION_NONE, header.sh_addr,
                              header.sh_size, nullptr};
    if (header.sh_flags & SHF_COMPRESSED) {
        bool readable = gelf_getchdr(found, &compression_header);
        reader_read_bytes(&section.stored, gelf_fsize(file->elf, ELF_T_CHDR, 1, EV_CURRENT));
        section.size = readable ? compression_header.ch_size : section.size;
        section.compression = !readable                                        ? COMPRESSION_INVALID
                              : compression_header.ch_type == ELFCOMPRESS_ZLIB ? COMPRESSION_ZLIB
                              : compression_header.ch_type == COMPRESSED_WITH_ZSTD
                                  ? COMPRESSION_ZSTD
                                  : COMPRESSION_INVALID;
    }
    if (section.stored.failed)
        section.compression = COMPRESSION_INVALID;
    return section;
}

static bool decompress_section(const struct section *section, uint8_t *bytes)
{
    const uint8_t *stored = section->stored.next;
    size_t stored_size = reader_get_remaining(&section->stored);
    if (section->compression == COMPRESSION_ZSTD)
        return ZSTD_decompress(bytes, section->size, stored, stored_size) == section->size;
    return inflate_exactly(stored, stored_size, bytes, section->size);
}

/* The pages are reloaded from the file on the next access. */
static void release_stored_pages(const struct section *section)
{
    size_t page = (size_t)getpagesize(), skipped = -(uintptr_t)section->stored.next % page;
    size_t size = reader_get_remaining(&section->stored);
    if (size > skipped)
        madvise((void *)(section->stored.next + skipped), (size - skipped) / page * page,
                MADV_DONTNEED);
}

bool section_load(struct section *section)
{
    if (section->bytes || !section->size)
        return true;
    if (section->compression == COMPRESSION_NONE) {
        section->bytes = section->stored.next;
        return true;
    }
    if (section->compression == COMPRESSION_INVALID ||
        section->size / MAX_COMPRESSION_RATIO > reader_get_remaining(&section->stored))
        return false;
    uint8_t *bytes =
        mmap(nullptr, section->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (bytes == MAP_FAILED)
        exit_out_of_memory();
    /* Both are only hints. A large unverified size must not commit memory. */
    madvise(bytes, section->size, MADV_HUGEPAGE);
    if (section->size <= MAX_PREFAULTED_BYTES)
        madvise(bytes, section->size, MADV_POPULATE_WRITE);
    section->bytes = bytes;
    if (!decompress_section(section, bytes))
        section_unload(section);
    release_stored_pages(section);
    return section->bytes;
}

void section_unload(struct section *section)
{
    if (section->bytes && section->compression != COMPRESSION_NONE)
        munmap((void *)section->bytes, section->size);
    section->bytes = nullptr;
}

bool elf_has_section(const struct elf_file *file, const char *name)
{
    return section_find(file, name).size != 0;
}

struct byte_reader elf_get_section_bytes(const struct elf_file *file, const char *name)
{
    GElf_Shdr header;
    if (file->pe)
        return pe_file_read_section(file->pe, name);
    return find_section_with_contents(file, name, &header) ? get_stored_bytes(file, &header)
                                                           : reader_from_bytes(nullptr, 0);
}

bool elf_open_mini_debug_info(const struct elf_file *file, struct elf_file *inner)
{
    struct byte_reader compressed = elf_get_section_bytes(file, ".gnu_debugdata");
    lzma_stream stream = {.next_in = compressed.next,
                          .avail_in = reader_get_remaining(&compressed)};
    if (!stream.avail_in || lzma_stream_decoder(&stream, MAX_XZ_MEMORY_BYTES, 0) != LZMA_OK)
        return false;
    AUTO_ARRAY byte_array image = {};
    lzma_ret status = LZMA_OK;
    while (status == LZMA_OK &&
           image.count / MAX_COMPRESSION_RATIO < reader_get_remaining(&compressed)) {
        array_reserve(&image, 65536);
        stream.next_out = image.items + image.count;
        stream.avail_out = image.capacity - image.count;
        status = lzma_code(&stream, LZMA_FINISH);
        image.count = stream.total_out;
    }
    lzma_end(&stream);
    struct error ignored;
    int fd = status == LZMA_STREAM_END ? create_memory_file(image.items, image.count) : -1;
    return fd >= 0 && elf_file_init(inner, fd, ELF_C_READ_MMAP, "", &ignored);
}

int create_memory_file(const void *bytes, size_t size)
{
    int fd = memfd_create("csamp", MFD_CLOEXEC);
    if (fd < 0 || write(fd, bytes, size) == (ssize_t)size)
        return fd;
    close(fd);
    return -1;
}
