#include "symbolize/dwarf/unit_reader.h"

#include "symbolize/dwarf/die_ranges.h"
#include "symbolize/dwarf/source_path.h"
#include "symbolize/dwarf/supplement_forms.h"

#define AUTO_ATTRIBUTE CLEANUP(attribute_release)

static void reader_destroy(struct unit_reader *reader)
{
    if (!reader)
        return;
    die_release(&reader->root);
    libdwarf_object_close(&reader->view);
    libdwarf_object_close(&reader->supplement_view);
    array_for_each(name, &reader->file_names)
        free(*name);
    array_deinit(&reader->file_names);
    free(reader);
}

static bool open_root(struct unit_reader *reader)
{
    struct reader_set *set = reader->set;
    if (!dwarf_view_open(&reader->view, reader->file, reader->header, &set->is_corrupt))
        return false;
    Dwarf_Debug debug = reader->view.debug;
    /* libdwarf resolves strings in the supplementary file, but not references. */
    if (set->supplement && reader->file != set->supplement &&
        dwarf_view_open(&reader->supplement_view, set->supplement, nullptr, &set->is_corrupt))
        dwarf_set_tied_dbg(debug, reader->supplement_view.debug, nullptr);
    Dwarf_Unsigned next_offset;
    return dwarf_next_cu_header_d(debug, true, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr,
                                  nullptr, nullptr, &next_offset, nullptr, nullptr) == DW_DLV_OK &&
           dwarf_siblingof_b(debug, nullptr, true, &reader->root, nullptr) == DW_DLV_OK;
}

struct unit_reader *reader_set_get_reader(struct reader_set *set, const struct dwarf_file *file,
                                          const struct unit_header *header)
{
    struct open_reader row = {{file, header}, nullptr};
    uint32_t id = table_find(&set->open, &row);
    if (id != NOT_FOUND) {
        set->is_corrupt |= !set->open.items[id].reader;
        return set->open.items[id].reader;
    }
    struct unit_reader *reader = allocate(1, sizeof *reader);
    *reader = (struct unit_reader){.set = set, .file = file, .header = header, .skeleton = reader};
    if (open_root(reader)) {
        read_range_bases(reader);
        row.reader = reader;
    } else {
        reader_destroy(reader);
        set->is_corrupt = true;
    }
    table_intern(&set->open, &row);
    return row.reader;
}

void reader_set_clear(struct reader_set *set)
{
    array_for_each(row, &set->open)
        reader_destroy(row->reader);
    table_deinit(&set->open);
}

static void read_file_names(struct unit_reader *reader)
{
    char **names;
    Dwarf_Signed count;
    pthread_mutex_lock(&libdwarf_global_lock);
    int status = dwarf_srcfiles(reader->root, &names, &count, nullptr);
    pthread_mutex_unlock(&libdwarf_global_lock);
    if (status != DW_DLV_OK)
        return;
    /* File numbers start at 0 in a version 5 line table, which a version 4 unit may have. */
    uint8_t offset_size;
    struct byte_reader lines = dwarf_file_get_reader(
        reader->file, SECTION_LINE, die_get_number(reader->root, DW_AT_stmt_list).value);
    struct byte_reader table = dwarf_file_read_table(reader->file, &lines, &offset_size);
    if (dwarf_file_read_uint(reader->file, &table, 2) < 5)
        array_push(&reader->file_names, nullptr);
    const char *directory = die_get_string(reader->root, DW_AT_comp_dir);
    for (Dwarf_Signed i = 0; i < count; i++) {
        array_push(&reader->file_names, reader->set->for_profile
                                            ? normalize_source_path(names[i], directory)
                                            : string_copy(names[i]));
        dwarf_dealloc(reader->view.debug, names[i], DW_DLA_STRING);
    }
    dwarf_dealloc(reader->view.debug, names, DW_DLA_LIST);
}

const char *unit_get_file_name(struct unit_reader *reader, uint64_t number)
{
    reader = reader->skeleton;
    if (!reader->file_names_read)
        read_file_names(reader);
    reader->file_names_read = true;
    return number < reader->file_names.count ? reader->file_names.items[number] : nullptr;
}

Dwarf_Die die_follow_reference(struct unit_reader **reader, struct die_reference reference)
{
    struct unit_reader *found = *reader;
    if (reference.file != found->file ||
        reference.offset - found->header->offset >= found->header->size) {
        const struct unit_header *header = dwarf_file_find_unit(reference.file, reference.offset);
        found->set->is_corrupt |= !header;
        found = header ? reader_set_get_reader(found->set, reference.file, header) : nullptr;
    }
    Dwarf_Die die;
    if (!found || dwarf_offdie_b(found->view.debug, reference.offset - found->header->offset, true,
                                 &die, nullptr) != DW_DLV_OK)
        return nullptr;
    *reader = found;
    return die;
}

Dwarf_Die die_get_first_child(Dwarf_Die die)
{
    Dwarf_Die child;
    return dwarf_child(die, &child, nullptr) == DW_DLV_OK ? child : nullptr;
}

Dwarf_Die die_advance_to_sibling(const struct unit_reader *reader, Dwarf_Die die)
{
    Dwarf_Die sibling;
    bool found = dwarf_siblingof_b(reader->view.debug, die, true, &sibling, nullptr) == DW_DLV_OK;
    dwarf_dealloc_die(die);
    return found ? sibling : nullptr;
}

void die_release(Dwarf_Die *die)
{
    if (*die)
        dwarf_dealloc_die(*die);
    *die = nullptr;
}

unsigned die_get_tag(Dwarf_Die die)
{
    Dwarf_Half tag = 0;
    dwarf_tag(die, &tag, nullptr);
    return tag;
}

struct die_reference die_get_position(const struct unit_reader *reader, Dwarf_Die die)
{
    Dwarf_Off offset = 0;
    dwarf_dieoffset(die, &offset, nullptr);
    return (struct die_reference){reader->file, reader->header->offset + offset};
}

static void attribute_release(Dwarf_Attribute *attribute)
{
    if (*attribute)
        dwarf_dealloc_attribute(*attribute);
}

static Dwarf_Attribute find_attribute(Dwarf_Die die, unsigned name, Dwarf_Half *form)
{
    Dwarf_Attribute attribute;
    *form = 0;
    if (dwarf_attr(die, name, &attribute, nullptr) != DW_DLV_OK)
        return nullptr;
    dwarf_whatform(attribute, form, nullptr);
    return attribute;
}

const char *die_get_string(Dwarf_Die die, unsigned name)
{
    Dwarf_Half form;
    AUTO_ATTRIBUTE Dwarf_Attribute attribute = find_attribute(die, name, &form);
    char *text;
    return attribute && dwarf_formstring(attribute, &text, nullptr) == DW_DLV_OK ? text : nullptr;
}

bool die_get_reference(const struct unit_reader *reader, Dwarf_Die die, unsigned name,
                       struct die_reference *target)
{
    Dwarf_Half form;
    AUTO_ATTRIBUTE Dwarf_Attribute attribute = find_attribute(die, name, &form);
    if (!attribute || form == DW_FORM_ref_sig8)
        return false;
    bool is_rewritten = reader->set->supplement && is_rewritten_reference_form(form);
    Dwarf_Off offset;
    if ((is_rewritten ? dwarf_formudata : dwarf_global_formref)(attribute, &offset, nullptr) !=
        DW_DLV_OK)
        return false;
    if (is_rewritten || form == DW_FORM_GNU_ref_alt)
        *target = (struct die_reference){reader->set->supplement, offset};
    else if (form == DW_FORM_ref_addr)
        *target = (struct die_reference){reader->file, offset};
    else
        *target = (struct die_reference){reader->file, reader->header->offset + offset};
    return target->file;
}

struct die_number die_get_number(Dwarf_Die die, unsigned name)
{
    Dwarf_Half form;
    AUTO_ATTRIBUTE Dwarf_Attribute attribute = find_attribute(die, name, &form);
    Dwarf_Unsigned value = 0;
    Dwarf_Signed signed_value = 0;
    int status;
    if (!attribute)
        return (struct die_number){};
    if (form == DW_FORM_addr)
        status = dwarf_formaddr(attribute, &value, nullptr);
    else if (is_address_index(form))
        status = dwarf_get_debug_addr_index(attribute, &value, nullptr);
    else if (form == DW_FORM_sec_offset)
        status = dwarf_global_formref(attribute, &value, nullptr);
    else if (form == DW_FORM_sdata || form == DW_FORM_implicit_const)
        status = dwarf_formsdata(attribute, &signed_value, nullptr);
    else
        status = dwarf_formudata(attribute, &value, nullptr);
    return (struct die_number){value + signed_value, status == DW_DLV_OK ? form : 0};
}
