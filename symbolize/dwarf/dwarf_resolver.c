#include "symbolize/dwarf/dwarf_resolver.h"

#include "symbolize/core/parallel.h"
#include "symbolize/dwarf/die_ranges.h"
#include "symbolize/dwarf/split.h"
#include "symbolize/dwarf/supplement_forms.h"
#include "symbolize/dwarf/unit.h"

#include <stdatomic.h>

constexpr size_t MAX_IDLE_READERS = 256;

struct dwarf_resolver {
    const struct module_files *files;
    struct dwarf_file main, supplement;
    struct elf_file supplement_elf;
    struct split_package package;
    struct unit_slot {
        struct unit *unit; /* allocated on the first lookup */
        bool has_ranges;
    } *slots;              /* parallel to main.units */
    range_map unit_ranges; /* value is ~index: the first unit wins, as in the linker */
    bool all_units_have_ranges;
    struct reader_set readers[MAX_THREADS];
    atomic_flag warned;
};

static void warn_corrupt_dwarf(struct dwarf_resolver *resolver)
{
    const struct module_files *files = resolver->files;
    if (!atomic_flag_test_and_set(&resolver->warned))
        log_message("the debug information in %s is corrupt, so source lines are missing; "
                    "rebuild or reinstall it",
                    files->debug_path ? files->debug_path : files->path);
}

static void read_address_ranges(struct dwarf_resolver *resolver, const range_map *code)
{
    const struct dwarf_file *file = &resolver->main;
    for (struct byte_reader all = dwarf_file_get_reader(file, SECTION_ARANGES, 0);
         reader_get_remaining(&all);) {
        const uint8_t *table_start = all.next;
        uint8_t offset_size;
        struct byte_reader table = dwarf_file_read_table(file, &all, &offset_size);
        reader_read_bytes(&table, 2); /* version */
        const struct unit_header *unit =
            dwarf_file_find_unit(file, dwarf_file_read_uint(file, &table, offset_size));
        unsigned size = (unsigned)reader_read_uint(&table, 1),
                 segment_size = reader_read_uint(&table, 1);
        if (!unit || !size || segment_size)
            continue;
        reader_read_bytes(&table, (size_t)(table_start - table.next) % (2 * size));
        size_t unit_index = (size_t)(unit - file->units.items);
        while (reader_get_remaining(&table)) {
            uint64_t start = dwarf_file_read_uint(file, &table, size);
            uint64_t length = dwarf_file_read_uint(file, &table, size);
            if (length && range_map_find(code, start))
                range_map_add(&resolver->unit_ranges, start, start + length, ~unit_index);
        }
        resolver->slots[unit_index].has_ranges = true;
    }
    range_map_build_index(&resolver->unit_ranges);
}

struct load_context {
    struct dwarf_resolver *resolver;
    void (*concurrent_task)(void *context);
    void *context;
};

static void run_load_task(void *context, size_t task, [[maybe_unused]] size_t thread)
{
    const struct load_context *load_context = context;
    if (task < SECTION_COUNT)
        section_load(&load_context->resolver->main.sections[task]);
    else if (task < 2 * SECTION_COUNT)
        section_load(&load_context->resolver->supplement.sections[task - SECTION_COUNT]);
    else
        load_context->concurrent_task(load_context->context);
}

struct dwarf_resolver *dwarf_resolver_open(const struct module_files *files, const range_map *code,
                                           void (*concurrent_task)(void *context), void *context)
{
    struct dwarf_resolver *resolver = allocate(1, sizeof *resolver);
    resolver->files = resolver->package.files = files;
    pthread_mutex_init(&resolver->package.lock, nullptr);
    if (!module_files_find_supplement(files, &resolver->supplement_elf)) {
        log_message(
            "no source lines for %s: the dwz file that its debug information needs is missing "
            "or is from another build; pass its directory as --debug-dir",
            files->path);
        concurrent_task(context);
        return nullptr;
    }
    dwarf_file_init(&resolver->main, module_files_get_dwarf(files), DWARF_UNSPLIT);
    dwarf_file_init(&resolver->supplement, &resolver->supplement_elf, DWARF_UNSPLIT);
    run_parallel_tasks(2 * SECTION_COUNT + 1, run_load_task,
                       &(struct load_context){resolver, concurrent_task, context});
    if (!dwarf_file_load(&resolver->main) || !dwarf_file_load(&resolver->supplement)) {
        warn_corrupt_dwarf(resolver);
        return nullptr;
    }
    if (elf_has_section(module_files_get_dwarf(files), ".debug_sup"))
        rewrite_supplement_forms(&resolver->main);
    for (size_t i = 0; i < MAX_THREADS; i++)
        resolver->readers[i] = (struct reader_set){
            .supplement = resolver->supplement_elf.elf ? &resolver->supplement : nullptr,
            .code = code,
            .for_profile = !files->query->as_addr2line};
    resolver->slots = allocate(resolver->main.units.count, sizeof *resolver->slots);
    read_address_ranges(resolver, code);
    return resolver;
}

uint64_t dwarf_resolver_get_size(const struct dwarf_resolver *resolver)
{
    const struct section *sections = resolver->main.sections;
    return sections[SECTION_INFO].size + sections[SECTION_LINE].size;
}

/* Clang omits its units from .debug_aranges. */
static void read_unlisted_ranges(struct dwarf_resolver *resolver)
{
    struct reader_set *set = &resolver->readers[0];
    for (size_t i = 0; i < resolver->main.units.count; i++) {
        const struct unit_header *header = &resolver->main.units.items[i];
        if (resolver->slots[i].has_ranges ||
            (header->type != DW_UT_compile && header->type != DW_UT_skeleton))
            continue;
        const struct unit_reader *reader = reader_set_get_reader(set, &resolver->main, header);
        if (reader)
            die_add_ranges(reader, reader->root, &resolver->unit_ranges, ~i);
        reader_set_clear(set);
    }
    if (set->is_corrupt)
        warn_corrupt_dwarf(resolver);
    range_map_build_index(&resolver->unit_ranges);
    resolver->all_units_have_ranges = true;
}

struct request {
    const struct unit_header *unit;
    struct dwarf_chain *chain;
};

struct batch {
    struct dwarf_resolver *resolver;
    ARRAY(struct request) requests;
    ARRAY(size_t) unit_starts; /* indexes into `requests`, then requests.count */
};

static struct unit_reader *open_die_reader(struct dwarf_resolver *resolver,
                                           struct unit_reader *reader, struct split_unit *split)
{
    const char *split_name = reader ? split_get_file_name(reader) : nullptr;
    if (!split_name)
        return reader;
    if (split_unit_open(split, &resolver->package, reader))
        return split->reader;
    if (!atomic_flag_test_and_set(&resolver->warned))
        log_message(
            "inlined functions of %s are not shown: %s is missing or is from another build; "
            "pass its directory as --debug-dir",
            resolver->files->path, split_name);
    return reader;
}

static void resolve_unit_requests(void *context, size_t task, size_t thread)
{
    const struct batch *batch = context;
    struct dwarf_resolver *resolver = batch->resolver;
    const struct request *first = batch->requests.items + batch->unit_starts.items[task],
                         *end = batch->requests.items + batch->unit_starts.items[task + 1];
    struct unit_slot *slot = &resolver->slots[first->unit - resolver->main.units.items];
    struct unit *unit = slot->unit = slot->unit ? slot->unit : allocate(1, sizeof *unit);
    struct reader_set *set = &resolver->readers[thread];
    if (set->open.count > MAX_IDLE_READERS)
        reader_set_clear(set);
    set->is_corrupt = unit->is_corrupt;
    CLEANUP(split_unit_deinit) struct split_unit split = {};
    struct unit_reader *reader =
        open_die_reader(resolver, reader_set_get_reader(set, &resolver->main, first->unit), &split);
    for (const struct request *request = first; !set->is_corrupt && request < end; request++)
        unit_resolve_chain(unit, reader, request->chain);
    unit->is_corrupt = set->is_corrupt;
    if (!unit->is_corrupt)
        return;
    warn_corrupt_dwarf(resolver);
    for (const struct request *request = first; request < end; request++)
        request->chain->count = 0;
}

/* Scheduling the largest units first balances the load between threads. */
static int compare_by_descending_unit_size(const void *left, const void *right)
{
    const struct unit_header *a = ((const struct request *)left)->unit,
                             *b = ((const struct request *)right)->unit;
    return a->size != b->size ? COMPARE(b->size, a->size) : COMPARE(a->offset, b->offset);
}

void dwarf_resolver_resolve_chains(struct dwarf_resolver *resolver, struct dwarf_chain *chains,
                                   size_t count)
{
    struct batch batch = {.resolver = resolver};
    for (size_t i = 0; i < count && !resolver->all_units_have_ranges; i++)
        if (!chains[i].outside_functions &&
            !range_map_find(&resolver->unit_ranges, chains[i].address))
            read_unlisted_ranges(resolver);
    for (size_t i = 0; i < count; i++) {
        const struct range *range = range_map_find(&resolver->unit_ranges, chains[i].address);
        if (range)
            array_push(&batch.requests,
                       (struct request){&resolver->main.units.items[~range->value], &chains[i]});
    }
    array_sort(&batch.requests, compare_by_descending_unit_size);
    for (size_t i = 0; i < batch.requests.count; i++)
        if (!i || batch.requests.items[i].unit != batch.requests.items[i - 1].unit)
            array_push(&batch.unit_starts, i);
    array_push(&batch.unit_starts, batch.requests.count);
    run_parallel_tasks(batch.unit_starts.count - 1, resolve_unit_requests, &batch);
    array_deinit(&batch.requests);
    array_deinit(&batch.unit_starts);
}
