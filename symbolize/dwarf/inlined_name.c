#include "symbolize/dwarf/inlined_name.h"

#include "symbolize/dwarf/unit_reader.h"

constexpr unsigned MAX_NESTING = 64;
/* GCC stores a string in its DIE, and not in .debug_str, if it is no longer than an offset. */
constexpr size_t MAX_EMBEDDED_NAME_BYTES = 8;

static bool is_inlined_function(struct unit_reader *reader, Dwarf_Die die, const char *name)
{
    if (!die_get_number(die, DW_AT_inline).form)
        return false;
    const char *own_name = die_get_string(die, DW_AT_name);
    struct die_reference reference;
    if (own_name || !die_get_reference(reader, die, DW_AT_specification, &reference))
        return own_name && strcmp(own_name, name) == 0;
    AUTO_DIE Dwarf_Die declaration = die_follow_reference(&reader, reference);
    const char *declared_name = declaration ? die_get_string(declaration, DW_AT_name) : nullptr;
    return declared_name && strcmp(declared_name, name) == 0;
}

static bool search_children(struct unit_reader *reader, Dwarf_Die parent, const char *name,
                            unsigned nesting)
{
    for (Dwarf_Die die = die_get_first_child(parent); die;
         die = die_advance_to_sibling(reader, die)) {
        unsigned tag = die_get_tag(die);
        if (tag == DW_TAG_subprogram ? is_inlined_function(reader, die, name)
                                     : tag == DW_TAG_namespace && nesting < MAX_NESTING &&
                                           search_children(reader, die, name, nesting + 1)) {
            die_release(&die);
            return true;
        }
    }
    return false;
}

/* Avoids reading the units of a large program for a name that it does not have. */
static bool may_have_name(struct dwarf_file *file, const char *name)
{
    struct section *strings = &file->sections[SECTION_STR];
    size_t size = strlen(name) + 1;
    return size <= MAX_EMBEDDED_NAME_BYTES || (section_load(strings) && strings->size &&
                                               memmem(strings->bytes, strings->size, name, size));
}

bool dwarf_has_inlined_function(const struct elf_file *elf, const char *name)
{
    CLEANUP(dwarf_file_deinit) struct dwarf_file file;
    dwarf_file_init(&file, elf, DWARF_UNSPLIT);
    if (!may_have_name(&file, name) || !dwarf_file_load(&file))
        return false;
    struct reader_set readers = {};
    bool is_found = false;
    for (size_t i = 0; !is_found && i < file.units.count; i++) {
        struct unit_reader *reader = reader_set_get_reader(&readers, &file, &file.units.items[i]);
        is_found = reader && search_children(reader, reader->root, name, 0);
        reader_set_clear(&readers);
    }
    return is_found;
}
