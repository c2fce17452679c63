#ifndef CSAMP_SYMBOLIZE_ELF_PLT_H
#define CSAMP_SYMBOLIZE_ELF_PLT_H

#include "common/base/byte_reader.h"
#include "common/elf/elf_file.h"
#include "symbolize/core/symbol_table.h"

bool elf_section_is_plt(const struct elf_file *file, size_t section_index);

/* Appends each PLT stub to `stubs`, with the name of its target function. `functions` supplies the
 * names of indirect functions' resolvers. */
void elf_add_plt_stubs(const struct elf_file *file, const struct symbol_table *functions,
                       struct symbol_table *stubs);

/* Appends each slot of the global offset table to `slots`, with the name of its target. */
void elf_add_got_slots(const struct elf_file *file, const struct symbol_table *functions,
                       struct symbol_table *slots);

/* Returns the bytes from the link-time `address` to the end of the file, or an empty reader. */
struct byte_reader elf_read_at_address(const struct elf_file *file, uint64_t address);

/* Returns the target of the direct jump at `address`, or 0 for any other instruction. */
uint64_t elf_decode_jump_target(const struct elf_file *file, uint64_t address);

#endif
