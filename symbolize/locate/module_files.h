/* Finds the files of one module. Accepts only files of the build that was sampled. */
#ifndef CSAMP_SYMBOLIZE_LOCATE_MODULE_FILES_H
#define CSAMP_SYMBOLIZE_LOCATE_MODULE_FILES_H

#include "common/elf/elf_file.h"
#include "symbolize/core/symbol_resolver.h"

#define VDSO_PATH "[vdso]"

/* A file that was not found is zeroed. */
struct module_files {
    const struct module_query *query;
    char *path; /* the binary's current or recorded path, with links resolved */
    struct elf_file binary, debug;
    char *debug_path;
    bool matched_executable;
};

/* Finds the binary, and a debug file if the binary has no DWARF. Fails if there is neither. */
[[nodiscard]] bool module_files_find(struct module_files *files, const struct module_query *query,
                                     struct error *error);

/* Returns the file that contains the module's DWARF, or nullptr. */
const struct elf_file *module_files_get_dwarf(const struct module_files *files);

/* Finds the dwz supplementary file. Returns false if one is required but not found. */
[[nodiscard]] bool module_files_find_supplement(const struct module_files *files,
                                                struct elf_file *supplement);

/* The functions below call `accept` on each candidate file until it returns true, which transfers
 * ownership of `file`. */
typedef bool file_acceptor(void *context, struct elf_file *file);
bool module_files_find_dwo(const struct module_files *files, const char *compile_directory,
                           const char *dwo_name, file_acceptor *accept, void *context);
bool module_files_find_dwp(const struct module_files *files, file_acceptor *accept, void *context);

#endif
