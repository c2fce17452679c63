/* Finds out whether the compiler inlined a function. */
#ifndef CSAMP_SYMBOLIZE_DWARF_INLINED_NAME_H
#define CSAMP_SYMBOLIZE_DWARF_INLINED_NAME_H

#include "common/elf/elf_file.h"

/* Returns true if the DWARF of `elf` has an inlined function with the unqualified `name`. Split
 * units are not searched. */
bool dwarf_has_inlined_function(const struct elf_file *elf, const char *name);

#endif
