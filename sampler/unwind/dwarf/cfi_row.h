/* Interprets the call frame instructions of one FDE, with libunwind or libdwarf. */
#ifndef CSAMP_SAMPLER_UNWIND_DWARF_CFI_ROW_H
#define CSAMP_SAMPLER_UNWIND_DWARF_CFI_ROW_H

#include "common/elf/fde.h"
#include "sampler/unwind/core/rule.h"

/* One row of DWARF's table. */
struct cfi_row {
    uint64_t start, end;
    struct register_rule cfa;
    struct register_rule column[UNWIND_REGISTER_COUNT + 1];
};

/* Each function fills `row` with the row that covers `elf_vaddr`, and is thread-safe. */

/* Returns false if `fde` is malformed or is not for the host's CPU, or if the row needs more than
 * registers that are saved at offsets from the CFA. */
[[nodiscard]] bool cfi_read_libunwind_row(const struct fde *fde, enum cpu_kind cpu,
                                          uint64_t elf_vaddr, struct cfi_row *row);
/* Returns false if libdwarf rejects `fde`. */
[[nodiscard]] bool cfi_read_libdwarf_row(const struct fde *fde, uint64_t elf_vaddr,
                                         struct cfi_row *row);

#endif
