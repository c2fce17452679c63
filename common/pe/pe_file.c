#include "common/pe/pe_file.h"

#include "common/base/text.h"

#include <inttypes.h>

constexpr uint16_t DOS_SIGNATURE = 0x5a4d; /* "MZ" */
constexpr uint32_t PE_SIGNATURE = 0x4550;  /* "PE\0\0" */
constexpr size_t SIGNATURE_POINTER_OFFSET = 0x3c;
constexpr uint16_t MACHINE_X64 = 0x8664;
constexpr uint16_t OPTIONAL_HEADER_64_MAGIC = 0x20b;
constexpr uint16_t FILE_IS_DLL = 0x2000;
constexpr uint32_t DEBUG_TYPE_CODEVIEW = 2;
constexpr size_t MAX_DEBUG_ENTRIES = 32;
constexpr size_t GUID_AND_AGE_BYTES = 20;

/* The signature, the file header and the optional header, as stored. */
struct stored_headers {
    uint32_t signature;
    uint16_t machine, section_count;
    uint32_t timestamp, symbol_table_offset, symbol_count;
    uint16_t optional_header_size, flags;
    uint16_t magic, linker_version;
    uint32_t code_size, data_sizes[2], entry_rva, code_rva;
    uint64_t image_base;
    uint32_t alignments[2], versions[4], image_size, header_size, checksum;
    uint16_t subsystem, dll_flags;
    uint64_t stack_and_heap_sizes[4];
    uint32_t loader_flags, directory_count;
    struct pe_range directories[PE_DIRECTORY_COUNT];
};

struct debug_entry {
    uint32_t flags, timestamp, version, type, size, rva, file_offset;
};

static_assert(sizeof(struct stored_headers) == 264 && sizeof(struct pe_section) == 40);

bool pe_parse_headers(struct byte_reader *bytes, struct pe_headers *headers)
{
    struct byte_reader cursor = *bytes;
    if (reader_read_uint(&cursor, 2) != DOS_SIGNATURE)
        return false;
    reader_read_bytes(&cursor, SIGNATURE_POINTER_OFFSET - 2);
    uint32_t start = (uint32_t)reader_read_uint(&cursor, 4);
    reader_read_bytes(bytes, start);
    cursor = *bytes;
    struct stored_headers stored;
    if (!pe_read_struct(&cursor, &stored, sizeof stored) || stored.signature != PE_SIGNATURE ||
        stored.machine != MACHINE_X64 || stored.magic != OPTIONAL_HEADER_64_MAGIC)
        return false;
    uint32_t size = offsetof(struct stored_headers, magic) + stored.optional_header_size;
    reader_read_bytes(bytes, size);
    *headers = (struct pe_headers){
        .image_base = stored.image_base,
        .timestamp = stored.timestamp,
        .image_size = stored.image_size,
        .checksum = stored.checksum,
        .symbol_table_offset = stored.symbol_table_offset,
        .symbol_count = stored.symbol_count,
        .section_count = stored.section_count,
        .image_base_end_offset = start + offsetof(struct stored_headers, alignments),
        .section_table_end_offset = start + size + stored.section_count * sizeof(struct pe_section),
        .is_library = stored.flags & FILE_IS_DLL,
        .code = {stored.code_rva, stored.code_size}};
    memcpy(headers->directories, stored.directories,
           MIN(stored.directory_count, (uint32_t)PE_DIRECTORY_COUNT) * sizeof(struct pe_range));
    return true;
}

bool pe_is_same_build(const struct pe_headers *one, const struct pe_headers *other)
{
    return one->timestamp == other->timestamp && one->image_size == other->image_size &&
           one->checksum == other->checksum;
}

/* Returns the section whose stored bytes include `rva`, or nullptr. */
static const struct pe_section *find_stored_section(const struct pe_file *file, uint64_t rva)
{
    array_for_each(section, &file->sections)
        if (rva - section->rva < section->file_size)
            return section;
    return nullptr;
}

static void read_build_id(struct pe_file *file, pe_read_fn *read_bytes, void *context)
{
    const struct pe_headers *headers = &file->headers;
    snprintf(file->build_id, sizeof file->build_id, "%08" PRIx32 "%08" PRIx32 "%08" PRIx32,
             headers->timestamp, headers->image_size, headers->checksum);
    struct pe_range directory = headers->directories[PE_DIRECTORY_DEBUG];
    const struct pe_section *section = find_stored_section(file, directory.rva);
    if (!section)
        return;
    struct debug_entry entries[MAX_DEBUG_ENTRIES];
    size_t size = read_bytes(context, entries, MIN(directory.size, sizeof entries),
                             (uint64_t)section->file_offset + (directory.rva - section->rva));
    for (size_t i = 0; i < size / sizeof *entries; i++) {
        uint8_t record[4 + GUID_AND_AGE_BYTES + 1] = {}; /* ends with the start of the PDB's path */
        if (entries[i].type != DEBUG_TYPE_CODEVIEW ||
            read_bytes(context, record, sizeof record, entries[i].file_offset) <
                sizeof record - 1 ||
            memcmp(record, "RSDS", 4) != 0)
            continue;
        format_hex(file->build_id, record + 4, GUID_AND_AGE_BYTES);
        file->has_pdb = record[sizeof record - 1] != '\0';
    }
}

bool pe_file_parse(struct pe_file *file, pe_read_fn *read_bytes, void *context)
{
    uint8_t page[PE_HEADER_BYTES];
    struct byte_reader cursor = reader_from_bytes(page, read_bytes(context, page, sizeof page, 0));
    if (!pe_parse_headers(&cursor, &file->headers))
        return false;
    for (struct pe_section section; file->sections.count < file->headers.section_count &&
                                    pe_read_struct(&cursor, &section, sizeof section);)
        array_push(&file->sections, section);
    read_build_id(file, read_bytes, context);
    return true;
}

static struct byte_reader limit_reader(struct byte_reader cursor, uint64_t size)
{
    return reader_from_bytes(cursor.next, MIN(reader_get_remaining(&cursor), size));
}

static size_t copy_mapped_bytes(void *file, void *buffer, size_t size, uint64_t file_offset)
{
    struct byte_reader cursor = pe_file_read_at_offset(file, file_offset);
    size = MIN(size, reader_get_remaining(&cursor));
    memcpy(buffer, cursor.next, size);
    return size;
}

bool pe_file_init(struct pe_file *file, const void *bytes, uint64_t size)
{
    *file = (struct pe_file){.bytes = bytes, .size = size};
    return pe_file_parse(file, copy_mapped_bytes, file);
}

void pe_file_deinit(struct pe_file *file)
{
    array_deinit(&file->sections);
    *file = (struct pe_file){};
}

struct byte_reader pe_file_read_at_offset(const struct pe_file *file, uint64_t file_offset)
{
    struct byte_reader cursor = reader_from_bytes(file->bytes, file->size);
    reader_read_bytes(&cursor, file_offset);
    return cursor;
}

struct byte_reader pe_file_read_at_rva(const struct pe_file *file, uint64_t rva)
{
    const struct pe_section *section = find_stored_section(file, rva);
    if (!section)
        return reader_from_bytes(nullptr, 0);
    uint64_t section_offset = rva - section->rva;
    return limit_reader(pe_file_read_at_offset(file, section->file_offset + section_offset),
                        section->file_size - section_offset);
}

struct byte_reader pe_file_read_directory(const struct pe_file *file, enum pe_directory directory)
{
    struct pe_range range = file->headers.directories[directory];
    return limit_reader(pe_file_read_at_rva(file, range.rva), range.size);
}

const char *pe_file_read_string(const struct pe_file *file, uint64_t offset)
{
    const struct pe_headers *headers = &file->headers;
    struct byte_reader strings = pe_file_read_at_offset(
        file, headers->symbol_table_offset + (uint64_t)headers->symbol_count * PE_SYMBOL_BYTES);
    reader_read_bytes(&strings, offset);
    return headers->symbol_table_offset ? reader_read_string(&strings) : "";
}

struct byte_reader pe_file_read_section(const struct pe_file *file, const char *name)
{
    array_for_each(section, &file->sections) {
        char short_name[PE_SHORT_NAME_BYTES + 1] = "";
        memcpy(short_name, section->name, PE_SHORT_NAME_BYTES);
        /* A longer name is stored as a slash and its decimal offset in the string table. */
        const char *full_name =
            *short_name == '/' ? pe_file_read_string(file, strtoul(short_name + 1, nullptr, 10))
                               : short_name;
        if (strcmp(full_name, name) == 0)
            return limit_reader(pe_file_read_at_offset(file, section->file_offset),
                                MIN(section->file_size, section->memory_size));
    }
    return reader_from_bytes(nullptr, 0);
}
