#include "symbolize/elf/functions.h"

#include "symbolize/elf/elf_symbols.h"
#include "symbolize/elf/go_functions.h"
#include "symbolize/elf/plt.h"
#include "symbolize/locate/sections.h"

#define PLT_NAME "[plt]" /* PLT code that is not part of a single stub */
#define SIGNAL_RETURN_NAME "[signal return]"

/* Stripping preserves the unwind tables, which give each function's address range. */
static bool find_fde(struct elf_functions *functions, uint64_t address, struct fde *fde)
{
    const struct elf_file *binary = &functions->files->binary;
    if (!binary->elf || binary->header.e_ident[EI_DATA] != ELFDATA2LSB)
        return false;
    if (!functions->fdes.image) {
        image_init(&functions->loaded, binary);
        fde_index_init(&functions->fdes, &functions->loaded);
    }
    return fde_find(&functions->fdes, address, fde);
}

/* Some vDSO functions consist of one jump to a body that has no symbol. */
static void add_vdso_body_symbols(struct elf_functions *functions)
{
    struct symbol_table *table = &functions->symbols;
    for (size_t i = 0, exported = table->symbols.count; i < exported; i++) {
        struct symbol body = table->symbols.items[i];
        body.start = elf_decode_jump_target(functions->image, body.start);
        struct fde fde;
        if (!find_fde(functions, body.start, &fde) || fde.start != body.start)
            continue;
        body.size = fde.end - fde.start;
        body.rank = RANK_LOCAL;
        body.function_start = table->symbols.items[i].start;
        array_push(&table->symbols, body);
    }
}

/* gold, lld, mold and wild have --icf, and do not record whether it was used. GNU ld has none. */
static bool is_from_folding_linker(const struct elf_file *file)
{
    static const char *const signatures[] = {"LLD ", "mold ", "Wild "};
    struct byte_reader comment = elf_get_section_bytes(file, ".comment");
    size_t size = reader_get_remaining(&comment);
    for (size_t i = 0; size && i < COUNT_OF(signatures); i++)
        if (memmem(comment.next, size, signatures[i], strlen(signatures[i])))
            return true;
    return elf_has_section(file, ".note.gnu.gold-version");
}

void elf_functions_init(struct elf_functions *functions, const struct module_files *files)
{
    const struct elf_file *image = files->binary.elf ? &files->binary : &files->debug;
    *functions = (struct elf_functions){.files = files, .image = image};
    struct symbol_table *symbols = &functions->symbols;
    elf_add_code_ranges(image, &functions->code);
    if (image->pe) {
        pe_functions_init(&functions->pe, image->pe, files->debug.pe ? files->debug.pe : image->pe);
        functions->has_all_symbols = functions->pe.has_all_symbols;
        return;
    }
    functions->has_all_symbols = elf_add_symbols(&files->debug, SHT_SYMTAB, symbols) ||
                                 elf_add_symbols(&files->binary, SHT_SYMTAB, symbols);
    if (!functions->has_all_symbols) {
        elf_add_symbols(image, SHT_DYNSYM, symbols);
        functions->has_all_symbols =
            elf_open_mini_debug_info(image, &functions->mini_debug_info) &&
            elf_add_symbols(&functions->mini_debug_info, SHT_SYMTAB, symbols);
    }
    /* A Go binary has .eh_frame only if it also contains C code. */
    if (elf_add_go_functions(image, &functions->code, symbols))
        functions->has_all_symbols |= !elf_has_section(image, ".eh_frame");
    if (!functions->has_all_symbols && strcmp(files->query->path, VDSO_PATH) == 0)
        add_vdso_body_symbols(functions);
    symbols->may_be_folded = is_from_folding_linker(image) || is_from_folding_linker(&files->debug);
    symbol_table_build_index(symbols);
}

static struct elf_function find_plt_stub(struct elf_functions *functions, const struct range *table,
                                         uint64_t address)
{
    if (!functions->stubs_read) {
        elf_add_plt_stubs(functions->image, &functions->symbols, &functions->stubs);
        symbol_table_build_index(&functions->stubs);
    }
    functions->stubs_read = true;
    const struct symbol *stub = symbol_table_find_containing(&functions->stubs, address);
    return stub ? (struct elf_function){stub->start, stub->name, NAME_PLT_STUB, nullptr}
                : (struct elf_function){table->start, PLT_NAME, NAME_VERBATIM, nullptr};
}

static struct elf_function make_function(const struct symbol *symbol)
{
    return (struct elf_function){symbol->function_start, symbol->name,
                                 symbol->rank == RANK_VERBATIM ? NAME_VERBATIM : NAME_MANGLED,
                                 symbol};
}

static struct elf_function find_pe_function(const struct pe_functions *functions, uint64_t address)
{
    uint64_t image_base = functions->file->headers.image_base;
    struct pe_function found = pe_functions_find(functions, address - image_base);
    struct elf_function function =
        found.symbol ? make_function(found.symbol) : (struct elf_function){};
    function.start = image_base + found.start_rva;
    return function;
}

struct elf_function elf_find_function(struct elf_functions *functions, uint64_t address,
                                      bool starts_bucket)
{
    if (functions->image->pe)
        return find_pe_function(&functions->pe, address);
    const struct symbol *symbol = symbol_table_find_containing(&functions->symbols, address);
    if (symbol && symbol->size)
        return make_function(symbol);
    const struct range *section = range_map_find(&functions->code, address);
    if (section && elf_section_is_plt(functions->image, section->value))
        return find_plt_stub(functions, section, address);
    if (symbol)
        return make_function(symbol);

    /* Assembly code often has symbols without a size. The FDE gives the end address. */
    const struct symbol *preceding = symbol_table_find_preceding(&functions->symbols, address);
    struct fde fde;
    bool has_fde = find_fde(functions, address, &fde);
    if (has_fde && preceding && !preceding->size && preceding->start >= fde.start)
        return make_function(preceding);
    if (has_fde)
        return (struct elf_function){fde.start, fde.is_signal_frame ? SIGNAL_RETURN_NAME : nullptr,
                                     NAME_VERBATIM, nullptr};
    bool extends_to_address =
        preceding &&
        (starts_bucket || (!preceding->size && section && preceding->start >= section->start));
    if (extends_to_address && functions->has_all_symbols)
        return make_function(preceding);
    return (struct elf_function){.start = address};
}

struct code_extent elf_find_function_extent(struct elf_functions *functions, uint64_t address)
{
    const struct range *section = range_map_find(&functions->code, address);
    if (!section)
        return (struct code_extent){};
    if (functions->image->pe) {
        uint64_t base = functions->image->pe->headers.image_base;
        struct pe_range range = pe_functions_find_range(&functions->pe, address - base);
        return range.size ? (struct code_extent){.start = base + range.rva,
                                                 .end = base + range.rva + range.size}
                          : make_code_window(address, section->start, section->end);
    }
    const struct symbol_table *table = &functions->symbols;
    struct elf_function function = elf_find_function(functions, address, false);
    const struct symbol *symbol = function.name_kind == NAME_PLT_STUB
                                      ? symbol_table_find_containing(&functions->stubs, address)
                                      : function.entry;
    if (symbol && symbol->size)
        return (struct code_extent){.start = symbol->start, .end = symbol->start + symbol->size};
    struct fde fde;
    if (symbol) {
        size_t next = range_map_count_preceding(&table->ranges, address);
        uint64_t end = next < table->ranges.count ? table->ranges.items[next].start : UINT64_MAX;
        end = MIN(end, find_fde(functions, address, &fde) ? fde.end : section->end);
        return (struct code_extent){.start = symbol->start, .end = end};
    }
    /* The FDE of a signal trampoline starts one byte early, which can be within an instruction. */
    if (find_fde(functions, address, &fde) && !fde.is_signal_frame)
        return (struct code_extent){.start = fde.start, .end = fde.end};
    return make_code_window(address, section->start, section->end);
}
