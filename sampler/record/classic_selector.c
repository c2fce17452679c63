#include "sampler/record/classic_selector.h"

#include "sampler/record/profile_builder.h"

/* The root's program is a launcher if another has over this many times its samples. */
constexpr uint64_t LAUNCHER_RATIO = 4;

void classic_selector_deinit(struct classic_selector *selector)
{
    classic_selector_clear_samples(selector);
    table_deinit(&selector->programs);
    table_deinit(&selector->processes);
    string_pool_deinit(&selector->strings);
}

void classic_selector_clear_samples(struct classic_selector *selector)
{
    table_deinit(&selector->buckets);
}

static uint32_t intern_program(struct classic_selector *selector,
                               const struct recorded_module *module)
{
    struct classic_program program = {.file_size = module->row.file_size,
                                      .mtime_ns = module->row.mtime_ns,
                                      .code_start = module->code_start,
                                      .code_end = module->code_end};
    program.path = string_pool_add(&selector->strings, module->path);
    program.build_id = string_pool_add(&selector->strings, module->build_id);
    return table_intern(&selector->programs, &program) + 1;
}

/* Moves every count to bucket 0, and then those of `program` to their own buckets. */
static void select_histogram_program(struct classic_selector *selector,
                                     struct classic_histogram *histogram, uint32_t program)
{
    const struct classic_program *row = &selector->programs.items[program - 1];
    selector->covered = program;
    classic_reset_table(histogram);
    if (row->code_start < row->code_end)
        classic_cover_range(histogram, row->code_start, row->code_end);
    array_for_each(bucket, &selector->buckets)
        if (bucket->program == program)
            classic_move_samples(histogram, bucket->address, bucket->sample_count);
}

static void set_process_program(struct classic_selector *selector,
                                struct classic_histogram *histogram, uint32_t pid, uint32_t program)
{
    table_intern_row(&selector->processes, &(struct classic_process){.pid = pid})->program =
        program;
    if (pid != selector->root_pid || program == selector->root_program)
        return;
    if (selector->covered == selector->root_program)
        select_histogram_program(selector, histogram, program);
    selector->root_program = program;
}

void classic_selector_set_root(struct classic_selector *selector,
                               struct classic_histogram *histogram, uint32_t pid,
                               const struct recorded_module *module)
{
    uint32_t program = intern_program(selector, module);
    selector->root_pid = pid;
    if (program != selector->executed)
        set_process_program(selector, histogram, pid, program);
    selector->executed = program;
}

static uint64_t get_priority(const struct classic_selector *selector, uint32_t program)
{
    uint64_t sample_count = program ? selector->programs.items[program - 1].sample_count : 0;
    return program == selector->root_program ? sample_count * LAUNCHER_RATIO : sample_count;
}

static const char *get_program_path(const struct classic_selector *selector, uint32_t program)
{
    return program ? string_pool_get(&selector->strings, selector->programs.items[program - 1].path)
                   : "";
}

/* A library that the root process has executed is its program until it loads a real one. */
static bool is_program(const struct classic_selector *selector,
                       const struct recorded_module *module)
{
    return module->is_program ||
           strcmp(module->path, get_program_path(selector, selector->root_program)) == 0;
}

void classic_selector_count_sample(struct classic_selector *selector,
                                   struct classic_histogram *histogram, uint32_t pid,
                                   const struct recorded_frame *frame)
{
    uint32_t sampled = 0;
    if (frame && is_program(selector, frame->module)) {
        sampled = intern_program(selector, frame->module);
        set_process_program(selector, histogram, pid, sampled);
    }
    uint32_t id = table_find(&selector->processes, &pid);
    uint32_t running = id == NOT_FOUND ? 0 : selector->processes.items[id].program;
    if (running) {
        selector->programs.items[running - 1].sample_count++;
        /* The margin keeps two equally busy programs from alternating at every sample. */
        uint64_t covered_priority = get_priority(selector, selector->covered);
        if (get_priority(selector, running) > covered_priority + covered_priority / 16)
            select_histogram_program(selector, histogram, running);
    }
    if (sampled) {
        struct classic_bucket bucket = {.address = frame->address, .program = sampled};
        table_intern_row(&selector->buckets, &bucket)->sample_count++;
    }
    classic_count_sample(histogram, sampled && sampled == selector->covered ? frame->address : 0);
}

const char *classic_selector_get_followed_path(const struct classic_selector *selector)
{
    return selector->covered == selector->executed ? nullptr
                                                   : get_program_path(selector, selector->covered);
}
