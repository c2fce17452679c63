/* Finds the physical function that contains an address, without using DWARF. */
#ifndef CSAMP_SYMBOLIZE_ELF_FUNCTIONS_H
#define CSAMP_SYMBOLIZE_ELF_FUNCTIONS_H

#include "common/elf/fde.h"
#include "symbolize/core/function_code.h"
#include "symbolize/core/symbol_table.h"
#include "symbolize/locate/module_files.h"
#include "symbolize/pe/pe_functions.h"

struct elf_functions {
    const struct module_files *files;
    const struct elf_file *image; /* the binary, or the debug file if the binary is missing */
    range_map code;
    struct elf_file mini_debug_info;
    struct symbol_table symbols;
    struct pe_functions pe; /* replaces `symbols` if `image` is a PE file */
    bool has_all_symbols;   /* `symbols` includes non-exported functions */
    /* Loaded on demand: */
    struct symbol_table stubs;
    bool stubs_read;
    struct image loaded;
    struct fde_index fdes;
};

struct elf_function {
    uint64_t start;
    const char *symbol; /* nullptr if unnamed */
    enum { NAME_MANGLED, NAME_PLT_STUB, NAME_VERBATIM } name_kind;
    const struct symbol *entry; /* in elf_functions.symbols; set for NAME_MANGLED with a symbol */
};

void elf_functions_init(struct elf_functions *functions, const struct module_files *files);

/* Returns the function that contains `address`. Returns the preceding function only if
 * `starts_bucket` is true and `address` is between functions. */
struct elf_function elf_find_function(struct elf_functions *functions, uint64_t address,
                                      bool starts_bucket);

/* Returns the contiguous part of a function that contains `address`. It is empty if `address` is
 * not in an executable section. */
struct code_extent elf_find_function_extent(struct elf_functions *functions, uint64_t address);

#endif
