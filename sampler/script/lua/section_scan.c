#include "sampler/script/lua/section_scan.h"

constexpr uint64_t MAX_SCANNED_BYTES = 256U << 20;
constexpr uint64_t MAX_IMPORT_NAME_BYTES = 16;

bool scan_init(struct section_scan *scan, const struct elf_file *elf, const char *name)
{
    GElf_Shdr header;
    bool is_found = elf_file_find_section(elf, name, &header) && header.sh_type != SHT_NOBITS;
    scan->elf = elf;
    scan->next_vaddr = is_found ? header.sh_addr : 0;
    scan->next_file_offset = is_found ? header.sh_offset : 0;
    scan->remaining_bytes = is_found ? MIN(header.sh_size, MAX_SCANNED_BYTES) : 0;
    return is_found;
}

bool scan_read_chunk(struct section_scan *scan)
{
    size_t size = MIN(scan->remaining_bytes, SCAN_CHUNK_BYTES);
    if (!size || !elf_file_read(scan->elf, scan->chunk, size, scan->next_file_offset))
        return false;
    size_t step = size == scan->remaining_bytes ? size : size - SCAN_OVERLAP_BYTES;
    scan->chunk_vaddr = scan->next_vaddr;
    scan->chunk_size = size;
    scan->next_vaddr += step;
    scan->next_file_offset += step;
    scan->remaining_bytes -= step;
    return true;
}

uint64_t scan_find_text(const struct elf_file *elf, const char *name, const char *text)
{
    struct section_scan scan;
    scan_init(&scan, elf, name);
    while (scan_read_chunk(&scan)) {
        const uint8_t *match = memmem(scan.chunk, scan.chunk_size, text, strlen(text));
        if (match)
            return scan.chunk_vaddr + (uint64_t)(match - scan.chunk);
    }
    return 0;
}

static bool is_among(struct byte_reader text, const char *const *names, size_t count)
{
    const char *name = reader_read_string(&text);
    for (size_t i = 0; i < count; i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

bool scan_may_import(const struct elf_file *elf, const char *const *names, size_t count)
{
    GElf_Shdr symbols, strings;
    /* The string table of a static PIE has only the empty string. */
    if (!elf_file_find_section(elf, ".dynsym", &symbols) ||
        !elf_file_find_section(elf, ".dynstr", &strings) || strings.sh_size <= 1)
        return true;
    bool is_64_bit = elf->header.e_ident[EI_CLASS] == ELFCLASS64;
    size_t symbol_size = is_64_bit ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
    size_t section_offset =
        is_64_bit ? offsetof(Elf64_Sym, st_shndx) : offsetof(Elf32_Sym, st_shndx);
    CLEANUP(image_deinit) struct image image;
    image_init(&image, elf);
    struct byte_reader table =
        image_read_uncached(&image, symbols.sh_addr, MIN(symbols.sh_size, MAX_SCANNED_BYTES));
    size_t found_count = 0;
    while (found_count < count && reader_get_remaining(&table) >= symbol_size) {
        uint64_t name_offset = reader_read_uint(&table, 4);
        reader_read_bytes(&table, section_offset - 4);
        bool is_undefined = reader_read_uint(&table, 2) == SHN_UNDEF;
        reader_read_bytes(&table, symbol_size - section_offset - 2);
        if (is_undefined)
            found_count += is_among(
                image_read_uncached(&image, strings.sh_addr + name_offset, MAX_IMPORT_NAME_BYTES),
                names, count);
    }
    return found_count == count;
}

struct vaddr_range find_function_range(struct fde_index *index, uint64_t elf_vaddr)
{
    struct fde fde;
    return fde_find(index, elf_vaddr, &fde) ? (struct vaddr_range){fde.start, fde.end}
                                            : (struct vaddr_range){};
}
