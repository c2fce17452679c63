/* Searches the sections of a binary. Stripped interpreters are identified by their strings and
 * instructions. */
#ifndef CSAMP_SAMPLER_SCRIPT_LUA_SECTION_SCAN_H
#define CSAMP_SAMPLER_SCRIPT_LUA_SECTION_SCAN_H

#include "common/elf/fde.h"

/* A range of link-time addresses. */
struct vaddr_range {
    uint64_t start, end;
};

static inline bool range_contains(struct vaddr_range range, uint64_t elf_vaddr)
{
    return range.start <= elf_vaddr && elf_vaddr < range.end;
}

constexpr size_t SCAN_CHUNK_BYTES = 32768;
/* Consecutive chunks overlap by this size, which is the limit for a pattern. */
constexpr size_t SCAN_OVERLAP_BYTES = 64;

struct section_scan {
    const struct elf_file *elf;
    uint64_t next_vaddr, next_file_offset, remaining_bytes;
    uint64_t chunk_vaddr;
    size_t chunk_size;
    uint8_t chunk[SCAN_CHUNK_BYTES];
};

/* Returns false, and leaves `scan` empty, if there is no section called `name`. */
bool scan_init(struct section_scan *scan, const struct elf_file *elf, const char *name);

/* Returns false at the end of the section. */
[[nodiscard]] bool scan_read_chunk(struct section_scan *scan);

/* Returns the link-time address of the first `text` in section `name`, or 0. */
uint64_t scan_find_text(const struct elf_file *elf, const char *name, const char *text);

/* Returns true if `elf` imports each of the `count` symbols in `names`, or is statically linked.
 * This rejects most binaries without a scan of their data. */
bool scan_may_import(const struct elf_file *elf, const char *const *names, size_t count);

/* Returns the range of the function that contains `elf_vaddr`, or an empty range. */
struct vaddr_range find_function_range(struct fde_index *index, uint64_t elf_vaddr);

#endif
