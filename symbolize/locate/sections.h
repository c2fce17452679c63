/* Reads ELF and PE sections, compressed or not. */
#ifndef CSAMP_SYMBOLIZE_LOCATE_SECTIONS_H
#define CSAMP_SYMBOLIZE_LOCATE_SECTIONS_H

#include "common/base/byte_reader.h"
#include "common/elf/elf_file.h"

enum compression { COMPRESSION_NONE, COMPRESSION_ZLIB, COMPRESSION_ZSTD, COMPRESSION_INVALID };

struct section {
    struct byte_reader stored; /* in the file's mapping */
    enum compression compression;
    uint64_t address, size;
    const uint8_t *bytes; /* nullptr until it is loaded */
};

/* Finds section `name`, or its legacy .zdebug_ equivalent. A missing section has size 0. */
struct section section_find(const struct elf_file *file, const char *name);

/* Decompresses `section` if necessary. Different sections may be loaded concurrently. Returns false
 * if it is corrupt. */
bool section_load(struct section *section);
void section_unload(struct section *section);

/* Both accept a zeroed `file`. The bytes are not decompressed. */
bool elf_has_section(const struct elf_file *file, const char *name);
struct byte_reader elf_get_section_bytes(const struct elf_file *file, const char *name);

/* Opens the MiniDebugInfo symbol file in .gnu_debugdata as `inner`. */
[[nodiscard]] bool elf_open_mini_debug_info(const struct elf_file *file, struct elf_file *inner);

/* Returns the descriptor of an anonymous file that contains a copy of `bytes`, or -1. */
int create_memory_file(const void *bytes, size_t size);

#endif
