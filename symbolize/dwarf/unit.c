#include "symbolize/dwarf/unit.h"

#include "symbolize/core/demangle.h"

constexpr unsigned MAX_ORIGIN_LINKS = 16;

static const char *intern_string(struct unit *unit, const char *text)
{
    return text && *text ? string_pool_get(&unit->strings, string_pool_add(&unit->strings, text))
                         : nullptr;
}

static bool find_next_origin(const struct unit_reader *reader, Dwarf_Die die,
                             struct die_reference *target)
{
    return die_get_reference(reader, die, DW_AT_abstract_origin, target) ||
           die_get_reference(reader, die, DW_AT_specification, target);
}

/* Prefers a linkage name anywhere in the origin chain, because it includes the class and the
 * parameters. */
static void read_origin(struct unit *unit, struct unit_reader *reader,
                        struct die_reference reference, struct origin *origin)
{
    const char *plain_name = nullptr, *linkage_name = nullptr;
    for (unsigned links = 0; links < MAX_ORIGIN_LINKS; links++) {
        AUTO_DIE Dwarf_Die die = die_follow_reference(&reader, reference);
        if (!die)
            break;
        linkage_name = linkage_name ? linkage_name : die_get_string(die, DW_AT_linkage_name);
        linkage_name = linkage_name ? linkage_name : die_get_string(die, DW_AT_MIPS_linkage_name);
        plain_name = plain_name ? plain_name : die_get_string(die, DW_AT_name);
        struct die_number file = die_get_number(die, DW_AT_decl_file);
        if (reader->set->for_profile && file.form && !origin->declared_in)
            origin->declared_in = intern_string(unit, unit_get_file_name(reader, file.value));
        if (!find_next_origin(reader, die, &reference))
            break;
    }
    AUTO_FREE char *demangled = linkage_name ? demangle_symbol(linkage_name) : nullptr;
    origin->name = intern_string(unit, demangled ? demangled : plain_name);
    origin->is_linkage_name = linkage_name;
}

static struct scope_description describe_scope(struct unit *unit, struct unit_reader *reader,
                                               struct scope *scope)
{
    if (scope->description)
        return unit->descriptions.items[scope->description - 1];
    struct scope_description description = {};
    struct die_reference reference = {reader->file, scope->die_offset};
    AUTO_DIE Dwarf_Die die =
        scope->caller == NOT_FOUND ? nullptr : die_follow_reference(&reader, reference);
    if (die) {
        struct die_number file = die_get_number(die, DW_AT_call_file);
        description.call_file =
            file.form ? intern_string(unit, unit_get_file_name(reader, file.value)) : nullptr;
        description.call_line = (uint32_t)die_get_number(die, DW_AT_call_line).value;
        struct die_reference target;
        reference = find_next_origin(reader, die, &target) ? target : reference;
    }
    struct origin origin = {.offset = reference.offset,
                            .in_supplement = reference.file != reader->file};
    if (table_find(&unit->origins, &origin) == NOT_FOUND)
        read_origin(unit, reader, reference, &origin);
    description.origin = table_intern(&unit->origins, &origin);
    array_push(&unit->descriptions, description);
    scope->description = (uint32_t)unit->descriptions.count;
    return description;
}

void unit_resolve_chain(struct unit *unit, struct unit_reader *reader, struct dwarf_chain *chain)
{
    if (!unit->lines_read)
        line_table_read(&unit->lines, reader->skeleton);
    unit->lines_read = true;
    struct dwarf_frame frame = {};
    const struct line_row *row = line_table_find(&unit->lines, chain->address);
    if (row)
        frame =
            (struct dwarf_frame){.file = intern_string(unit, unit_get_file_name(reader, row->file)),
                                 .line = row->line,
                                 .discriminator = row->discriminator};
    uint32_t innermost = scope_tree_find(
        &unit->tree, reader, chain->address,
        chain->outside_functions || chain->in_thunk ? SEARCHED_NAMESPACES : SEARCHED_TYPES);
    struct scope *scopes = unit->tree.scopes.items;
    size_t depth = 0;
    for (uint32_t id = innermost; id != NOT_FOUND; id = scopes[id].caller)
        depth++;
    chain->count = MAX(depth, 1);
    chain->frames = allocate(chain->count, sizeof *chain->frames);
    chain->frames[0] = frame;
    for (uint32_t id = innermost; id != NOT_FOUND; id = scopes[id].caller) {
        struct scope_description call = describe_scope(unit, reader, &scopes[id]);
        const struct origin *origin = &unit->origins.items[call.origin];
        frame.name = origin->name;
        frame.declared_in = origin->declared_in;
        frame.is_linkage_name = origin->is_linkage_name;
        chain->frames[--depth] = frame;
        chain->function_start = scopes[id].start;
        frame = (struct dwarf_frame){.file = call.call_file, .line = call.call_line};
    }
}
