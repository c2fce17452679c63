#include "symbolize/pe/pe_functions.h"

/* A leaf function has no unwind entry and so no recorded end. This is the size of a system call
 * stub. */
constexpr size_t EXPORTED_LEAF_BYTES = 32;

enum { CLASS_EXTERNAL = 2, CLASS_STATIC = 3, CLASS_FILE = 103 };
enum { TYPE_KIND_MASK = 0x30, TYPE_FUNCTION = 0x20 };

/* As stored, apart from the padding at the end. */
struct coff_symbol {
    uint32_t name[2]; /* 8 characters; or 0 and an offset in the string table */
    uint32_t value;
    uint16_t section_number, type;
    uint8_t storage_class, auxiliary_count;
};

struct export_directory {
    uint32_t flags, timestamp, version, dll_name_rva, first_ordinal, address_count, name_count;
    uint32_t addresses_rva, names_rva, ordinals_rva;
};

static const struct pe_section *find_code_section(const struct pe_file *file, uint64_t rva)
{
    array_for_each(section, &file->sections)
        if (section->flags & PE_SECTION_EXECUTABLE && rva - section->rva < section->memory_size)
            return section;
    return nullptr;
}

static void add_symbol(struct pe_functions *functions, struct symbol symbol)
{
    if (!*symbol.name || !find_code_section(functions->file, symbol.start))
        return;
    symbol.name =
        string_pool_get(&functions->names, string_pool_add(&functions->names, symbol.name));
    array_push(&functions->symbols.symbols, symbol);
}

static void read_coff_symbols(struct pe_functions *functions, const struct pe_file *file)
{
    const struct pe_headers *headers = &file->headers;
    uint64_t size = (uint64_t)headers->symbol_count * PE_SYMBOL_BYTES;
    struct byte_reader all = pe_file_read_at_offset(file, headers->symbol_table_offset);
    const uint8_t *start = headers->symbol_table_offset ? reader_read_bytes(&all, size) : nullptr;
    struct byte_reader table = reader_from_bytes(start, start ? size : 0);
    uint32_t object_file = 0;
    for (struct coff_symbol entry; pe_read_struct(&table, &entry, PE_SYMBOL_BYTES);) {
        reader_read_bytes(&table, (uint64_t)entry.auxiliary_count * PE_SYMBOL_BYTES);
        object_file += entry.storage_class == CLASS_FILE;
        bool global = entry.storage_class == CLASS_EXTERNAL;
        if ((!global && entry.storage_class != CLASS_STATIC) || entry.section_number < 1 ||
            entry.section_number > file->sections.count)
            continue;
        char short_name[PE_SHORT_NAME_BYTES + 1] = "";
        memcpy(short_name, entry.name, PE_SHORT_NAME_BYTES);
        const char *name = entry.name[0] ? short_name : pe_file_read_string(file, entry.name[1]);
        uint64_t section_rva = file->sections.items[entry.section_number - 1].rva;
        bool is_function = (entry.type & TYPE_KIND_MASK) == TYPE_FUNCTION;
        enum symbol_rank rank = !is_function ? RANK_LABEL : global ? RANK_GLOBAL : RANK_LOCAL;
        if (*name != '.')
            add_symbol(functions, (struct symbol){.start = section_rva + entry.value,
                                                  .name = name,
                                                  .rank = rank,
                                                  .object_file = global ? 0 : object_file});
    }
}

static void read_exports(struct pe_functions *functions)
{
    const struct pe_file *file = functions->file;
    struct byte_reader cursor = pe_file_read_directory(file, PE_DIRECTORY_EXPORT);
    struct export_directory exports;
    if (!pe_read_struct(&cursor, &exports, sizeof exports))
        return;
    struct byte_reader names = pe_file_read_at_rva(file, exports.names_rva);
    struct byte_reader ordinals = pe_file_read_at_rva(file, exports.ordinals_rva);
    for (uint32_t i = 0; i < exports.name_count && !names.failed; i++) {
        struct byte_reader name = pe_file_read_at_rva(file, reader_read_uint(&names, 4));
        struct byte_reader address =
            pe_file_read_at_rva(file, exports.addresses_rva + 4 * reader_read_uint(&ordinals, 2));
        add_symbol(functions, (struct symbol){.start = reader_read_uint(&address, 4),
                                              .name = reader_read_string(&name),
                                              .rank = RANK_GLOBAL});
    }
}

void pe_functions_init(struct pe_functions *functions, const struct pe_file *file,
                       const struct pe_file *symbol_file)
{
    *functions = (struct pe_functions){.file = file};
    struct byte_reader table = pe_file_read_directory(file, PE_DIRECTORY_EXCEPTION);
    for (struct pe_function_entry entry; pe_read_struct(&table, &entry, sizeof entry);)
        array_push(&functions->unwind_table, entry);
    read_coff_symbols(functions, symbol_file);
    functions->has_all_symbols = functions->symbols.symbols.count != 0;
    read_exports(functions);
    symbol_table_build_index(&functions->symbols);
}

void pe_functions_deinit(struct pe_functions *functions)
{
    array_deinit(&functions->unwind_table);
    symbol_table_deinit(&functions->symbols);
    string_pool_deinit(&functions->names);
}

/* MSVC emits an entry for each part of a function, chained to the primary entry. */
static uint64_t find_primary_start(const struct pe_file *file, struct pe_function_entry entry)
{
    struct pe_unwind_info info;
    for (int link = 0;
         link < PE_MAX_CHAIN_LINKS &&
         pe_parse_unwind_info(pe_file_read_at_rva(file, entry.unwind_info_rva), &info) &&
         info.is_chained;
         link++)
        entry = info.parent;
    return entry.start_rva;
}

static const struct pe_function_entry *find_unwind_entry(const struct pe_functions *functions,
                                                         uint64_t rva)
{
    return pe_find_function(functions->unwind_table.items, functions->unwind_table.count, rva);
}

struct pe_function pe_functions_find(const struct pe_functions *functions, uint64_t rva)
{
    const struct pe_function_entry *entry = find_unwind_entry(functions, rva);
    uint64_t start = entry ? find_primary_start(functions->file, *entry) : rva;
    const struct symbol *symbol = symbol_table_find_preceding(&functions->symbols, start);
    if (!symbol)
        return (struct pe_function){start, nullptr};
    bool same_section = find_code_section(functions->file, rva) ==
                        find_code_section(functions->file, symbol->start);
    bool in_leaf = !entry && !find_unwind_entry(functions, symbol->start) && same_section &&
                   (functions->has_all_symbols || rva - symbol->start < EXPORTED_LEAF_BYTES);
    return symbol->start == start || in_leaf ? (struct pe_function){symbol->function_start, symbol}
                                             : (struct pe_function){start, nullptr};
}

struct pe_range pe_functions_find_range(const struct pe_functions *functions, uint64_t rva)
{
    const struct pe_function_entry *entry = find_unwind_entry(functions, rva);
    if (entry)
        return (struct pe_range){entry->start_rva, entry->end_rva - entry->start_rva};
    const struct symbol *symbol = pe_functions_find(functions, rva).symbol;
    const range_map *ranges = &functions->symbols.ranges;
    size_t next = range_map_count_preceding(ranges, rva);
    if (!symbol || !functions->has_all_symbols || next == ranges->count)
        return (struct pe_range){};
    return (struct pe_range){(uint32_t)symbol->start,
                             (uint32_t)(ranges->items[next].start - symbol->start)};
}
