/* Resolves PE modules with DbgHelp, and falls back to their COFF symbols, exports and unwind
 * tables. */
#include "symbolize/core/symbol_resolver.h"

#include "common/base/text.h"
#include "common/profile/classic.h"
#include "symbolize/locate/opened_files.h"
#include "symbolize/pe/dbghelp_module.h"
#include "symbolize/pe/pe_functions.h"

struct symbol_resolver {
    const struct module_query *query;
    const address_array *addresses;
    char *path; /* nullptr until the file is found */
    bool matched_executable, tried_dbghelp;
    struct pe_file file;
    struct pe_functions functions;
    struct dbghelp_module *dbghelp;
};

struct symbol_resolver *symbol_resolver_create(const struct module_query *query)
{
    struct symbol_resolver *resolver = allocate(1, sizeof *resolver);
    resolver->query = query;
    return resolver;
}

void symbol_resolver_destroy(struct symbol_resolver *resolver)
{
    pe_functions_deinit(&resolver->functions);
    pe_file_unmap(&resolver->file);
    free(resolver->path);
    free(resolver);
}

void symbol_resolver_submit_addresses(struct symbol_resolver *resolver,
                                      const address_array *addresses)
{
    resolver->addresses = addresses;
}

static bool try_open_file(struct symbol_resolver *resolver, const char *path, struct error *error)
{
    const struct module_query *query = resolver->query;
    pe_file_unmap(&resolver->file);
    if (!pe_file_map(&resolver->file, path, error))
        return false;
    if (!is_build_check_skipped(query) && strcmp(resolver->file.build_id, query->build_id) != 0)
        return fail(error, "%s has changed since it was sampled; pass the sampled build with -e",
                    path);
    resolver->path = string_copy(path);
    return true;
}

static bool find_file(struct symbol_resolver *resolver, struct error *error)
{
    const struct module_query *query = resolver->query;
    const char *executable = query->options->executable;
    if (query->module.kind != MODULE_PE && !is_build_check_skipped(query))
        return fail(
            error, "%s is not a Windows module; run csamp-symbolize on the system that recorded it",
            query->path);
    resolver->matched_executable = executable && try_open_file(resolver, executable, error);
    if (resolver->matched_executable || is_build_check_skipped(query))
        return resolver->matched_executable;
    array_for_each(directory, &query->options->debug_dirs) {
        AUTO_FREE char *path = string_format("%s\\%s", *directory, path_get_basename(query->path));
        if (try_open_file(resolver, path, error))
            return true;
    }
    if (!path_is_local(query->path))
        return fail(error, "%s is a network path; pass its directory as --debug-dir", query->path);
    return try_open_file(resolver, query->path, error);
}

/* A classic profile does not store the high address bits. */
static uint64_t convert_to_rva(const struct symbol_resolver *resolver, uint64_t address)
{
    uint64_t rva = address - resolver->file.headers.image_base;
    return resolver->query->module.kind == MODULE_CLASSIC ? rva & CLASSIC_ADDRESS_MASK : rva;
}

static void resolve_address(struct symbol_resolver *resolver, uint64_t rva,
                            struct symbol_results *results)
{
    const struct module_query *query = resolver->query;
    uint64_t base = resolver->file.headers.image_base;
    struct pe_function function = pe_functions_find(&resolver->functions, rva);
    struct symbol_result row = {.start = base + function.start_rva};
    AUTO_FREE char *name = format_function_name(function.symbol ? function.symbol->name : "");
    /* A PDB has the internal name of an exported function and the size of a leaf function. */
    bool prefer_pdb_name =
        resolver->dbghelp && resolver->file.has_pdb && !resolver->functions.has_all_symbols;
    string_id own_name = string_pool_add(&results->strings, name);
    row.name = prefer_pdb_name ? 0 : own_name;
    size_t first = results->rows.count;
    if (resolver->dbghelp)
        dbghelp_resolve_address(resolver->dbghelp, base + rva, row, results);
    else
        array_push(&results->rows, row);
    struct symbol_result *physical = &results->rows.items[first];
    uint32_t quality = array_get_last(&results->rows).line   ? NAMES_LINES
                       : physical->name && resolver->dbghelp ? NAMES_SYMBOLS
                                                             : NAMES_EXPORTS_ONLY;
    results->summary.quality = MAX(results->summary.quality, quality);
    physical->name = physical->name ? physical->name : own_name;
    if (query->module.kind == MODULE_CLASSIC)
        physical->start &= CLASSIC_ADDRESS_MASK;
    results->summary.straddling_buckets +=
        is_bucket_straddling(&resolver->functions.symbols, rva, query->bucket_bytes);
}

static void resolve_addresses(struct symbol_resolver *resolver, struct symbol_results *results)
{
    if (!resolver->tried_dbghelp) {
        resolver->tried_dbghelp = true;
        resolver->dbghelp =
            dbghelp_open_module(resolver->path, &resolver->file, resolver->query->options);
    }
    results->rows.count = 0;
    results->summary = (struct result_summary){
        .quality = resolver->functions.has_all_symbols ? NAMES_SYMBOLS : NAMES_EXPORTS_ONLY,
        .address_bytes = 8,
        .matched_executable = resolver->matched_executable};
    array_for_each(address, resolver->addresses)
        resolve_address(resolver, convert_to_rva(resolver, *address), results);
}

static void *crash_jump_buffer[5];

static LONG WINAPI handle_dbghelp_crash(EXCEPTION_POINTERS *)
{
    /* The C library's longjmp would unwind through the frames that crashed. */
    __builtin_longjmp(crash_jump_buffer, 1);
}

/* Returns false if DbgHelp crashed on a corrupt file. */
static bool try_resolve_addresses(struct symbol_resolver *resolver, struct symbol_results *results)
{
    if (__builtin_setjmp(crash_jump_buffer))
        return false;
    resolve_addresses(resolver, results);
    return true;
}

bool symbol_resolver_collect_results(struct symbol_resolver *resolver,
                                     struct symbol_results *results, struct error *error)
{
    /* Windows has no JIT map, so all generated code is reported as one function. */
    if (resolver->query->module.kind == MODULE_JIT)
        return true;
    if (!resolver->path) {
        if (!find_file(resolver, error))
            return false;
        pe_functions_init(&resolver->functions, &resolver->file, &resolver->file);
    }
    LPTOP_LEVEL_EXCEPTION_FILTER previous_filter =
        SetUnhandledExceptionFilter(handle_dbghelp_crash);
    bool resolved = try_resolve_addresses(resolver, results);
    SetUnhandledExceptionFilter(previous_filter);
    if (resolved)
        return true;
    log_message("cannot read the debug information of %s, so it has no source lines; rebuild it",
                resolver->path);
    resolver->dbghelp = nullptr;
    resolve_addresses(resolver, results);
    return true;
}

/* The identity is that of an ELF file, and this resolver opens PE files by path. */
void opened_file_read_identity(struct opened_file *)
{
}
