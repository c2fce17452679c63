#include "symbolize/dwarf/supplement_forms.h"

void rewrite_supplement_forms(struct dwarf_file *file)
{
    struct section *section = &file->sections[SECTION_ABBREV];
    if (!section->bytes)
        return;
    uint8_t *copy = memcpy(allocate(section->size, 1), section->bytes, section->size);
    section_unload(section);
    *section = (struct section){.bytes = copy, .size = section->size};
    for (struct byte_reader table = reader_from_bytes(copy, section->size);
         reader_get_remaining(&table);) {
        if (!reader_read_uleb128(&table))
            continue;
        reader_read_uleb128(&table);  /* tag */
        reader_read_bytes(&table, 1); /* has_children */
        for (uint64_t name = 1, form = 1; name || form;) {
            name = reader_read_uleb128(&table);
            uint8_t *form_byte = copy + (table.next - copy);
            form = reader_read_uleb128(&table);
            if (form == DW_FORM_implicit_const)
                reader_read_uleb128(&table);
            else if (form == DW_FORM_ref_sup4 || form == DW_FORM_ref_sup8)
                *form_byte = form == DW_FORM_ref_sup4 ? DW_FORM_data4 : DW_FORM_data8;
        }
    }
}
