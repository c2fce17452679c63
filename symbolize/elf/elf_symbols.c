#include "symbolize/elf/elf_symbols.h"

#include "common/base/text.h"

static bool is_code_symbol(const struct elf_file *file, const GElf_Sym *symbol)
{
    unsigned type = GELF_ST_TYPE(symbol->st_info);
    if (symbol->st_shndx == SHN_UNDEF || symbol->st_shndx == SHN_ABS)
        return false;
    if (type != STT_NOTYPE)
        return type == STT_FUNC || type == STT_GNU_IFUNC;
    GElf_Shdr section;
    return gelf_getshdr(elf_getscn(file->elf, symbol->st_shndx), &section) &&
           (section.sh_flags & SHF_EXECINSTR) &&
           symbol->st_value - section.sh_addr < section.sh_size;
}

/* Arm's $x and $d, assemblers' .L labels and mold's name$plt are labels, not functions. */
static bool is_function_name(const char *name)
{
    return *name && *name != '$' && !text_starts_with(name, ".L") && !strstr(name, "$plt");
}

static enum symbol_rank get_symbol_rank(const GElf_Sym *symbol)
{
    unsigned binding = GELF_ST_BIND(symbol->st_info);
    /* An indirect function's symbol has the address of its resolver, which may have its own
     * symbol. */
    if (GELF_ST_TYPE(symbol->st_info) != STT_FUNC)
        return RANK_LABEL;
    return binding == STB_LOCAL ? RANK_LOCAL : binding == STB_WEAK ? RANK_WEAK : RANK_GLOBAL;
}

bool elf_add_symbols(const struct elf_file *file, uint32_t table_type, struct symbol_table *table)
{
    GElf_Shdr header;
    Elf_Scn *section =
        elf_file_find_section(file, table_type == SHT_SYMTAB ? ".symtab" : ".dynsym", &header);
    Elf_Data *data =
        section && header.sh_type == table_type ? elf_getdata(section, nullptr) : nullptr;
    size_t count_before = table->symbols.count;
    uint32_t object_file = 0;
    GElf_Sym symbol;
    for (int i = 1; data && gelf_getsym(data, i, &symbol); i++) {
        bool starts_file = GELF_ST_TYPE(symbol.st_info) == STT_FILE;
        if (!starts_file && !is_code_symbol(file, &symbol))
            continue;
        const char *name = elf_strptr(file->elf, header.sh_link, symbol.st_name);
        if (file->header.e_machine == EM_ARM)
            symbol.st_value &= ~UINT64_C(1); /* the bit marks Thumb code */
        bool file_local = GELF_ST_BIND(symbol.st_info) == STB_LOCAL;
        if (starts_file) /* GNU ld lists hidden functions under an unnamed file. */
            object_file = name && *name ? (uint32_t)i : 0;
        else if (name && is_function_name(name))
            array_push(&table->symbols,
                       (struct symbol){.start = symbol.st_value,
                                       .size = symbol.st_size,
                                       .name = name,
                                       .rank = get_symbol_rank(&symbol),
                                       .object_file = file_local ? object_file : 0});
    }
    return table->symbols.count > count_before;
}

void elf_add_code_ranges(const struct elf_file *file, range_map *code)
{
    GElf_Shdr header;
    for (Elf_Scn *section = nullptr; (section = elf_nextscn(file->elf, section));)
        if (gelf_getshdr(section, &header) && (header.sh_flags & SHF_EXECINSTR))
            range_map_add(code, header.sh_addr, header.sh_addr + header.sh_size,
                          elf_ndxscn(section));
    bool has_sections = code->count;
    array_for_each(segment, &file->segments)
        if (!has_sections && segment->p_type == PT_LOAD && (segment->p_flags & PF_X))
            range_map_add(code, segment->p_vaddr, segment->p_vaddr + segment->p_memsz, SHN_UNDEF);
    range_map_build_index(code);
}
