/* An x64 Windows executable or DLL, on any host. An RVA is an address relative to the module's base
 * address. */
#ifndef CSAMP_COMMON_PE_PE_FILE_H
#define CSAMP_COMMON_PE_PE_FILE_H

#include "common/base/array.h"
#include "common/base/byte_reader.h"

/* All headers are within the first page. */
constexpr size_t PE_HEADER_BYTES = 4096;
constexpr uint64_t PE_IMAGE_ALIGNMENT = 65536; /* of a base address */
constexpr size_t PE_SYMBOL_BYTES = 18;
constexpr size_t PE_SHORT_NAME_BYTES = 8;
constexpr uint32_t PE_SECTION_EXECUTABLE = 0x20000000;

enum pe_directory {
    PE_DIRECTORY_EXPORT = 0,
    PE_DIRECTORY_EXCEPTION = 3,
    PE_DIRECTORY_DEBUG = 6,
    PE_DIRECTORY_COUNT = 16,
};

struct pe_range {
    uint32_t rva, size;
};

struct pe_headers {
    uint64_t image_base;
    uint32_t timestamp, image_size, checksum;
    uint32_t symbol_table_offset, symbol_count, section_count;
    /* File offsets. A loader may overwrite image_base in memory, but not the bytes from its end to
     * the end of the section table. */
    uint32_t image_base_end_offset, section_table_end_offset;
    bool is_library;
    struct pe_range code, directories[PE_DIRECTORY_COUNT];
};

/* An entry of the section table, as stored. */
struct pe_section {
    char name[PE_SHORT_NAME_BYTES];
    uint32_t memory_size, rva, file_size, file_offset;
    uint32_t unused[3];
    uint32_t flags;
};

struct pe_file {
    struct pe_headers headers;
    ARRAY(struct pe_section) sections;
    /* The PDB's GUID and age, which stripping preserves; otherwise the timestamp, size and
     * checksum. */
    char build_id[41];
    bool has_pdb;
    /* The contents, if the owner has mapped them. The pe_file_read_* functions need them. */
    const uint8_t *bytes;
    uint64_t size;
};

/* Parses the headers at the start of `bytes`, and advances it to the section table. Returns false
 * for any other format or machine. */
[[nodiscard]] bool pe_parse_headers(struct byte_reader *bytes, struct pe_headers *headers);

/* Returns true if both headers belong to the same build, regardless of load address. */
bool pe_is_same_build(const struct pe_headers *one, const struct pe_headers *other);

/* Copies up to `size` bytes at `file_offset` into `buffer`, and returns their number. */
typedef size_t pe_read_fn(void *context, void *buffer, size_t size, uint64_t file_offset);

/* Reads the headers, the section table and the build ID, but leaves `bytes` and `size` unchanged.
 * `file` must have no sections yet, and has none after a failure. */
[[nodiscard]] bool pe_file_parse(struct pe_file *file, pe_read_fn *read_bytes, void *context);

/* As pe_file_parse, for a file in memory. `bytes` must outlive `file`. */
[[nodiscard]] bool pe_file_init(struct pe_file *file, const void *bytes, uint64_t size);
void pe_file_deinit(struct pe_file *file);

/* Return a reader from `file_offset` to the end of the file, or from `rva` to the end of its
 * section. The reader is empty if the position is out of range. */
struct byte_reader pe_file_read_at_offset(const struct pe_file *file, uint64_t file_offset);
struct byte_reader pe_file_read_at_rva(const struct pe_file *file, uint64_t rva);

struct byte_reader pe_file_read_directory(const struct pe_file *file, enum pe_directory directory);

/* Returns the contents of the first section called `name`, or an empty reader. */
struct byte_reader pe_file_read_section(const struct pe_file *file, const char *name);

/* Returns the string at `offset` in the COFF string table, or "". */
const char *pe_file_read_string(const struct pe_file *file, uint64_t offset);

/* Copies the next `size` bytes, which may be unaligned, into `structure`. */
static inline bool pe_read_struct(struct byte_reader *cursor, void *structure, size_t size)
{
    const uint8_t *bytes = reader_read_bytes(cursor, size);
    if (bytes)
        memcpy(structure, bytes, size);
    return bytes != nullptr;
}

#endif
