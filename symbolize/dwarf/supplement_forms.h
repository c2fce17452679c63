/* libdwarf 20210528 cannot read DW_FORM_ref_sup4 or DW_FORM_ref_sup8, which `dwz --dwarf-5` writes.
 * They are rewritten to the constant forms of the same size, which no other reference uses. */
#ifndef CSAMP_SYMBOLIZE_DWARF_SUPPLEMENT_FORMS_H
#define CSAMP_SYMBOLIZE_DWARF_SUPPLEMENT_FORMS_H

#include "symbolize/dwarf/dwarf_file.h"

/* Replaces the loaded .debug_abbrev with a rewritten copy, which is never freed. */
void rewrite_supplement_forms(struct dwarf_file *file);

static inline bool is_rewritten_reference_form(unsigned form)
{
    return form == DW_FORM_data4 || form == DW_FORM_data8;
}

#endif
