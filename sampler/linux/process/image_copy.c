#include "sampler/linux/process/image_copy.h"

#include "common/elf/image.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

constexpr uint64_t MAX_COPY_BYTES = UINT64_C(1) << 30;
constexpr uint64_t MAX_DYNAMIC_BYTES = 64U << 10;
/* A linker moves a segment away from its file offset by a few pages, or by a huge page. */
constexpr uint64_t MAX_LINEAR_SHIFT_BYTES = UINT64_C(16) * PAGE_BYTES;
constexpr uint64_t MAX_SHIFT_BYTES = UINT64_C(4) << 20;
constexpr int MAX_COPY_ATTEMPTS = 5;
constexpr useconds_t RETRY_DELAY_US = 1000;

union elf_header {
    Elf32_Ehdr elf32;
    Elf64_Ehdr elf64;
    uint8_t page[PAGE_BYTES];
};

struct image_copy {
    pid_t tid;
    int fd;
    union elf_header header;
    struct elf_file elf; /* reads a duplicate of `fd` */
    uint64_t bias;
    uint64_t copied_bytes; /* segments may overlap */
    uint32_t hash;
    bool has_symbols;
};

/* Link-time addresses, from the dynamic segment. */
struct dynamic_tables {
    uint64_t symbols, strings, string_bytes, hash, gnu_hash;
};

static bool is_64_bit(const union elf_header *header)
{
    return header->page[EI_CLASS] == ELFCLASS64;
}

#define SET_HEADER_FIELD(header, field, value)                                                     \
    (is_64_bit(header) ? (void)((header)->elf64.field = (value))                                   \
                       : (void)((header)->elf32.field = (value)))

static bool write_header(struct image_copy *copy, uint32_t section_offset, uint16_t section_count)
{
    SET_HEADER_FIELD(&copy->header, e_shoff, section_offset);
    SET_HEADER_FIELD(&copy->header, e_shnum, section_count);
    SET_HEADER_FIELD(&copy->header, e_shstrndx, section_count ? section_count - 1 : 0);
    return pwrite(copy->fd, &copy->header, sizeof copy->header, 0) == sizeof copy->header;
}

static bool parse_copy(struct image_copy *copy)
{
    struct error ignored;
    elf_file_deinit(&copy->elf);
    return elf_file_init(&copy->elf, fcntl(copy->fd, F_DUPFD_CLOEXEC, 0), ELF_C_READ, "", &ignored);
}

/* Returns true if `header_addr` has the header of an image that has loaded `mapping`. */
static bool read_header(struct image_copy *copy, uint64_t header_addr,
                        const struct mapping *mapping)
{
    if (!read_target_memory(copy->tid, header_addr, &copy->header, SELFMAG) ||
        memcmp(&copy->header, ELFMAG, SELFMAG) != 0 ||
        !read_target_memory(copy->tid, header_addr, &copy->header, sizeof copy->header) ||
        !write_header(copy, 0, 0) || !parse_copy(copy))
        return false;
    const GElf_Phdr *first = elf_file_find_segment(&copy->elf, PT_LOAD);
    if (!first)
        return false;
    copy->bias = header_addr - (first->p_vaddr - first->p_offset);
    array_for_each(segment, &copy->elf.segments) {
        uint64_t start = copy->bias + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X || !mapping->executable) &&
            start - segment->p_offset == mapping->start - mapping->file_offset &&
            start < mapping->end && mapping->start < start + segment->p_filesz)
            return true;
    }
    return false;
}

static bool find_header(struct image_copy *copy, const struct mapping *mapping)
{
    for (uint64_t shift = 0; shift <= MAX_SHIFT_BYTES;
         shift += shift < MAX_LINEAR_SHIFT_BYTES ? PAGE_BYTES : shift)
        if (read_header(copy, mapping->start - mapping->file_offset - shift, mapping))
            return true;
    return false;
}

static void copy_segment(struct image_copy *copy, const GElf_Phdr *segment)
{
    uint8_t page[PAGE_BYTES];
    for (uint64_t done = 0, size; done < segment->p_filesz; done += size) {
        uint64_t runtime_addr = copy->bias + segment->p_vaddr + done;
        uint64_t file_offset = segment->p_offset + done;
        size = MIN(segment->p_filesz - done, PAGE_BYTES - runtime_addr % PAGE_BYTES);
        copy->copied_bytes += size;
        if (MAX(file_offset, copy->copied_bytes) >= MAX_COPY_BYTES ||
            !read_target_memory(copy->tid, runtime_addr, page, size) ||
            pwrite(copy->fd, page, size, (off_t)file_offset) < 0)
            return;
        if (!(segment->p_flags & PF_W))
            copy->hash = copy->hash * 31 + hash_bytes(page, size);
    }
}

static struct dynamic_tables read_dynamic_tables(const struct image_copy *copy, struct image *image,
                                                 unsigned word_bytes)
{
    struct dynamic_tables tables = {};
    const GElf_Phdr *dynamic = elf_file_find_segment(&copy->elf, PT_DYNAMIC);
    if (!dynamic)
        return tables;
    struct byte_reader reader =
        image_read(image, dynamic->p_vaddr, MIN(dynamic->p_filesz, MAX_DYNAMIC_BYTES));
    for (uint64_t tag; (tag = reader_read_uint(&reader, word_bytes)) != DT_NULL;) {
        uint64_t value = reader_read_uint(&reader, word_bytes);
        /* glibc relocates these entries in memory, and musl does not. */
        uint64_t elf_vaddr = value >= copy->bias ? value - copy->bias : value;
        if (tag == DT_SYMTAB)
            tables.symbols = elf_vaddr;
        else if (tag == DT_STRTAB)
            tables.strings = elf_vaddr;
        else if (tag == DT_STRSZ)
            tables.string_bytes = value;
        else if (tag == DT_HASH)
            tables.hash = elf_vaddr;
        else if (tag == DT_GNU_HASH)
            tables.gnu_hash = elf_vaddr;
    }
    return tables;
}

/* Only the hash tables give the number of symbols. */
static uint64_t count_symbols(struct image *image, const struct dynamic_tables *tables,
                              unsigned word_bytes)
{
    if (tables->hash) {
        struct byte_reader chain_count = image_read(image, tables->hash + 4, 4);
        return reader_read_uint(&chain_count, 4);
    }
    if (!tables->gnu_hash)
        return 0;
    struct byte_reader reader = image_read(image, tables->gnu_hash, 16);
    uint64_t bucket_count = reader_read_uint(&reader, 4);
    uint64_t first_hashed = reader_read_uint(&reader, 4);
    uint64_t buckets = tables->gnu_hash + 16 + reader_read_uint(&reader, 4) * word_bytes;
    uint64_t index = first_hashed;
    for (reader = image_read(image, buckets, 4 * bucket_count);
         reader_get_remaining(&reader) >= 4;) {
        uint64_t chain_start = reader_read_uint(&reader, 4);
        index = MAX(index, chain_start);
    }
    /* The lowest bit marks the end of a chain. */
    do
        reader = image_read(image, buckets + 4 * (bucket_count + index++ - first_hashed), 4);
    while (!(reader_read_uint(&reader, 4) & 1) && !reader.failed);
    return index;
}

/* Returns a section of up to `size` bytes at `elf_vaddr`. */
static Elf64_Shdr make_section(struct image *image, uint64_t elf_vaddr, uint64_t size)
{
    struct byte_reader bytes = image_read(image, elf_vaddr, size);
    size = reader_get_remaining(&bytes);
    return (Elf64_Shdr){
        .sh_addr = elf_vaddr, .sh_offset = size ? bytes.next - image->bytes : 0, .sh_size = size};
}

static void append_section(byte_array *table, const Elf64_Shdr *section, bool is_wide)
{
    Elf32_Shdr header_32 = {.sh_name = section->sh_name,
                            .sh_type = section->sh_type,
                            .sh_addr = (Elf32_Addr)section->sh_addr,
                            .sh_offset = (Elf32_Off)section->sh_offset,
                            .sh_size = (Elf32_Word)section->sh_size,
                            .sh_link = section->sh_link};
    if (is_wide)
        array_append(table, section, sizeof *section);
    else
        array_append(table, &header_32, sizeof header_32);
}

/* Section headers are not loaded, so they are derived from the dynamic segment. */
static bool write_sections(struct image_copy *copy)
{
    static const char names[] = "\0.dynsym\0.dynstr";
    enum { SYMBOLS = 1, STRINGS, SECTION_NAMES, SECTION_COUNT };
    bool is_wide = is_64_bit(&copy->header);
    unsigned word_bytes = is_wide ? 8 : 4;
    CLEANUP(image_deinit) struct image image;
    image_init(&image, &copy->elf);
    struct dynamic_tables tables = read_dynamic_tables(copy, &image, word_bytes);
    uint64_t symbol_bytes = count_symbols(&image, &tables, word_bytes) *
                            (is_wide ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym));
    copy->has_symbols = tables.symbols && tables.strings;
    uint32_t table_offset = (uint32_t)(copy->elf.file_size + 7) & ~7U;
    size_t table_bytes = SECTION_COUNT * (is_wide ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr));
    Elf64_Shdr sections[SECTION_COUNT] = {
        [SYMBOLS] = make_section(&image, tables.symbols, symbol_bytes),
        [STRINGS] = make_section(&image, tables.strings, tables.string_bytes),
        [SECTION_NAMES] = {.sh_offset = table_offset + table_bytes, .sh_size = sizeof names}};
    sections[SYMBOLS].sh_name = 1;
    sections[SYMBOLS].sh_type = SHT_DYNSYM;
    sections[SYMBOLS].sh_link = STRINGS;
    sections[STRINGS].sh_name = 1 + sizeof ".dynsym";
    sections[STRINGS].sh_type = sections[SECTION_NAMES].sh_type = SHT_STRTAB;
    AUTO_ARRAY byte_array bytes = {};
    for (size_t i = 0; i < SECTION_COUNT; i++)
        append_section(&bytes, &sections[i], is_wide);
    array_append(&bytes, names, sizeof names);
    return pwrite(copy->fd, bytes.items, bytes.count, table_offset) > 0 &&
           write_header(copy, table_offset, SECTION_COUNT);
}

static bool copy_library(struct image_copy *copy, const struct mapping *mapping)
{
    if (!find_header(copy, mapping))
        return false;
    /* The dynamic loader maps the data segment, which locates the symbols, after the code. */
    for (int attempt = 1;; attempt++) {
        copy->copied_bytes = copy->hash = 0;
        array_for_each(segment, &copy->elf.segments)
            if (segment->p_type == PT_LOAD)
                copy_segment(copy, segment);
        if (!write_header(copy, 0, 0) || !parse_copy(copy) || !write_sections(copy))
            return false;
        if (copy->has_symbols || !elf_file_find_segment(&copy->elf, PT_DYNAMIC) ||
            attempt == MAX_COPY_ATTEMPTS)
            return true;
        usleep(RETRY_DELAY_US);
    }
}

/* The vDSO is mapped whole, with its section headers. */
static bool copy_vdso(struct image_copy *copy, const struct mapping *mapping)
{
    uint64_t size = mapping->end - mapping->start;
    /* csamp's own vDSO is readable even where process_vm_readv is refused. */
    if (copy->tid == getpid())
        return write(copy->fd, (const void *)mapping->start, size) > 0;
    copy_segment(copy, &(GElf_Phdr){.p_vaddr = mapping->start, .p_filesz = size});
    return true;
}

int copy_mapped_image(pid_t tid, const struct mapping *mapping)
{
    struct image_copy copy = {.tid = tid, .fd = memfd_create("image", MFD_CLOEXEC)};
    if (copy.fd < 0)
        return -1;
    bool is_copied = mapping->inode ? copy_library(&copy, mapping) : copy_vdso(&copy, mapping);
    elf_file_deinit(&copy.elf);
    struct timespec hash = {.tv_sec = (time_t)(copy.hash / NS_PER_SECOND),
                            .tv_nsec = (long)(copy.hash % NS_PER_SECOND)};
    if (is_copied && futimens(copy.fd, (struct timespec[]){hash, hash}) == 0)
        return copy.fd;
    close(copy.fd);
    return -1;
}
