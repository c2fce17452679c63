/* The ELF headers and build ID, which both the sampler and the symbolizer use. A PE file, which
 * Wine runs, is presented in the same terms: it has a loadable segment for its headers and for each
 * of its sections, and no ELF sections. */
#ifndef CSAMP_COMMON_ELF_ELF_FILE_H
#define CSAMP_COMMON_ELF_ELF_FILE_H

#include "common/base/array.h"
#include "common/pe/pe_file.h"

#include <gelf.h>
#include <sys/stat.h>

constexpr size_t MAX_BUILD_ID_BYTES = 64;

struct elf_file {
    int fd;
    Elf *elf;
    struct pe_file *pe; /* nullptr for an ELF file; it has `bytes` only with ELF_C_READ_MMAP */
    GElf_Ehdr header;
    ARRAY(GElf_Phdr) segments;
    char build_id[2 * MAX_BUILD_ID_BYTES + 1]; /* lower-case hexadecimal, or empty */
    uint64_t file_size, mtime_ns;
    /* Set by elf_file_close_descriptor, after which `fd` is -1. */
    char *reopen_path;
    uint64_t device, inode;
};

/* Takes ownership of `fd`, even on failure. `access` is ELF_C_READ_MMAP, or ELF_C_READ if
 * truncation of the file must not raise SIGBUS. `name` appears in the error message. */
[[nodiscard]] bool elf_file_init(struct elf_file *file, int fd, Elf_Cmd access, const char *name,
                                 struct error *error);

/* Safe on a zeroed file, and after a failed init. */
void elf_file_deinit(struct elf_file *file);

/* Closes `fd` if the file can be opened again by its path, and returns whether it did. `elf` can
 * then read no more data. */
bool elf_file_close_descriptor(struct elf_file *file);

/* Returns a descriptor of the file, to be passed to elf_file_release_descriptor. Returns -1 if the
 * descriptor was closed and the file has since been removed or modified. */
[[nodiscard]] int elf_file_acquire_descriptor(const struct elf_file *file);
void elf_file_release_descriptor(const struct elf_file *file, int fd);

/* These work as pread and fstat do, even if the descriptor was closed. */
[[nodiscard]] bool elf_file_read(const struct elf_file *file, void *bytes, size_t size,
                                 uint64_t file_offset);
[[nodiscard]] bool elf_file_get_status(const struct elf_file *file, struct stat *status);

/* Returns the first segment of type `type`, or nullptr. */
const GElf_Phdr *elf_file_find_segment(const struct elf_file *file, uint32_t type);

/* Returns the first section called `name` and fills `header`, or returns nullptr. */
Elf_Scn *elf_file_find_section(const struct elf_file *file, const char *name, GElf_Shdr *header);

#endif
