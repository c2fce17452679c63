#include "symbolize/pe/dbghelp_module.h"

#include "common/base/text.h"
#include "symbolize/core/symbol_table.h"

#include <dbghelp.h>

constexpr unsigned MAX_NAME_UNITS = 4096;

typedef DWORD WINAPI count_inline_frames_fn(HANDLE, DWORD64);
typedef BOOL WINAPI query_inline_trace_fn(HANDLE, DWORD64, DWORD, DWORD64, DWORD64, DWORD *,
                                          DWORD *);
typedef BOOL WINAPI get_inline_symbol_fn(HANDLE, DWORD64, ULONG, DWORD64 *, SYMBOL_INFOW *);
typedef BOOL WINAPI get_inline_line_fn(HANDLE, DWORD64, ULONG, DWORD64, DWORD *,
                                       IMAGEHLP_LINEW64 *);

/* Its address is the process handle that identifies the module to DbgHelp. */
struct dbghelp_module {
    count_inline_frames_fn *count_frames;
    query_inline_trace_fn *query_trace;
    get_inline_symbol_fn *get_symbol;
    get_inline_line_fn *get_line;
    SYMBOL_INFOW *symbol;
};

static wchar_t *build_search_path(const char *path, const struct symbolize_options *options)
{
    AUTO_FREE char *joined = string_format("%.*s.", (int)(path_get_basename(path) - path), path);
    const wchar_t *variable = _wgetenv(L"_NT_SYMBOL_PATH");
    AUTO_FREE char *environment_path = convert_to_utf8(variable ? variable : L"");
    for (size_t i = 0; i <= options->debug_dirs.count; i++) {
        const char *next =
            i < options->debug_dirs.count ? options->debug_dirs.items[i] : environment_path;
        AUTO_FREE char *prefix = joined;
        joined = string_format("%s%s%s", prefix, *next ? ";" : "", next);
    }
    return convert_to_utf16(joined);
}

/* Wine's DbgHelp trusts the section table and the COFF symbol table, and crashes if either extends
 * beyond the file. */
static bool has_valid_extents(const struct pe_file *file)
{
    const struct pe_headers *header = &file->headers;
    bool is_valid =
        file->sections.count == header->section_count &&
        header->symbol_table_offset + (uint64_t)header->symbol_count * PE_SYMBOL_BYTES <=
            file->size;
    array_for_each(section, &file->sections)
        is_valid &= (uint64_t)section->file_offset + section->file_size <= file->size;
    return is_valid;
}

struct dbghelp_module *dbghelp_open_module(const char *path, const struct pe_file *file,
                                           const struct symbolize_options *options)
{
    if (!has_valid_extents(file))
        return nullptr;
    struct dbghelp_module *dbghelp = allocate(1, sizeof *dbghelp);
    *dbghelp = (struct dbghelp_module){
        SYSTEM_FUNCTION(count_inline_frames_fn, L"dbghelp", "SymAddrIncludeInlineTrace"),
        SYSTEM_FUNCTION(query_inline_trace_fn, L"dbghelp", "SymQueryInlineTrace"),
        SYSTEM_FUNCTION(get_inline_symbol_fn, L"dbghelp", "SymFromInlineContextW"),
        SYSTEM_FUNCTION(get_inline_line_fn, L"dbghelp", "SymGetLineFromInlineContextW"),
        allocate(1, sizeof(SYMBOL_INFOW) + MAX_NAME_UNITS * sizeof(wchar_t))};
    dbghelp->symbol->SizeOfStruct = sizeof(SYMBOL_INFOW);
    dbghelp->symbol->MaxNameLen = MAX_NAME_UNITS;
    SymSetOptions(SYMOPT_UNDNAME | SYMOPT_LOAD_LINES | SYMOPT_EXACT_SYMBOLS | SYMOPT_NO_PROMPTS |
                  SYMOPT_FAIL_CRITICAL_ERRORS);
    AUTO_FREE wchar_t *wide_path = convert_to_utf16(path),
                      *directories = build_search_path(path, options);
    const struct pe_headers *header = &file->headers;
    IMAGEHLP_MODULEW64 module = {.SizeOfStruct = sizeof module};
    bool found = SymInitializeW(dbghelp, directories, FALSE) &&
                 SymLoadModuleExW(dbghelp, nullptr, wide_path, nullptr, header->image_base,
                                  header->image_size, nullptr, 0) &&
                 SymGetModuleInfoW64(dbghelp, header->image_base, &module) &&
                 module.SymType != SymNone && module.SymType != SymExport && !module.PdbUnmatched;
    return found ? dbghelp : nullptr;
}

static string_id add_wide_string(struct symbol_results *results, const wchar_t *text)
{
    AUTO_FREE char *narrowed = convert_to_utf8(text);
    return string_pool_add(&results->strings, narrowed);
}

/* DbgHelp returns the nearest preceding symbol, which may not contain `address`. */
static void resolve_function_name(struct dbghelp_module *dbghelp, uint64_t address,
                                  struct symbol_result *row, struct symbol_results *results)
{
    SYMBOL_INFOW *symbol = dbghelp->symbol;
    DWORD64 displacement;
    if (!SymFromAddrW(dbghelp, address, &displacement, symbol))
        return;
    bool contains_address =
        !(symbol->Flags & SYMFLAG_EXPORT) && address - symbol->Address < symbol->Size;
    if (!contains_address && symbol->Address != row->start)
        return;
    AUTO_FREE char *raw_name = convert_to_utf8(symbol->Name),
                   *name = format_function_name(raw_name);
    row->name = string_pool_add(&results->strings, name);
    /* Prefer the unwind table's start, which is common to all parts of a split function. */
    row->start = row->start == address ? symbol->Address : row->start;
}

static void set_row_line(const IMAGEHLP_LINEW64 *line, struct symbol_result *row,
                         struct symbol_results *results)
{
    row->file = add_wide_string(results, line->FileName);
    row->line = line->LineNumber;
}

void dbghelp_resolve_address(struct dbghelp_module *dbghelp, uint64_t address,
                             struct symbol_result known, struct symbol_results *results)
{
    IMAGEHLP_LINEW64 line = {.SizeOfStruct = sizeof line};
    DWORD column, innermost, frame_index;
    DWORD64 displacement;
    if (!known.name)
        resolve_function_name(dbghelp, address, &known, results);
    bool can_inline =
        dbghelp->count_frames && dbghelp->query_trace && dbghelp->get_symbol && dbghelp->get_line;
    DWORD depth = can_inline && known.name ? dbghelp->count_frames(dbghelp, address) : 0;
    if (depth > MAX_INLINE_DEPTH ||
        (depth &&
         !dbghelp->query_trace(dbghelp, address, 0, address, address, &innermost, &frame_index)))
        depth = 0;
    if (depth ? dbghelp->get_line(dbghelp, address, innermost + depth, 0, &column, &line)
              : known.name && SymGetLineFromAddrW64(dbghelp, address, &column, &line))
        set_row_line(&line, &known, results);
    array_push(&results->rows, known);
    while (depth--) {
        struct symbol_result row = {.inlined = 1};
        if (!dbghelp->get_symbol(dbghelp, address, innermost + depth, &displacement,
                                 dbghelp->symbol))
            continue;
        row.name = add_wide_string(results, dbghelp->symbol->Name);
        if (dbghelp->get_line(dbghelp, address, innermost + depth, 0, &column, &line))
            set_row_line(&line, &row, results);
        array_push(&results->rows, row);
    }
}
