/* The layouts are those of pcHeader, moduledata and _func in Go's runtime package. */
#include "symbolize/elf/go_functions.h"

#include "common/base/text.h"
#include "symbolize/locate/sections.h"

constexpr uint32_t MAGIC_1_2 = 0xfffffffb;
constexpr uint32_t MAGIC_1_16 = 0xfffffffa;
constexpr uint32_t MAGIC_1_18 = 0xfffffff0;
constexpr uint32_t MAGIC_1_20 = 0xfffffff1;
constexpr size_t MODULE_TEXT_WORD = 22;

struct go_table {
    struct byte_reader names, records;
    struct byte_reader rows; /* pairs of an address and a record's offset, then the last address */
    uint64_t count, text_vaddr; /* addresses are relative to text_vaddr */
    unsigned field_bytes;
};

static struct byte_reader skip_bytes(struct byte_reader bytes, uint64_t offset)
{
    reader_read_bytes(&bytes, offset);
    return bytes;
}

/* Since Go 1.26, the header's text address is 0. */
static uint64_t read_module_text_address(const struct elf_file *file, unsigned word_bytes)
{
    struct byte_reader text =
        skip_bytes(elf_get_section_bytes(file, ".go.module"), MODULE_TEXT_WORD * word_bytes);
    return reader_read_uint(&text, word_bytes);
}

static bool read_header(const struct elf_file *file, struct byte_reader section,
                        struct go_table *table)
{
    struct byte_reader header = section;
    uint64_t magic = reader_read_uint(&header, 6); /* with two bytes of padding */
    bool has_offsets = magic == MAGIC_1_18 || magic == MAGIC_1_20;
    if (!has_offsets && magic != MAGIC_1_16 && magic != MAGIC_1_2)
        return false;
    reader_read_bytes(&header, 1); /* minimum instruction size */
    unsigned word_bytes = (unsigned)reader_read_uint(&header, 1);
    if (word_bytes != 4 && word_bytes != 8)
        return false;
    uint64_t count = reader_read_uint(&header, word_bytes);
    *table = (struct go_table){section, section, header, count, 0, has_offsets ? 4 : word_bytes};
    if (magic == MAGIC_1_2)
        return true;
    reader_read_bytes(&header, word_bytes); /* file count */
    if (has_offsets && !(table->text_vaddr = reader_read_uint(&header, word_bytes)))
        table->text_vaddr = read_module_text_address(file, word_bytes);
    table->names = skip_bytes(section, reader_read_uint(&header, word_bytes));
    reader_read_bytes(&header, 3 * word_bytes); /* offsets of the file and line tables */
    table->rows = table->records = skip_bytes(section, reader_read_uint(&header, word_bytes));
    return !header.failed && (table->text_vaddr || !has_offsets);
}

/* Each record repeats its function's address, which distinguishes a real table from similar
 * bytes. */
static bool add_rows(struct go_table table, const range_map *code, struct symbol_table *symbols)
{
    size_t count_before = symbols->symbols.count;
    uint64_t start = reader_read_uint(&table.rows, table.field_bytes);
    for (uint64_t i = 0; i < table.count; i++) {
        struct byte_reader record =
            skip_bytes(table.records, reader_read_uint(&table.rows, table.field_bytes));
        uint64_t end = reader_read_uint(&table.rows, table.field_bytes);
        if (reader_read_uint(&record, table.field_bytes) != start || table.rows.failed ||
            end < start) {
            symbols->symbols.count = count_before;
            return false;
        }
        struct byte_reader text = skip_bytes(table.names, reader_read_uint(&record, 4));
        const char *name = reader_read_string(&text);
        /* Markers such as go:textfipsstart are followed by other code. */
        if (*name && !text_starts_with(name, "go:text") &&
            range_map_find(code, table.text_vaddr + start))
            array_push(&symbols->symbols, (struct symbol){.start = table.text_vaddr + start,
                                                          .size = end - start,
                                                          .name = name,
                                                          .rank = RANK_VERBATIM});
        start = end;
    }
    return symbols->symbols.count > count_before;
}

bool elf_add_go_functions(const struct elf_file *file, const range_map *code,
                          struct symbol_table *symbols)
{
    /* An external linker merges the second section into the third. */
    static const char *const section_names[] = {".gopclntab", ".data.rel.ro.gopclntab",
                                                ".data.rel.ro"};
    size_t section_count = COUNT_OF(section_names) - !elf_has_section(file, ".go.buildinfo");
    for (size_t i = 0; i < section_count; i++) {
        struct go_table table;
        for (struct byte_reader bytes = elf_get_section_bytes(file, section_names[i]);
             reader_get_remaining(&bytes); reader_read_bytes(&bytes, 4))
            if (read_header(file, bytes, &table) && add_rows(table, code, symbols))
                return true;
    }
    return false;
}
