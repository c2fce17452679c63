/* Linkers order and size their stubs differently, but each stub jumps through a slot of the global
 * offset table, and the slot's relocation names the function. */
#include "symbolize/elf/plt.h"

#include "common/base/hash_table.h"
#include "symbolize/locate/sections.h"

constexpr size_t X86_STUB_BYTES = 16;

static const char *const table_names[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};

struct slot {
    uint64_t address;
    const char *name;
};

struct plt_reader {
    const struct elf_file *file;
    const struct symbol_table *functions;
    struct symbol_table *stubs;
    struct section got; /* zeroed unless its slots for local functions are needed too */
    TABLE_KEYED_BEFORE(struct slot, name) slots;
};

struct byte_reader elf_read_at_address(const struct elf_file *file, uint64_t address)
{
    size_t size = 0;
    const char *image = elf_rawfile(file->elf, &size);
    struct byte_reader bytes = reader_from_bytes(image, size);
    array_for_each(segment, &file->segments)
        if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz) {
            reader_read_bytes(&bytes, address - segment->p_vaddr + segment->p_offset);
            return bytes;
        }
    return reader_from_bytes(nullptr, 0);
}

static bool is_irelative_relocation(const struct elf_file *file, uint64_t type)
{
    unsigned machine = file->header.e_machine;
    return type == (machine == EM_386       ? R_386_IRELATIVE
                    : machine == EM_AARCH64 ? R_AARCH64_IRELATIVE
                                            : R_X86_64_IRELATIVE);
}

static const char *find_resolver_name(const struct plt_reader *reader, const GElf_Rela *relocation)
{
    struct byte_reader slot = elf_read_at_address(reader->file, relocation->r_offset);
    uint64_t resolver =
        relocation->r_addend ? (uint64_t)relocation->r_addend : reader_read_uint(&slot, 4);
    const struct symbol *symbol = symbol_table_find_containing(reader->functions, resolver);
    return symbol && symbol->start == resolver ? symbol->name : nullptr;
}

static bool read_relocation(Elf_Data *data, int index, GElf_Rela *relocation)
{
    GElf_Rel without_addend;
    if (data->d_type == ELF_T_RELA)
        return gelf_getrela(data, index, relocation);
    if (!gelf_getrel(data, index, &without_addend))
        return false;
    *relocation = (GElf_Rela){without_addend.r_offset, without_addend.r_info, 0};
    return true;
}

static void add_slots(struct plt_reader *reader, Elf_Scn *section, const GElf_Shdr *header)
{
    Elf *elf = reader->file->elf;
    Elf_Scn *symbol_section = elf_getscn(elf, header->sh_link);
    GElf_Shdr symbol_header = {};
    gelf_getshdr(symbol_section, &symbol_header);
    Elf_Data *data = elf_getdata(section, nullptr), *symbols = elf_getdata(symbol_section, nullptr);
    GElf_Rela relocation;
    for (int i = 0; data && read_relocation(data, i, &relocation); i++) {
        struct slot slot = {relocation.r_offset, nullptr};
        GElf_Sym symbol;
        int index = (int)GELF_R_SYM(relocation.r_info);
        if (index && gelf_getsym(symbols, index, &symbol))
            slot.name = elf_strptr(elf, symbol_header.sh_link, symbol.st_name);
        else if (is_irelative_relocation(reader->file, GELF_R_TYPE(relocation.r_info)) ||
                 slot.address - reader->got.address < reader->got.size)
            slot.name = find_resolver_name(reader, &relocation);
        if (slot.name)
            table_intern(&reader->slots, &slot);
    }
}

static bool add_stub(struct plt_reader *reader, uint64_t start, uint64_t size, uint64_t slot)
{
    uint32_t id = table_find(&reader->slots, &slot);
    if (id != NOT_FOUND)
        array_push(&reader->stubs->symbols, (struct symbol){.start = start,
                                                            .size = size,
                                                            .name = reader->slots.items[id].name,
                                                            .rank = RANK_GLOBAL});
    return id != NOT_FOUND;
}

/* 32-bit position-independent stubs address their slot relative to the GOT address in %ebx. */
static void add_x86_stub(struct plt_reader *reader, struct byte_reader code, uint64_t start,
                         uint64_t size)
{
    bool is_32_bit = reader->file->header.e_machine == EM_386;
    for (size_t offset = 0; offset + 6 <= MIN(size, reader_get_remaining(&code)); offset++) {
        struct byte_reader jump = reader_from_bytes(code.next + offset, 6);
        uint64_t opcode = reader_read_uint(&jump, 2), operand = reader_read_uint(&jump, 4);
        uint64_t slot = is_32_bit ? operand : start + offset + 6 + sign_extend(operand, 32);
        if (opcode == 0x25ff && add_stub(reader, start, size, slot))
            return;
        if (opcode == 0xa3ff && is_32_bit) {
            uint64_t table = section_find(reader->file, ".got.plt").address;
            table = table ? table : section_find(reader->file, ".got").address;
            if (add_stub(reader, start, size, (uint32_t)(table + operand)))
                return;
        }
    }
}

static void add_x86_stubs(struct plt_reader *reader, const struct section *table)
{
    /* A stub without lazy binding is a jump and a two-byte no-op. */
    struct byte_reader code = table->stored;
    bool is_short =
        reader_get_remaining(&code) >= 8 && code.next[6] == 0x66 && code.next[7] == 0x90;
    uint64_t size = is_short ? 8 : X86_STUB_BYTES;
    for (uint64_t start = table->address; reader_get_remaining(&code); start += size) {
        add_x86_stub(reader, code, start, size);
        reader_read_bytes(&code, size);
    }
}

/* adrp x16, PAGE; ldr x17, [x16, OFFSET]; add; br x17 */
static void add_arm64_stubs(struct plt_reader *reader, const struct section *table)
{
    struct byte_reader code = table->stored;
    for (uint64_t start = table->address; reader_get_remaining(&code); start += 4) {
        uint64_t adrp = reader_read_uint(&code, 4);
        struct byte_reader rest = code;
        uint64_t ldr = reader_read_uint(&rest, 4);
        if ((adrp & 0x9f00001f) != 0x90000010 || (ldr & 0xffc003ff) != 0xf9400211)
            continue;
        int64_t pages = sign_extend((adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3), 21);
        add_stub(reader, start, 16, start / 4096 * 4096 + pages * 4096 + (ldr >> 10 & 0xfff) * 8);
    }
}

bool elf_section_is_plt(const struct elf_file *file, size_t section_index)
{
    GElf_Shdr header;
    for (size_t i = 0; section_index && i < COUNT_OF(table_names); i++)
        if (elf_ndxscn(elf_file_find_section(file, table_names[i], &header)) == section_index)
            return true;
    return false;
}

static void read_slots(struct plt_reader *reader)
{
    GElf_Shdr header;
    for (Elf_Scn *section = nullptr; (section = elf_nextscn(reader->file->elf, section));)
        if (gelf_getshdr(section, &header) && (header.sh_flags & SHF_ALLOC) &&
            (header.sh_type == SHT_RELA || header.sh_type == SHT_REL))
            add_slots(reader, section, &header);
}

void elf_add_got_slots(const struct elf_file *file, const struct symbol_table *functions,
                       struct symbol_table *slots)
{
    struct plt_reader reader = {
        .file = file, .functions = functions, .stubs = slots, .got = section_find(file, ".got")};
    read_slots(&reader);
    array_for_each(slot, &reader.slots)
        add_stub(&reader, slot->address, 1, slot->address);
    table_deinit(&reader.slots);
}

void elf_add_plt_stubs(const struct elf_file *file, const struct symbol_table *functions,
                       struct symbol_table *stubs)
{
    struct plt_reader reader = {.file = file, .functions = functions, .stubs = stubs};
    read_slots(&reader);
    for (size_t i = 0; i < COUNT_OF(table_names); i++) {
        struct section table = section_find(file, table_names[i]);
        if (file->header.e_machine == EM_AARCH64)
            add_arm64_stubs(&reader, &table);
        else if (file->header.e_machine == EM_X86_64 || file->header.e_machine == EM_386)
            add_x86_stubs(&reader, &table);
    }
    table_deinit(&reader.slots);
}

uint64_t elf_decode_jump_target(const struct elf_file *file, uint64_t address)
{
    const uint32_t endbr64 = 0xfa1e0ff3, bti_c = 0xd503245f;
    struct byte_reader code = elf_read_at_address(file, address), peek = code;
    uint64_t first = reader_read_uint(&peek, 4);
    if (first == endbr64 || first == bti_c) {
        code = peek;
        address += 4;
    }
    if (file->header.e_machine == EM_AARCH64) {
        uint64_t branch = reader_read_uint(&code, 4);
        return branch >> 26 == 5 ? address + sign_extend(branch, 26) * 4 : 0;
    }
    return reader_read_uint(&code, 1) == 0xe9 ? address + 5 + reader_read_int(&code, 4) : 0;
}
