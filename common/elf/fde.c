#include "common/elf/fde.h"

#include "common/base/search.h"

#include <endian.h>

constexpr size_t MAX_ENTRY_BYTES = 256U << 10;
constexpr size_t MAX_SECTION_BYTES = 64U << 20;
constexpr size_t MAX_AUGMENTATION_BYTES = 9;
constexpr uint32_t DWARF64_LENGTH_ESCAPE = UINT32_MAX;

/* Pointer encodings, from the Linux Standard Base. */
enum pointer_encoding : uint8_t {
    POINTER_WORD = 0x00,
    POINTER_VARINT = 0x01,
    POINTER_16 = 0x02,
    POINTER_32 = 0x03,
    POINTER_64 = 0x04,
    POINTER_SIGNED = 0x08,
    POINTER_FORMAT = 0x0f,
    POINTER_PC_RELATIVE = 0x10,
    POINTER_DATA_RELATIVE = 0x30,
};

/* A CIE or an FDE. */
struct entry {
    struct byte_reader body; /* the bytes after the ID field */
    uint64_t body_address, next_address, cie_address;
    bool is_cie;
};

static uint64_t read_number(const struct fde_index *index, struct byte_reader *cursor,
                            uint8_t encoding)
{
    bool is_signed = encoding & POINTER_SIGNED;
    unsigned format = encoding & POINTER_FORMAT & ~POINTER_SIGNED;
    if (format == POINTER_VARINT)
        return is_signed ? (uint64_t)reader_read_sleb128(cursor) : reader_read_uleb128(cursor);
    if (format > POINTER_64) {
        reader_fail(cursor);
        return 0;
    }
    unsigned size = format == POINTER_WORD ? index->word_bytes : 2U << (format - POINTER_16);
    return is_signed ? (uint64_t)reader_read_int(cursor, size) : reader_read_uint(cursor, size);
}

static struct byte_reader read_section_bytes(struct fde_index *index, bool in_debug_frame,
                                             uint64_t address, uint64_t size)
{
    if (!in_debug_frame)
        return image_read(index->image, address, size);
    struct byte_reader section = index->debug_frame;
    reader_read_bytes(&section, address);
    return reader_from_bytes(section.next, MIN(size, reader_get_remaining(&section)));
}

static bool read_entry(struct fde_index *index, bool in_debug_frame, uint64_t address,
                       struct entry *entry)
{
    struct byte_reader head = read_section_bytes(index, in_debug_frame, address, 12);
    uint64_t length = reader_read_uint(&head, 4), id_address = address + 4;
    unsigned id_bytes = 4;
    if (length == DWARF64_LENGTH_ESCAPE) {
        length = reader_read_uint(&head, 8);
        id_address += 8;
        id_bytes = in_debug_frame ? 8 : 4;
    }
    if (length > MAX_SECTION_BYTES)
        return false;
    entry->body =
        read_section_bytes(index, in_debug_frame, id_address, MIN(length, MAX_ENTRY_BYTES));
    bool is_complete = reader_get_remaining(&entry->body) == length;
    int64_t id = reader_read_int(&entry->body, id_bytes);
    entry->is_cie = id == (in_debug_frame ? -1 : 0);
    entry->cie_address = in_debug_frame ? (uint64_t)id : id_address - (uint64_t)id;
    entry->body_address = id_address + id_bytes;
    entry->next_address = id_address + length;
    bool found = !entry->body.failed;
    if (!is_complete)
        reader_fail(&entry->body);
    return found;
}

struct cie_layout {
    uint8_t address_encoding;
    bool has_augmentation_data;
};

static bool parse_cie(const struct fde_index *index, struct byte_reader cie, struct fde *fde,
                      struct cie_layout *layout)
{
    uint64_t version = reader_read_uint(&cie, 1);
    if (!memchr(cie.next, 0, MIN(reader_get_remaining(&cie), MAX_AUGMENTATION_BYTES)))
        return false;
    const char *augmentation = reader_read_string(&cie);
    if (version == 4)
        reader_read_bytes(&cie, 2); /* address_size and segment_selector_size */
    fde->code_alignment = reader_read_uleb128(&cie);
    fde->data_alignment = reader_read_sleb128(&cie);
    fde->return_column = version == 1 ? reader_read_uint(&cie, 1) : reader_read_uleb128(&cie);
    *layout = (struct cie_layout){POINTER_WORD, *augmentation == 'z'};
    uint64_t data_size = layout->has_augmentation_data ? reader_read_uleb128(&cie) : 0;
    const uint8_t *data_bytes = reader_read_bytes(&cie, data_size);
    struct byte_reader data = reader_from_bytes(data_bytes, data_bytes ? data_size : 0);
    for (const char *letter = augmentation + layout->has_augmentation_data; *letter; letter++) {
        if (*letter == 'R')
            layout->address_encoding = reader_read_uint(&data, 1);
        else if (*letter == 'P')
            read_number(index, &data, reader_read_uint(&data, 1));
        else if (*letter == 'L')
            reader_read_bytes(&data, 1);
        else if (*letter == 'S')
            fde->is_signal_frame = true;
        else if (*letter != 'B' &&
                 *letter != 'G') /* ARM64: pointer authentication B key, MTE-tagged stack */
            return false;
    }
    fde->common_program = cie;
    return !cie.failed && !data.failed && (version == 1 || version == 3 || version == 4);
}

static bool parse_fde(struct fde_index *index, bool in_debug_frame, struct entry entry,
                      struct fde *fde)
{
    struct entry cie;
    struct cie_layout layout;
    *fde = (struct fde){.in_debug_frame = in_debug_frame};
    if (entry.is_cie || !read_entry(index, in_debug_frame, entry.cie_address, &cie) ||
        !cie.is_cie || !parse_cie(index, cie.body, fde, &layout))
        return false;
    unsigned base = layout.address_encoding & ~POINTER_FORMAT;
    uint64_t start = read_number(index, &entry.body, layout.address_encoding);
    fde->start = truncate_to_word(start + (base ? entry.body_address : 0), index->word_bytes);
    fde->end = fde->start + read_number(index, &entry.body, layout.address_encoding);
    if (layout.has_augmentation_data)
        reader_read_bytes(&entry.body, reader_read_uleb128(&entry.body));
    fde->program = entry.body;
    /* The linker sets the start address of a discarded function's FDE to 0. */
    return !entry.body.failed && (!base || base == POINTER_PC_RELATIVE) && start != 0 &&
           fde->start < fde->end;
}

static bool read_covering_fde(struct fde_index *index, bool in_debug_frame, uint64_t address,
                              uint64_t elf_vaddr, struct fde *fde)
{
    struct entry entry;
    return read_entry(index, in_debug_frame, address, &entry) &&
           parse_fde(index, in_debug_frame, entry, fde) && fde->start <= elf_vaddr &&
           elf_vaddr < fde->end;
}

static int compare_by_function_start(const void *left, const void *right)
{
    const struct fde_position *a = left, *b = right;
    return COMPARE(a->function_start, b->function_start);
}

static void list_fdes(struct fde_index *index, bool in_debug_frame, uint64_t first_address,
                      uint64_t size, fde_positions *positions)
{
    struct entry entry;
    struct fde fde;
    size = MIN(size, MAX_SECTION_BYTES);
    read_section_bytes(index, in_debug_frame, first_address,
                       size); /* prefetch, to avoid one read per page */
    for (uint64_t address = first_address;
         address - first_address < size && read_entry(index, in_debug_frame, address, &entry);
         address = entry.next_address)
        if (parse_fde(index, in_debug_frame, entry, &fde))
            array_push(positions, (struct fde_position){fde.start, address});
    array_sort(positions, compare_by_function_start);
}

static struct byte_reader get_section_contents(Elf_Scn *section)
{
    Elf_Data *data = elf_getdata(section, nullptr);
    return data && data->d_buf ? reader_from_bytes(data->d_buf, data->d_size)
                               : reader_from_bytes(nullptr, 0);
}

static bool decompress_elf_section(Elf_Scn *section)
{
    GElf_Chdr compression;
    return gelf_getchdr(section, &compression) && compression.ch_size <= MAX_SECTION_BYTES &&
           elf_compress(section, 0, 0) >= 0;
}

/* The format is "ZLIB" and a big-endian size, as written by Go before 1.19. */
static bool decompress_gnu_section(Elf_Scn *section)
{
    struct byte_reader header = get_section_contents(section);
    reader_read_bytes(&header, 4);
    return __builtin_bswap64(reader_read_uint(&header, 8)) <= MAX_SECTION_BYTES &&
           elf_compress_gnu(section, 0, 0) >= 0;
}

static struct byte_reader read_debug_frame(const struct elf_file *file)
{
    GElf_Shdr header;
    Elf_Scn *standard = elf_file_find_section(file, ".debug_frame", &header);
    Elf_Scn *section = standard ? standard : elf_file_find_section(file, ".zdebug_frame", &header);
    bool readable =
        section && header.sh_size <= MAX_SECTION_BYTES &&
        (!standard ? decompress_gnu_section(section)
                   : !(header.sh_flags & SHF_COMPRESSED) || decompress_elf_section(section));
    return get_section_contents(readable ? section : nullptr);
}

static void read_sections(struct fde_index *index)
{
    index->sections_read = true;
    /* A libelf handle is not thread-safe, so the index opens its own. */
    struct elf_file file = *index->image->file;
    int fd = elf_file_acquire_descriptor(&file);
    file.elf = index->elf = elf_begin(fd, ELF_C_READ, nullptr);
    GElf_Shdr header;
    if (!index->table_count && elf_file_find_section(&file, ".eh_frame", &header))
        list_fdes(index, false, header.sh_addr, header.sh_size, &index->eh_positions);
    index->debug_frame = read_debug_frame(&file);
    list_fdes(index, true, 0, reader_get_remaining(&index->debug_frame), &index->debug_positions);
    elf_file_release_descriptor(&file, fd);
}

/* Returns element `row` of `positions`, or of the .eh_frame_hdr table if `positions` is nullptr. */
static struct fde_position get_position(struct fde_index *index, const fde_positions *positions,
                                        uint64_t row)
{
    if (positions)
        return positions->items[row];
    uint32_t offsets[2] = {};
    struct byte_reader pair =
        image_read(index->image, index->table_vaddr + row * sizeof offsets, sizeof offsets);
    if (reader_get_remaining(&pair) == sizeof offsets)
        memcpy(offsets, pair.next, sizeof offsets);
    return (struct fde_position){index->header_vaddr + (uint64_t)(int32_t)le32toh(offsets[0]),
                                 index->header_vaddr + (uint64_t)(int32_t)le32toh(offsets[1])};
}

static bool search_positions(struct fde_index *index, const fde_positions *positions,
                             uint64_t elf_vaddr, struct fde *fde)
{
    size_t count = positions ? positions->count : index->table_count;
    size_t next = find_partition_point(
        row, count, get_position(index, positions, row).function_start <= elf_vaddr);
    return next &&
           read_covering_fde(index, positions == &index->debug_positions,
                             get_position(index, positions, next - 1).address, elf_vaddr, fde);
}

bool fde_find(struct fde_index *index, uint64_t elf_vaddr, struct fde *fde)
{
    if (search_positions(index, nullptr, elf_vaddr, fde))
        return true;
    if (!index->sections_read)
        read_sections(index);
    return search_positions(index, &index->eh_positions, elf_vaddr, fde) ||
           search_positions(index, &index->debug_positions, elf_vaddr, fde);
}

void fde_index_init(struct fde_index *index, struct image *image)
{
    unsigned word_bytes = image->file->header.e_ident[EI_CLASS] == ELFCLASS32 ? 4 : 8;
    *index = (struct fde_index){.image = image, .word_bytes = word_bytes};
    const GElf_Phdr *segment = elf_file_find_segment(image->file, PT_GNU_EH_FRAME);
    if (!segment)
        return;
    struct byte_reader header = image_read(image, segment->p_vaddr, 32);
    const uint8_t *start = header.next;
    uint8_t version = reader_read_uint(&header, 1), section_encoding = reader_read_uint(&header, 1);
    uint8_t count_encoding = reader_read_uint(&header, 1),
            table_encoding = reader_read_uint(&header, 1);
    read_number(index, &header, section_encoding);
    uint64_t count = read_number(index, &header, count_encoding);
    if (header.failed || version != 1 || count > segment->p_filesz / 8 ||
        table_encoding != (POINTER_DATA_RELATIVE | POINTER_SIGNED | POINTER_32))
        return;
    index->header_vaddr = segment->p_vaddr;
    index->table_vaddr = segment->p_vaddr + (uint64_t)(header.next - start);
    index->table_count = count;
}

void fde_index_deinit(struct fde_index *index)
{
    elf_end(index->elf);
    array_deinit(&index->eh_positions);
    array_deinit(&index->debug_positions);
}
