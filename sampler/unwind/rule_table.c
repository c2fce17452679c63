#include "sampler/unwind/rule_table.h"

#include "sampler/unwind/dwarf/cfi.h"
#include "sampler/unwind/heuristic/emulator.h"
#include "sampler/unwind/heuristic/trampoline.h"
#include "sampler/unwind/pe/pe_rules.h"
#include "sampler/unwind/pe/wine.h"
#include "sampler/unwind/unwind.h"

constexpr int MAX_CLONE_GAP_INSTRUCTIONS = 6;
constexpr unsigned MAX_STACK_SWITCH_BYTES = 256;

struct stored_rule {
    struct stored_rule *next;
    struct frame_rule rule;
};

static uint32_t destroyed_count;

uint32_t table_get_destroyed_count(void)
{
    return __atomic_load_n(&destroyed_count, __ATOMIC_RELAXED);
}

struct unwind_table *unwind_table_create(const struct elf_file *file)
{
    static uint32_t last_serial;
    struct unwind_table *table = allocate(1, sizeof *table);
    unsigned machine = file->header.e_machine;
    table->serial = __atomic_add_fetch(&last_serial, 1, __ATOMIC_RELAXED);
    table->file = file;
    table->code.cpu = machine == EM_AARCH64 ? CPU_ARM64 : machine == EM_386 ? CPU_I386 : CPU_X86_64;
    pthread_mutex_init(&table->lock, nullptr);
    return table;
}

static void rule_lists_deinit(rule_lists *lists)
{
    array_for_each(list, lists)
        for (struct stored_rule *stored = list->first, *next; stored; stored = next) {
            next = stored->next;
            array_deinit(&stored->rule.saved);
            free(stored);
        }
    table_deinit(lists);
}

void unwind_table_destroy(struct unwind_table *table)
{
    if (!table)
        return;
    rule_lists_deinit(&table->by_function);
    rule_lists_deinit(&table->by_pc);
    table_deinit(&table->fp_offsets);
    fde_index_deinit(&table->index);
    decode_cache_deinit(&table->decode_cache);
    image_deinit(&table->image);
    pthread_mutex_destroy(&table->lock);
    free(table);
    __atomic_add_fetch(&destroyed_count, 1, __ATOMIC_RELAXED);
}

static bool is_program(const struct elf_file *file)
{
    return file->header.e_type == ET_EXEC || elf_file_find_segment(file, PT_INTERP);
}

static void lock_table(struct unwind_table *table)
{
    pthread_mutex_lock(&table->lock);
    if (table->code.image)
        return;
    image_init(&table->image, table->file);
    fde_index_init(&table->index, &table->image);
    table->code.image = &table->image;
    table->code.decode_cache = &table->decode_cache;
    table->entry_span =
        code_find_entry_span(&table->code, table->file->header.e_entry, is_program(table->file));
}

static struct frame_rule *add_rule(struct rule_list *list)
{
    struct stored_rule *stored = allocate(1, sizeof *stored);
    stored->next = list->first;
    list->first = stored;
    return &stored->rule;
}

static const struct frame_rule *get_cfi_rule(struct unwind_table *table, const struct fde *fde,
                                             uint64_t elf_vaddr)
{
    struct rule_list *list =
        table_intern_row(&table->by_function, &(struct rule_list){.key = fde->start});
    for (const struct stored_rule *stored = list->first; stored; stored = stored->next)
        if (stored->rule.start <= elf_vaddr && elf_vaddr < stored->rule.end)
            return &stored->rule;
    struct frame_rule *rule = add_rule(list);
    if (!cfi_build_rule(fde, table->code.cpu, elf_vaddr, rule))
        *rule = (struct frame_rule){.start = fde->start, .end = fde->end, .kind = RULE_NONE};
    return rule;
}

/* glibc's CFI has a gap after the `clone` system call, where both threads execute. */
static bool has_branch_to_root(struct unwind_table *table, uint64_t elf_pc)
{
    for (int i = 0; i < MAX_CLONE_GAP_INSTRUCTIONS; i++) {
        struct instruction instruction = code_decode_instruction(&table->code, elf_pc);
        uint64_t target = elf_pc + (uint64_t)instruction.target_offset;
        struct fde fde;
        if (instruction.flow != FLOW_NEXT && instruction.flow != FLOW_BRANCH)
            break;
        if (instruction.flow == FLOW_BRANCH && fde_find(&table->index, target, &fde) &&
            get_cfi_rule(table, &fde, target)->kind == RULE_ROOT)
            return true;
        elf_pc += instruction.length;
    }
    return false;
}

static bool is_in_entry_span(const struct unwind_table *table, uint64_t elf_vaddr)
{
    struct code_span span = table->entry_span;
    return (span.start <= elf_vaddr && elf_vaddr < span.end) ||
           (span.end && elf_vaddr == table->file->header.e_entry);
}

/* For code without CFI. `rule` is the emulator's result for `return_address`. */
static bool has_no_caller(const struct code *code, uint64_t return_address,
                          const struct frame_rule *rule)
{
    if (rule->kind == RULE_NONE && (code_has_stack_switch(code, return_address, 0) ||
                                    code_is_thread_exit(code, return_address)))
        return true;
    bool restores_old_stack =
        rule->kind != RULE_NONE &&
        (rule->cfa.kind != REGISTER_OFFSET || rule->cfa.base != get_cpu_info(code->cpu).sp);
    return !restores_old_stack && code_is_call_on_new_stack(code, return_address);
}

static struct rule_list *intern_pc_list(struct unwind_table *table, uint64_t elf_pc,
                                        bool is_return_address, bool has_fde)
{
    struct rule_list key = {.key = elf_pc << 2 | has_fde << 1 | is_return_address};
    return table_intern_row(&table->by_pc, &key);
}

static const struct frame_rule *get_pe_rule(struct unwind_table *table, uint64_t elf_pc,
                                            bool is_return_address)
{
    struct rule_list *list = intern_pc_list(table, elf_pc, is_return_address, true);
    if (!list->first)
        pe_build_rule(&table->code, elf_pc, is_return_address, add_rule(list));
    return &list->first->rule;
}

static const struct frame_rule *get_dispatcher_rule(struct unwind_table *table, uint64_t elf_pc,
                                                    bool is_return_address,
                                                    const struct frame_rule *cfi_rule)
{
    struct rule_list *list = intern_pc_list(table, elf_pc, is_return_address, true);
    if (!list->first)
        wine_build_dispatcher_rule(cfi_rule, is_return_address, add_rule(list));
    return list->first->rule.kind == RULE_NONE ? cfi_rule : &list->first->rule;
}

/* Returns a rule that is derived from the machine code. If its kind is RULE_NONE, the FDE applies,
 * if there is one. */
static const struct frame_rule *get_code_rule(struct unwind_table *table, uint64_t elf_pc,
                                              bool is_return_address, bool has_fde)
{
    struct rule_list *list = intern_pc_list(table, elf_pc, is_return_address, has_fde);
    if (list->first)
        return &list->first->rule;
    struct frame_rule *rule = add_rule(list);
    if (trampoline_build_rule(&table->code, elf_pc, is_return_address, rule) || has_fde)
        return rule;
    emulator_infer_rule(&table->code, elf_pc, is_return_address, rule);
    if (is_in_entry_span(table, elf_pc - is_return_address) ||
        (is_return_address && has_no_caller(&table->code, elf_pc, rule)))
        *rule = (struct frame_rule){.kind = RULE_ROOT, .saved = rule->saved};
    rule->follows_clone = !is_return_address && has_branch_to_root(table, elf_pc);
    return rule;
}

/* Trampolines are at function boundaries, so other addresses need no pattern match. */
static bool may_be_trampoline(const struct unwind_table *table, const struct fde *fde,
                              uint64_t elf_pc, bool is_return_address)
{
    /* On some ARM64 kernels, the signal trampoline's FDE omits the interrupted frame. */
    if (fde->is_signal_frame)
        return table->code.cpu == CPU_ARM64;
    return is_return_address && (elf_pc == fde->end || elf_pc == fde->start + 1);
}

/* Returns nullptr if there is no reliable FDE for `elf_pc`. */
static const struct frame_rule *find_trusted_cfi_rule(struct unwind_table *table, uint64_t elf_pc,
                                                      bool is_return_address, struct fde *fde)
{
    static const struct frame_rule root = {.kind = RULE_ROOT};
    if (!fde_find(&table->index, elf_pc - is_return_address, fde))
        return nullptr;
    /* Some programs' CFI does not mark the entry point as the outermost frame. */
    if (is_in_entry_span(table, elf_pc - is_return_address) && is_program(table->file) &&
        (fde->start == table->entry_span.start || fde->start == table->file->header.e_entry))
        return &root;
    const struct frame_rule *rule = get_cfi_rule(table, fde, elf_pc - is_return_address);
    /* On ARM64 the CFI of `clone` has no gap, but is valid only for the parent thread. */
    if (table->code.cpu == CPU_ARM64 && !is_return_address &&
        fde->end - elf_pc <= 4 * MAX_CLONE_GAP_INSTRUCTIONS && has_branch_to_root(table, elf_pc))
        return nullptr;
    /* Go's CFI ignores the runtime's switch to the system stack, so that frame is the root. A C
     * function with a realigned stack also appears to switch, but only once, in its epilogue. */
    if (fde->in_debug_frame && rule->cfa.kind == REGISTER_OFFSET &&
        rule->cfa.base == get_cpu_info(table->code.cpu).sp &&
        elf_pc - fde->start <= MAX_STACK_SWITCH_BYTES &&
        code_has_stack_switch(&table->code, fde->start, elf_pc) &&
        (is_return_address || code_has_stack_switch(&table->code, elf_pc, fde->end)))
        return &root;
    return rule->kind == RULE_NONE ? nullptr : rule;
}

static const struct frame_rule *find_rule(struct unwind_table *table, uint64_t elf_pc,
                                          bool is_return_address)
{
    if (table->file->pe)
        return get_pe_rule(table, elf_pc, is_return_address);
    struct fde fde;
    const struct frame_rule *cfi_rule =
        find_trusted_cfi_rule(table, elf_pc, is_return_address, &fde);
    if (cfi_rule && wine_is_dispatcher(&table->code, &fde, cfi_rule))
        return get_dispatcher_rule(table, elf_pc, is_return_address, cfi_rule);
    if (cfi_rule && !may_be_trampoline(table, &fde, elf_pc, is_return_address))
        return cfi_rule;
    /* The FDE of a signal trampoline usually starts one byte early, to cover the return address
     * minus 1, but not always. */
    if (is_return_address && fde_find(&table->index, elf_pc, &fde) && fde.start == elf_pc &&
        fde.is_signal_frame)
        cfi_rule = find_trusted_cfi_rule(table, elf_pc, false, &fde);
    const struct frame_rule *code_rule = get_code_rule(table, elf_pc, is_return_address, cfi_rule);
    return cfi_rule && code_rule->kind == RULE_NONE ? cfi_rule : code_rule;
}

const struct frame_rule *table_get_rule(struct unwind_table *table, uint64_t elf_pc,
                                        bool is_return_address)
{
    lock_table(table);
    const struct frame_rule *rule = find_rule(table, elf_pc, is_return_address);
    pthread_mutex_unlock(&table->lock);
    return rule;
}

const struct frame_rule *table_get_inferred_rule(struct unwind_table *table, uint64_t elf_pc)
{
    lock_table(table);
    const struct frame_rule *rule = get_code_rule(table, elf_pc, false, false);
    pthread_mutex_unlock(&table->lock);
    return rule;
}

enum call_site table_classify_call_site(struct unwind_table *table, uint64_t elf_pc)
{
    struct fde fde;
    uint64_t callee;
    enum call_site site = CALL_ABSENT;
    lock_table(table);
    if (code_find_call_before(&table->code, elf_pc, &callee))
        site = callee && fde_find(&table->index, callee, &fde) ? CALL_TO_FDE : CALL_TO_OTHER;
    else if (wine_is_stub_return(&table->code, elf_pc))
        site = CALL_TO_OTHER;
    pthread_mutex_unlock(&table->lock);
    return site;
}

bool table_is_direct_call(struct unwind_table *table, uint64_t return_pc, uint64_t callee_pc)
{
    struct fde fde;
    uint64_t callee;
    lock_table(table);
    bool is_direct = code_find_call_before(&table->code, return_pc, &callee) &&
                     fde_find(&table->index, callee_pc, &fde) && fde.start == callee;
    pthread_mutex_unlock(&table->lock);
    return is_direct;
}

struct fp_offset table_get_fp_offset(struct unwind_table *table, uint64_t elf_pc)
{
    struct fp_offset_entry entry = {.elf_pc = elf_pc};
    struct fde fde;
    lock_table(table);
    if (table->file->pe)
        entry.offset = pe_get_fp_offset(&table->code, elf_pc);
    else if (table_find(&table->fp_offsets, &entry) == NOT_FOUND &&
             fde_find(&table->index, elf_pc - 1, &fde))
        entry.offset = prologue_measure_frame(&table->code, fde.start, fde.end, elf_pc);
    struct fp_offset offset = table_intern_row(&table->fp_offsets, &entry)->offset;
    pthread_mutex_unlock(&table->lock);
    return offset;
}
