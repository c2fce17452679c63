#include "symbolize/mapfile/linker_map.h"

#include "common/base/text.h"
#include "common/os/os.h"
#include "common/profile/classic.h"
#include "symbolize/core/demangle_languages.h"
#include "symbolize/core/folded_names.h"
#include "symbolize/core/map_lines.h"
#include "symbolize/core/msvc_name.h"
#include "symbolize/core/symbol_table.h"
#include "symbolize/mapfile/nm_listing.h"
#include "symbolize/mapfile/pasted_text.h"

#include <ctype.h>

constexpr size_t MAX_FIELDS = 6;

/* The first fields of a line. Each `text` points into the line and extends to its end. */
struct fields {
    const char *text[MAX_FIELDS];
    size_t length[MAX_FIELDS];
    size_t count;
};

struct map_reader {
    struct string_pool names;
    struct symbol_table table;
    ARRAY(struct symbol) data_symbols; /* non-code symbols, which only bound the preceding code */
    bool in_data;                      /* the current section contains no code */
    char *pending_section;             /* GNU ld puts a long section name on a line of its own */
    struct nm_listing listing;
};

static struct fields split_fields(const char *line)
{
    struct fields fields = {};
    for (size_t i = 0; i < MAX_FIELDS; i++) {
        line += strspn(line, " ");
        fields.text[i] = line;
        fields.length[i] = strcspn(line, " ");
        fields.count += *line != '\0';
        line += fields.length[i];
    }
    return fields;
}

static bool has_hex_prefix(const char *text)
{
    return text[0] == '0' && tolower((unsigned char)text[1]) == 'x';
}

static bool parse_hex_field(const struct fields *fields, size_t i, uint64_t *value)
{
    char *end;
    *value = strtoull(fields->text[i], &end, 16);
    return isxdigit((unsigned char)*fields->text[i]) && end == fields->text[i] + fields->length[i];
}

static bool is_decimal_field(const struct fields *fields, size_t i)
{
    return fields->length[i] && strspn(fields->text[i], "0123456789") == fields->length[i];
}

static void add_symbol(struct map_reader *reader, uint64_t address, uint64_t size, const char *name,
                       enum symbol_rank rank, bool is_code)
{
    const char *interned = string_pool_get(&reader->names, string_pool_add(&reader->names, name));
    struct symbol symbol = {.start = address, .size = size, .name = interned, .rank = rank};
    if (is_code)
        array_push(&reader->table.symbols, symbol);
    else
        array_push(&reader->data_symbols, symbol);
}

static bool is_code_section(const char *name)
{
    static const char *const data[] = {
        ".data",       ".bss",        ".rodata",  ".rdata",  ".tdata",    ".tbss",
        ".got",        ".debug",      ".eh_",     ".note",   ".dyn",      ".rel",
        ".gnu.h",      ".gnu.v",      ".comment", ".interp", ".idata",    ".stab",
        ".init_array", ".fini_array", ".symtab",  ".strtab", ".shstrtab", ".gcc_except",
        ".tm_clone",   "COMMON"};
    for (size_t i = 0; i < COUNT_OF(data); i++)
        if (text_starts_with(name, data[i]))
            return false;
    return true;
}

/* With -ffunction-sections, GNU ld's map identifies a static function only by its section name. */
static const char *get_section_function_name(const char *section)
{
    static const char *const prefixes[] = {".text.startup", ".text.unlikely", ".text.hot",
                                           ".text.exit", ".text"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (strncmp(section, prefixes[i], strlen(prefixes[i])) != 0)
            continue;
        const char *rest = section + strlen(prefixes[i]);
        if (!*rest || *rest == '.')
            return rest + (*rest == '.');
    }
    return "";
}

/* Code at the start of an object file's section does not belong to the preceding symbol. */
static void add_section(struct map_reader *reader, const char *name, uint64_t address,
                        uint64_t size)
{
    reader->in_data = !is_code_section(name);
    if (address && size)
        add_symbol(reader, address, 0, get_section_function_name(name), RANK_SECTION,
                   !reader->in_data);
}

/* Rejects linker script assignments, and annotations such as "(size before relaxing)". */
static bool is_symbol_name(const char *text)
{
    return *text && !strchr("[.$", *text) && !strstr(text, " = ") &&
           !text_starts_with(text, "(size ") && !text_starts_with(text, "ASSERT ") &&
           !has_hex_prefix(text);
}

/* lld: ADDRESS [LOAD_ADDRESS] SIZE ALIGNMENT NAME. mold: 0xADDRESS DECIMAL_SIZE ALIGNMENT NAME. */
static bool read_lld_line(struct map_reader *reader, const struct fields *fields)
{
    uint64_t address, size, unused;
    size_t name_index = fields->count > 4 && is_decimal_field(fields, 3) ? 4 : 3;
    if (fields->count <= name_index || !parse_hex_field(fields, 0, &address) ||
        !parse_hex_field(fields, 1, &unused) || !parse_hex_field(fields, name_index - 2, &size) ||
        !is_decimal_field(fields, name_index - 1))
        return false;
    const char *text = fields->text[name_index], *input = strstr(text, ":(");
    if (input && !strstr(text, "::(")) {
        AUTO_FREE char *section = string_format("%.*s", (int)strcspn(input + 2, ")"), input + 2);
        add_section(reader, section, address, size);
    } else if (*text == '.' && !strchr(text, '=')) {
        add_section(reader, text, address, size);
    } else if (is_symbol_name(text)) {
        add_symbol(reader, address, 0, text, RANK_GLOBAL, !reader->in_data);
    }
    return true;
}

/* SEGMENT:OFFSET NAME ADDRESS [f] [i] OBJECT */
static bool read_msvc_line(struct map_reader *reader, const struct fields *fields)
{
    char *end;
    uint64_t segment = strtoull(fields->text[0], &end, 16), address;
    if (*fields->text[0] != '0' || end != fields->text[0] + 4 || *end != ':')
        return false;
    if (!segment || fields->length[2] < 8 || !parse_hex_field(fields, 2, &address))
        return true;
    AUTO_FREE char *name = string_format("%.*s", (int)fields->length[1], fields->text[1]);
    if (fields->length[2] == 8)
        undecorate_c_name(name);
    bool marked_function =
        fields->length[3] == 1 && tolower((unsigned char)*fields->text[3]) == 'f';
    if (is_symbol_name(name))
        add_symbol(reader, address, 0, name, RANK_GLOBAL, marked_function || segment == 1);
    return true;
}

/* Returns true for a section's name, an assembler's .L label, or an Arm mapping symbol. */
static bool is_nm_label(const char *name)
{
    static const char *const prefixes[] = {".text", ".init", ".fini", ".plt", ".L"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (text_starts_with(name, prefixes[i]))
            return true;
    return *name == '$' && strcspn(name, ".") == 2;
}

static bool read_nm_line(struct map_reader *reader, const char *line)
{
    struct nm_symbol symbol;
    if (!nm_listing_read_line(&reader->listing, line, &symbol))
        return false;
    AUTO_FREE char *name = string_format("%.*s", (int)symbol.name.length, symbol.name.text);
    enum symbol_rank rank = symbol.type == 'T'   ? RANK_GLOBAL
                            : symbol.type == 'W' ? RANK_WEAK
                                                 : RANK_LOCAL;
    /* The values of these types are not addresses. */
    if (!is_nm_label(name) && !strchr("AaNnUu-", symbol.type))
        add_symbol(reader, symbol.address, symbol.size, name, rank, nm_is_code_type(symbol.type));
    return true;
}

/* SECTION 0xADDRESS 0xSIZE [OBJECT], with an optional line break after SECTION; or 0xADDRESS
 * NAME. */
static bool read_gnu_line(struct map_reader *reader, const struct fields *fields)
{
    AUTO_FREE char *section = reader->pending_section;
    reader->pending_section = nullptr;
    size_t first = 0;
    uint64_t address, size;
    if (*fields->text[0] == '.' || text_starts_with(fields->text[0], "COMMON")) {
        free(section);
        section = string_format("%.*s", (int)fields->length[first++], fields->text[0]);
        if (fields->count == 1)
            reader->pending_section = string_copy(section);
    }
    if (!has_hex_prefix(fields->text[first]) || !parse_hex_field(fields, first, &address))
        return false;
    if (has_hex_prefix(fields->text[first + 1]) && parse_hex_field(fields, first + 1, &size))
        add_section(reader, section ? section : "", address, size);
    else if (!first && is_symbol_name(fields->text[1]))
        add_symbol(reader, address, 0, fields->text[1], RANK_GLOBAL, !reader->in_data);
    return true;
}

static void read_line(void *context, const char *raw_line)
{
    struct map_reader *reader = context;
    AUTO_FREE char *line = decode_pasted_line(raw_line);
    struct fields fields = split_fields(line);
    if (!read_msvc_line(reader, &fields) && !read_nm_line(reader, line) &&
        !read_lld_line(reader, &fields) && !read_gnu_line(reader, &fields))
        nm_listing_skip_line(&reader->listing, line);
}

/* Truncates addresses to 28 bits. Distant data would then overlap the code, so only the first data
 * symbol after the code is kept, as its end. Returns false if no symbol has a name. */
static bool finish_table(struct map_reader *reader)
{
    uint64_t last_code = 0, code_end = UINT64_MAX;
    bool any_name = false;
    array_for_each(symbol, &reader->table.symbols) {
        last_code = MAX(last_code, symbol->start);
        any_name |= *symbol->name != '\0';
    }
    array_for_each(other, &reader->data_symbols)
        if (other->start > last_code)
            code_end = MIN(code_end, other->start);
    if ((code_end ^ last_code) <= CLASSIC_ADDRESS_MASK)
        add_symbol(reader, code_end, 0, "", RANK_SECTION, true);
    array_for_each(symbol, &reader->table.symbols)
        symbol->start &= CLASSIC_ADDRESS_MASK;
    symbol_table_build_index(&reader->table);
    return any_name;
}

static void map_reader_deinit(struct map_reader *reader)
{
    string_pool_deinit(&reader->names);
    symbol_table_deinit(&reader->table);
    array_deinit(&reader->data_symbols);
    free(reader->pending_section);
    nm_listing_deinit(&reader->listing);
}

static char *format_map_name(const char *symbol_name)
{
    AUTO_FREE char *name = format_function_name(symbol_name);
    char *demangled = demangle_other_language(name);
    return demangled ? demangled : string_copy(name);
}

bool linker_map_resolve_buckets(const struct module_query *query, const address_array *buckets,
                                struct symbol_results *results, struct error *error)
{
    const char *path = query->options->map_path;
    AUTO_FCLOSE FILE *file = open_regular_file(path, error);
    if (!file)
        return false;
    CLEANUP(map_reader_deinit) struct map_reader reader = {.table.may_be_folded = true};
    visit_map_lines(file, UINT64_MAX, read_line, &reader);
    if (!nm_listing_validate(&reader.listing, path, buckets, error))
        return false;
    if (!finish_table(&reader))
        return fail(error,
                    "%s lists no functions with addresses; --map requires a linker map or the "
                    "output of nm, "
                    "or use -e for a binary",
                    path);
    results->summary.quality = NAMES_SYMBOLS;
    array_for_each(bucket, buckets) {
        const struct symbol *symbol = symbol_table_find_preceding(&reader.table, *bucket);
        bool straddles = is_bucket_straddling(&reader.table, *bucket, query->bucket_bytes);
        if (symbol && symbol->size && *bucket - symbol->start >= symbol->size && !straddles)
            symbol = nullptr;
        AUTO_FREE char *name =
            symbol ? format_folded_names(&reader.table, symbol, format_map_name) : string_copy("");
        array_push(&results->rows,
                   (struct symbol_result){.start = symbol ? symbol->function_start : *bucket,
                                          .name = string_pool_add(&results->strings, name)});
        results->summary.straddling_buckets += straddles;
    }
    return true;
}
