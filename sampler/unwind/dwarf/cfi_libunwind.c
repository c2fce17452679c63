/* Reads rows with libunwind, through its installed headers. The FDE is registered as dynamic unwind
 * information in a simulated address space. A row is opaque, so it is applied to registers with
 * tagged values, and the results identify its rules. */
#include "sampler/unwind/dwarf/cfi_row.h"

#include "common/elf/libdwarf_api.h"
#include "sampler/unwind/dwarf/cfi_section.h"

#include <libunwind.h>
#include <pthread.h>
#include <string.h>

constexpr unw_word_t REGISTRY_ADDR = 0x1000;
constexpr unw_word_t SECTION_ADDR = 0x2000;
/* Register n has the value (n + 1) * REGISTER_SPACING. The spacing exceeds any rule's offset. */
constexpr unw_word_t REGISTER_SPACING = UINT64_C(1) << 40;

/* A list of dynamic unwind information with one entry, whose search table has one row. */
struct registry {
    unw_word_t generation, first_entry_addr;
    /* A unw_dyn_info_t as libunwind reads it from a remote address space: without load_offset. */
    struct {
        unw_word_t next_addr, previous_addr, start_ip, end_ip, gp;
        int32_t format, padding;
        unw_dyn_remote_table_info_t table;
    } entry;
    struct {
        int32_t start_offset, fde_offset;
    } table_row;
};

enum query_phase {
    PHASE_FIND,    /* libunwind reads the registry and the headers of the CIE and the FDE */
    PHASE_EXECUTE, /* it reads their instructions */
    PHASE_PROBE,   /* it applies a row */
};

struct query {
    struct registry registry;
    struct cfi_section section;
    struct cpu_info cpu;
    uint64_t elf_vaddr;
    unsigned generation_read_count;
    enum query_phase phase;
    unw_word_t last_program_addr;
    bool has_row;
    struct cfi_row *row;
};

static unw_addr_space_t address_space;

static struct registry make_registry(const struct cfi_section *section)
{
    return (struct registry){
        .first_entry_addr = REGISTRY_ADDR + offsetof(struct registry, entry),
        .entry = {.start_ip = section->fde->start,
                  .end_ip = section->fde->end,
                  .format = UNW_INFO_FORMAT_REMOTE_TABLE,
                  .table = {.segbase = SECTION_ADDR,
                            .table_len = 1,
                            .table_data = REGISTRY_ADDR + offsetof(struct registry, table_row)}},
        .table_row = {.start_offset = INT32_MIN, .fde_offset = (int32_t)section->fde_offset},
    };
}

static int get_registry_addr(unw_addr_space_t, unw_word_t *address, void *)
{
    *address = REGISTRY_ADDR;
    return 0;
}

/* libunwind 1.6 never frees the two allocations of a lookup that the registry satisfies. The entry
 * is therefore unregistered when libunwind has parsed the FDE and checks the generation again. It
 * then frees one allocation, calls find_procedure with the parsed FDE, and later frees the other.
 */
static unw_word_t read_registry(struct query *query, size_t offset)
{
    struct registry *registry = &query->registry;
    if (offset == offsetof(struct registry, generation) && query->generation_read_count++) {
        registry->generation = 1;
        registry->first_entry_addr = 0;
    }
    unw_word_t word;
    memcpy(&word, (const uint8_t *)registry + offset, sizeof word);
    return word;
}

static int find_procedure(unw_addr_space_t, unw_word_t, unw_proc_info_t *procedure, int,
                          void *argument)
{
    struct query *query = argument;
    query->phase = PHASE_EXECUTE;
    return procedure->unwind_info ? 0 : -UNW_ENOINFO;
}

static void release_procedure(unw_addr_space_t, unw_proc_info_t *, void *)
{
}

static int read_word(unw_addr_space_t, unw_word_t address, unw_word_t *word, int, void *argument)
{
    struct query *query = argument;
    const byte_array *bytes = &query->section.bytes;
    if (query->phase == PHASE_PROBE) {
        /* A stack word identifies its address. An expression is unreadable, so its row fails. */
        *word = ~address;
        return address < REGISTER_SPACING / 2 ? -UNW_EINVAL : 0;
    }
    if (query->phase == PHASE_EXECUTE) {
        /* A corrupt expression length can lead backwards, into a loop or to unchecked bytes. */
        if (address < query->last_program_addr)
            return -UNW_EINVAL;
        query->last_program_addr = address;
    }
    if (address - SECTION_ADDR <= bytes->count - sizeof *word)
        memcpy(word, bytes->items + (address - SECTION_ADDR), sizeof *word);
    else if (address - REGISTRY_ADDR <= sizeof query->registry - sizeof *word)
        *word = read_registry(query, address - REGISTRY_ADDR);
    else
        return -UNW_EINVAL;
    return 0;
}

static unw_word_t get_initial_value(const struct query *query, unsigned number)
{
    return number == query->cpu.pc ? query->elf_vaddr : (number + 1) * REGISTER_SPACING;
}

static int read_register(unw_addr_space_t, unw_regnum_t number, unw_word_t *value, int, void *query)
{
    *value = get_initial_value(query, (unsigned)number);
    return 0;
}

/* Replaces *rule unless the register keeps its value. `cursor` has been stepped to the caller,
 * whose stack pointer is `cfa`. */
static void probe_column(const struct query *query, unw_cursor_t *cursor, unsigned column,
                         unw_word_t cfa, struct register_rule *rule)
{
    unw_word_t value;
    if (unw_get_reg(cursor, (unw_regnum_t)column, &value) < 0 || !value)
        *rule = (struct register_rule){.kind = REGISTER_UNDEFINED};
    else if (value != get_initial_value(query, column))
        *rule = make_register_rule(REGISTER_LOAD, BASE_CFA, (int64_t)(~value - cfa));
}

static bool probe_row(struct query *query, void *state)
{
    unw_cursor_t cursor;
    unw_word_t cfa;
    unw_save_loc_t sp_location;
    query->phase = PHASE_PROBE;
    /* libunwind reports the CFA as the stack pointer even if that has a rule of its own. */
    if (unw_init_remote(&cursor, address_space, query) < 0 ||
        unw_apply_reg_state(&cursor, state) < 0 || unw_get_reg(&cursor, UNW_REG_SP, &cfa) < 0 ||
        unw_get_save_loc(&cursor, UNW_REG_SP, &sp_location) < 0 || sp_location.type != UNW_SLT_REG)
        return false;
    uint64_t base = (cfa - REGISTER_SPACING / 2) / REGISTER_SPACING;
    if (base >= query->cpu.pc)
        return false;
    struct cfi_row *row = query->row;
    row->cfa =
        make_register_rule(REGISTER_OFFSET, base, (int64_t)(cfa - get_initial_value(query, base)));
    for (unsigned column = 0; column < COUNT_OF(row->column); column++)
        row->column[column] = (struct register_rule){.kind = REGISTER_OFFSET, .base = column};
    for (unsigned column = 0; column <= query->cpu.pc; column++)
        if (column != query->cpu.sp)
            probe_column(query, &cursor, column, cfa, &row->column[column]);
    return true;
}

static int visit_row(void *argument, void *state, size_t, unw_word_t start, unw_word_t end)
{
    struct query *query = argument;
    if (query->elf_vaddr < start || query->elf_vaddr >= end)
        return 0;
    query->row->start = start;
    query->row->end = end;
    query->has_row = probe_row(query, state);
    return -UNW_ESTOPUNWIND;
}

/* libunwind does not check the source register of DW_CFA_register before using it as an index, and
 * executes the operands of DW_CFA_val_offset as instructions. An operand that equals one of these
 * opcodes also matches, which only selects libdwarf. */
static bool may_have_unsupported_opcode(struct byte_reader program)
{
    size_t size = reader_get_remaining(&program);
    return size && (memchr(program.next, DW_CFA_register, size) ||
                    memchr(program.next, DW_CFA_val_offset, size) ||
                    memchr(program.next, DW_CFA_val_offset_sf, size));
}

static bool is_supported(const struct fde *fde, struct cpu_info cpu)
{
    /* libunwind is built for the host's CPU, and asserts that each row defines the CFA. */
    return cpu.sp == UNW_REG_SP && fde->return_column == UNW_REG_IP &&
           reader_get_remaining(&fde->common_program) >= 3 &&
           fde->common_program.next[0] == DW_CFA_def_cfa &&
           !may_have_unsupported_opcode(fde->common_program) &&
           !may_have_unsupported_opcode(fde->program);
}

/* A new address space caches nothing, so threads can share it. */
static void create_address_space(void)
{
    unw_accessors_t accessors = {
        .find_proc_info = find_procedure,
        .put_unwind_info = release_procedure,
        .get_dyn_info_list_addr = get_registry_addr,
        .access_mem = read_word,
        .access_reg = read_register,
    };
    address_space = unw_create_addr_space(&accessors, 0);
}

bool cfi_read_libunwind_row(const struct fde *fde, enum cpu_kind cpu, uint64_t elf_vaddr,
                            struct cfi_row *row)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct query query = {.cpu = get_cpu_info(cpu), .elf_vaddr = elf_vaddr, .row = row};
    pthread_once(&once, create_address_space);
    if (!address_space || !is_supported(fde, query.cpu))
        return false;
    cfi_section_init(&query.section, fde, CFI_EH_FRAME);
    query.registry = make_registry(&query.section);
    unw_cursor_t cursor;
    if (unw_init_remote(&cursor, address_space, &query) == 0)
        unw_reg_states_iterate(&cursor, visit_row, &query);
    cfi_section_deinit(&query.section);
    return query.has_row;
}
