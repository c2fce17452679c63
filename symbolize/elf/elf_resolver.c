#include "symbolize/elf/elf_resolver.h"

#include "common/base/text.h"
#include "common/profile/classic.h"
#include "symbolize/core/demangle.h"
#include "symbolize/core/demangle_languages.h"
#include "symbolize/core/folded_names.h"
#include "symbolize/core/msvc_name.h"
#include "symbolize/dwarf/dwarf_resolver.h"
#include "symbolize/elf/functions.h"
#include "symbolize/elf/plt.h"

struct elf_resolver {
    struct module_files files;
    struct elf_functions functions;
    struct dwarf_resolver *dwarf; /* nullptr if there is none */
};

static void read_functions(void *context)
{
    struct elf_resolver *resolver = context;
    elf_functions_init(&resolver->functions, &resolver->files);
}

struct elf_resolver *elf_resolver_open(const struct module_query *query, bool with_dwarf,
                                       struct error *error)
{
    struct elf_resolver *resolver = allocate(1, sizeof *resolver);
    if (!module_files_find(&resolver->files, query, error))
        return nullptr;
    if (with_dwarf && module_files_get_dwarf(&resolver->files))
        resolver->dwarf = dwarf_resolver_open(&resolver->files, &resolver->functions.code,
                                              read_functions, resolver);
    else
        read_functions(resolver);
    return resolver;
}

uint64_t elf_resolver_get_dwarf_size(const struct elf_resolver *resolver)
{
    return resolver->dwarf ? dwarf_resolver_get_size(resolver->dwarf) : 0;
}

/* Restores the high address bits, which a classic profile does not store. */
static uint64_t get_link_address(const struct elf_resolver *resolver, uint64_t address)
{
    const range_map *code = &resolver->functions.code;
    if (resolver->files.query->module.kind != MODULE_CLASSIC || !code->count)
        return address;
    uint64_t first = code->items[0].start, extended = (first & ~CLASSIC_ADDRESS_MASK) | address;
    uint64_t wrapped = extended + CLASSIC_ADDRESS_MASK + 1;
    return extended < first && wrapped < array_get_last(code).end ? wrapped : extended;
}

/* Returns nullptr if `name` needs no further demangling. */
static char *demangle_for_query(const struct module_query *query, const char *name)
{
    return query->as_addr2line ? nullptr : demangle_in_worker(name);
}

static char *format_profile_name(const char *symbol_name)
{
    if (*symbol_name == '?')
        return undecorate_msvc_name(symbol_name);
    AUTO_FREE char *name = format_function_name(symbol_name);
    char *demangled = demangle_in_worker(name);
    return demangled ? demangled : string_copy(name);
}

static char *format_dwarf_name(const struct module_query *query, const char *name)
{
    char *demangled = demangle_for_query(query, name);
    return demangled ? demangled : string_copy(name);
}

/* Profiles prefer the symbol, which is the name that callers use; addr2line prefers the DWARF
 * name. */
static char *format_physical_name(const struct elf_resolver *resolver,
                                  const struct elf_function *function,
                                  const struct dwarf_frame *frame)
{
    const struct module_query *query = resolver->files.query;
    if (!function->symbol)
        return format_dwarf_name(query, frame->name ? frame->name : "");
    if (function->name_kind == NAME_VERBATIM && !(query->as_addr2line && frame->name))
        return string_copy(function->symbol);
    if (function->name_kind == NAME_PLT_STUB) {
        AUTO_FREE char *target = format_function_name(function->symbol);
        AUTO_FREE char *demangled = demangle_for_query(query, target);
        return string_format("%s@plt", demangled ? demangled : target);
    }
    if (!query->as_addr2line)
        return format_folded_names(&resolver->functions.symbols, function->entry,
                                   format_profile_name);
    bool prefer_symbol = !frame->is_linkage_name && strncmp(function->symbol, "_Z", 2) == 0;
    return frame->name && !prefer_symbol ? string_copy(frame->name)
                                         : demangle_symbol(function->symbol);
}

static string_id add_string(struct symbol_results *results, const char *text)
{
    return text ? string_pool_add(&results->strings, text) : 0;
}

/* The frames of the previous address, whose rows are the last ones in the results. */
struct previous_address {
    const char *symbol;
    const struct symbol *entry;
    const struct dwarf_frame *frames;
    size_t frame_count;
};

/* Compares the pointers, which is sufficient since each unit interns its strings. */
static bool have_same_strings(const struct dwarf_frame *first, const struct dwarf_frame *second)
{
    return first->name == second->name && first->declared_in == second->declared_in &&
           first->file == second->file && first->is_linkage_name == second->is_linkage_name;
}

static struct symbol_result intern_frame_strings(const struct elf_resolver *resolver,
                                                 const struct elf_function *function,
                                                 const struct dwarf_frame *frame, bool is_inlined,
                                                 struct symbol_results *results)
{
    AUTO_FREE char *name =
        is_inlined ? format_dwarf_name(resolver->files.query, frame->name ? frame->name : "??")
                   : format_physical_name(resolver, function, frame);
    return (struct symbol_result){.name = add_string(results, name),
                                  .declared_in = add_string(results, frame->declared_in),
                                  .file = add_string(results, frame->file),
                                  .inlined = is_inlined};
}

/* Reuses the strings of `previous`, since adjacent addresses mostly share them, and updates it. */
static void resolve_address(struct elf_resolver *resolver, uint64_t address,
                            const struct dwarf_chain *chain, struct previous_address *previous,
                            struct symbol_results *results)
{
    const struct module_query *query = resolver->files.query;
    struct elf_function function =
        elf_find_function(&resolver->functions, address, query->bucket_bytes);
    const struct dwarf_frame *frames = chain->count ? chain->frames : &(struct dwarf_frame){};
    uint64_t start = !function.symbol && frames->name ? chain->function_start : function.start;
    if (query->module.kind == MODULE_CLASSIC)
        start &= CLASSIC_ADDRESS_MASK;
    bool is_same_function =
        function.symbol == previous->symbol && function.entry == previous->entry;
    for (size_t i = 0; i < MAX(chain->count, 1); i++) {
        struct symbol_result row =
            is_same_function && i < previous->frame_count &&
                    have_same_strings(&frames[i], &previous->frames[i])
                ? results->rows.items[results->rows.count - previous->frame_count]
                : intern_frame_strings(resolver, &function, &frames[i], i > 0, results);
        row.start = i ? 0 : start;
        row.line = frames[i].line;
        row.discriminator = frames[i].discriminator;
        array_push(&results->rows, row);
    }
    *previous =
        (struct previous_address){function.symbol, function.entry, chain->frames, chain->count};
    results->summary.straddling_buckets +=
        is_bucket_straddling(&resolver->functions.symbols, address, query->bucket_bytes);
}

/* The declaration file is part of a function's identity, so copy it to the function's addresses
 * that DWARF does not cover. */
static void propagate_declaration_files(struct symbol_results *results)
{
    struct declaration {
        uint64_t start;
        string_id file;
    };
    TABLE_KEYED_BEFORE(struct declaration, file) first = {};
    array_for_each(row, &results->rows)
        if (!row->inlined && row->declared_in)
            table_intern(&first, &(struct declaration){row->start, row->declared_in});
    array_for_each(row, &results->rows)
        if (!row->inlined)
            row->declared_in = table_intern_row(&first, &(struct declaration){row->start, 0})->file;
    table_deinit(&first);
}

void elf_resolver_resolve_addresses(struct elf_resolver *resolver, const address_array *addresses,
                                    struct symbol_results *results)
{
    const struct elf_functions *functions = &resolver->functions;
    results->summary = (struct result_summary){
        .quality = resolver->dwarf              ? NAMES_LINES
                   : functions->has_all_symbols ? NAMES_SYMBOLS
                                                : NAMES_EXPORTS_ONLY,
        .address_bytes = functions->image->header.e_ident[EI_CLASS] == ELFCLASS32 ? 4 : 8,
        .matched_executable = resolver->files.matched_executable};
    AUTO_FREE struct dwarf_chain *chains = allocate(addresses->count, sizeof *chains);
    for (size_t i = 0; i < addresses->count; i++) {
        chains[i].address = get_link_address(resolver, addresses->items[i]);
        const struct symbol *symbol =
            symbol_table_find_containing(&functions->symbols, chains[i].address);
        chains[i].outside_functions =
            functions->has_all_symbols && !symbol && !functions->image->pe;
        chains[i].in_thunk = symbol && text_starts_with(symbol->name, "_ZT");
    }
    if (resolver->dwarf)
        dwarf_resolver_resolve_chains(resolver->dwarf, chains, addresses->count);
    struct previous_address previous = {};
    for (size_t i = 0; i < addresses->count; i++)
        resolve_address(resolver, chains[i].address, &chains[i], &previous, results);
    for (size_t i = 0; i < addresses->count; i++)
        free(chains[i].frames);
    propagate_declaration_files(results);
}

void elf_resolver_resolve_targets(struct elf_resolver *resolver, const address_array *addresses,
                                  struct symbol_results *results)
{
    struct elf_functions *functions = &resolver->functions;
    CLEANUP(symbol_table_deinit) struct symbol_table slots = {};
    elf_add_got_slots(functions->image, &functions->symbols, &slots);
    symbol_table_build_index(&slots);
    array_for_each(address, addresses) {
        if (range_map_find(&functions->code, *address)) {
            resolve_address(resolver, *address, &(struct dwarf_chain){},
                            &(struct previous_address){}, results);
            continue;
        }
        const struct symbol *slot = symbol_table_find_containing(&slots, *address);
        AUTO_FREE char *name = slot ? format_profile_name(slot->name) : nullptr;
        array_push(&results->rows, (struct symbol_result){.name = add_string(results, name)});
    }
}

static enum instruction_set get_instruction_set(const struct elf_file *file)
{
    switch (file->header.e_machine) {
    case EM_X86_64:
        return INSTRUCTION_SET_X86_64;
    case EM_386:
        return INSTRUCTION_SET_X86_32;
    case EM_AARCH64:
        return INSTRUCTION_SET_ARM64;
    default:
        return INSTRUCTION_SET_UNSUPPORTED;
    }
}

void elf_resolver_read_code(struct elf_resolver *resolver, const address_array *addresses,
                            struct symbol_results *results)
{
    struct elf_functions *functions = &resolver->functions;
    AUTO_ARRAY code_extent_array extents = {};
    array_for_each(address, addresses)
        code_extents_add(&extents, elf_find_function_extent(functions, *address));
    results->summary.instruction_set = get_instruction_set(functions->image);
    array_for_each(extent, &extents)
        function_code_append(&results->code, *extent,
                             elf_read_at_address(functions->image, extent->start));
}
