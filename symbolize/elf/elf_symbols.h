#ifndef CSAMP_SYMBOLIZE_ELF_ELF_SYMBOLS_H
#define CSAMP_SYMBOLIZE_ELF_ELF_SYMBOLS_H

#include "common/elf/elf_file.h"
#include "symbolize/core/symbol_table.h"

/* Appends the code symbols of `table_type`, SHT_SYMTAB or SHT_DYNSYM, to `table`. Returns false if
 * there are none. */
bool elf_add_symbols(const struct elf_file *file, uint32_t table_type, struct symbol_table *table);

/* Adds the executable sections to `code`, with their section index as value, or the executable
 * segments if there are no such sections. */
void elf_add_code_ranges(const struct elf_file *file, range_map *code);

#endif
