/* Reads the Go runtime's function table, which stripping preserves. */
#ifndef CSAMP_SYMBOLIZE_ELF_GO_FUNCTIONS_H
#define CSAMP_SYMBOLIZE_ELF_GO_FUNCTIONS_H

#include "common/elf/elf_file.h"
#include "symbolize/core/symbol_table.h"

/* Appends each Go function to `symbols`. Returns false if the table is missing or corrupt. */
bool elf_add_go_functions(const struct elf_file *file, const range_map *code,
                          struct symbol_table *symbols);

#endif
