/* Converts an FDE's call frame instructions into the frame rule for one address. */
#ifndef CSAMP_SAMPLER_UNWIND_DWARF_CFI_H
#define CSAMP_SAMPLER_UNWIND_DWARF_CFI_H

#include "common/elf/fde.h"
#include "sampler/unwind/core/rule.h"

/* Fills the zero-initialized `rule` for `elf_vaddr`. Returns false if `fde` is malformed. */
[[nodiscard]] bool cfi_build_rule(const struct fde *fde, enum cpu_kind cpu, uint64_t elf_vaddr,
                                  struct frame_rule *rule);

#endif
