/* A synthetic section that contains one FDE, so that neither libunwind nor libdwarf reads the
 * target's file or parses a whole section. */
#ifndef CSAMP_SAMPLER_UNWIND_DWARF_CFI_SECTION_H
#define CSAMP_SAMPLER_UNWIND_DWARF_CFI_SECTION_H

#include "common/base/array.h"
#include "common/elf/fde.h"

enum cfi_format { CFI_EH_FRAME, CFI_DEBUG_FRAME };

/* One CIE at offset 0 and one FDE, with no augmentation and 8-byte addresses. */
struct cfi_section {
    const struct fde *fde;
    byte_array bytes; /* the count is a multiple of 8 */
    size_t fde_offset, common_program_offset, program_offset;
};

/* `fde` must outlive `section`. */
void cfi_section_init(struct cfi_section *section, const struct fde *fde, enum cfi_format format);
void cfi_section_deinit(struct cfi_section *section);

#endif
