/* Applies a selection and accumulates its samples. */
#include "report/model/dormant_threads.h"
#include "report/model/filter.h"
#include "report/model/frame_times.h"
#include "report/model/library_frames.h"
#include "report/model/memory_samples.h"
#include "report/model/shown_stacks.h"
#include "report/model/totals.h"

static constexpr int PREFETCH_DISTANCE = 24;

/* The running samples of one stack. It is half the size of a cost, which saves cache misses. */
struct stack_sum {
    uint64_t weight, samples;
};

struct sample_accumulator {
    struct model *model;
    struct stack_sum *sums; /* by stack_id */
    TABLE(struct wait_total, offsetof(struct wait_total, system_call) + sizeof(string_id)) waits;
    /* Each of these may be nullptr: */
    struct grouper *grouper;
    const struct scan_observer *observer;
    struct thread_history *histories;
};

static void accumulate_samples(void *context, const struct sample *samples, size_t count)
{
    struct sample_accumulator *sample_accumulator = context;
    struct stack_sum *sums = sample_accumulator->sums;
    struct cost *by_thread = sample_accumulator->model->by_thread;
    for (const struct sample *sample = samples; sample < samples + count; sample++) {
        if (samples + count - sample > PREFETCH_DISTANCE)
            __builtin_prefetch(&sums[sample[PREFETCH_DISTANCE].stack]);
        cost_add_sample(&by_thread[sample->thread], sample);
        if (sample->state == STATE_RUNNING) {
            sums[sample->stack].weight += sample->weight;
            sums[sample->stack].samples += sample->count;
        } else {
            struct wait_total wait = {sample->stack, sample->state, sample->system_call, 0};
            table_intern_row(&sample_accumulator->waits, &wait)->ns += sample->weight_ns;
        }
    }
    if (sample_accumulator->grouper)
        grouper_add_samples(sample_accumulator->grouper, samples, count);
    if (sample_accumulator->model->subset)
        sample_subset_add(sample_accumulator->model->subset, samples, count);
}

static void observe_samples(void *context, const struct sample *samples, size_t count)
{
    const struct sample_accumulator *sample_accumulator = context;
    const struct scan_observer *observer = sample_accumulator->observer;
    if (observer)
        observer->visit(observer->context, samples, count);
    if (sample_accumulator->histories)
        thread_histories_add_samples(sample_accumulator->histories, samples, count);
}

static void append_function_labels(void *context, location_id location, id_array *labels)
{
    const struct model *model = context;
    const struct source_location *sources = model->profile.source_locations.items;
    for (source_location_id id = model->profile.locations.items[location].source_location; id;
         id = sources[id].inlined_at)
        if (model->inlines || !sources[id].inlined_at)
            array_push(labels, model_get_function_at(model, id));
}

struct blocked_time {
    function_id function;
    string_id system_call;
    uint64_t ns;
};

static void find_system_calls(struct model *model)
{
    TABLE_KEYED_BEFORE(struct blocked_time, ns) times = {};
    array_for_each(wait, &model->waits) {
        function_id function = model->calls.nodes.items[model->node_of_stack[wait->stack]].label;
        if (wait->state == STATE_BLOCKED)
            table_intern_row(&times, &(struct blocked_time){function, wait->system_call, 0})->ns +=
                wait->ns;
    }
    AUTO_FREE uint64_t *longest_ns = allocate(model->profile.functions.count, sizeof *longest_ns);
    array_for_each(time, &times)
        if (time->ns > longest_ns[time->function]) {
            longest_ns[time->function] = time->ns;
            model->by_function[time->function].system_call = time->system_call;
        }
    table_deinit(&times);
}

static void compute_function_totals(struct model *model)
{
    model->node_of_stack = model_build_tree(model, &model->calls, append_function_labels, model);
    model->total = *tree_get_total(&model->calls, 0);
    model->by_function =
        compute_label_totals(&model->calls, model->profile.functions.count, &model->functions);
    find_system_calls(model);
}

static void clear_function_totals(struct model *model)
{
    free(model->by_function);
    free(model->node_of_stack);
    array_deinit(&model->functions);
    tree_deinit(&model->calls);
}

void model_deinit_totals(struct model *model)
{
    free(model->by_thread);
    free(model->waits.items);
    array_deinit(&model->stack_costs);
    array_deinit(&model->groups);
    sample_subset_destroy(model->subset);
    clear_function_totals(model);
}

static void clear_selection(struct model *model)
{
    filter_destroy(model->filter);
    free(model->shown_stacks);
    free(model->site_stacks);
    model_deinit_totals(model);
}

static struct sample_accumulator begin_totals(struct model *model)
{
    return (struct sample_accumulator){
        .model = model, .sums = allocate(model->profile.stacks.count, sizeof(struct stack_sum))};
}

/* Moves the accumulated rows into the model, which must have no waits and no function totals. */
static void finish_totals(struct sample_accumulator *sample_accumulator)
{
    struct model *model = sample_accumulator->model;
    for (stack_id id = 1; id < model->profile.stacks.count; id++) {
        struct stack_sum sum = sample_accumulator->sums[id];
        if (sum.weight || sum.samples)
            array_push(&model->stack_costs,
                       (struct stack_cost){id, {.weight = sum.weight, .samples = sum.samples}});
    }
    free(sample_accumulator->sums);
    if (sample_accumulator->grouper)
        model->groups = grouper_finish(sample_accumulator->grouper);
    model->waits.items = sample_accumulator->waits.items;
    model->waits.count = sample_accumulator->waits.count;
    hash_index_deinit(&sample_accumulator->waits.index);
    array_for_each(wait, &model->waits) {
        struct stack_cost item = {.stack = wait->stack};
        cost_add_sample(&item.cost, &(struct sample){.weight_ns = wait->ns, .state = wait->state});
        if (wait->ns)
            array_push(&model->stack_costs, item);
    }
    compute_function_totals(model);
}

static bool accumulate_rows(struct sample_accumulator *sample_accumulator, enum row_subset subset,
                            struct error *error)
{
    struct scan_request request = {subset, accumulate_samples,
                                   subset <= ROWS_SAMPLED ? observe_samples : nullptr,
                                   sample_accumulator};
    return filter_scan_rows(sample_accumulator->model, &request, error);
}

/* A dormant thread has no sample. So the scan that finds these threads can accumulate the samples,
 * and only the other rows have to be read again. */
static bool accumulate_without_dormant_threads(struct sample_accumulator *sample_accumulator,
                                               struct error *error)
{
    struct model *model = sample_accumulator->model;
    enum row_subset remaining = model->are_dormant_threads_known ? ROWS_ALL : ROWS_UNSAMPLED;
    if (!model->are_dormant_threads_known) {
        sample_accumulator->histories = thread_histories_create(&model->profile);
        model->are_dormant_threads_known = accumulate_rows(sample_accumulator, ROWS_SAMPLED, error);
        if (model->are_dormant_threads_known)
            find_dormant_threads(&model->profile, sample_accumulator->histories,
                                 &model->dormant_threads);
        free(sample_accumulator->histories);
        sample_accumulator->histories = nullptr;
    }
    array_for_each(thread, &model->dormant_threads)
        filter_exclude_thread(model->filter, *thread);
    model->dormant_count = model->dormant_threads.count;
    return model->are_dormant_threads_known &&
           accumulate_rows(sample_accumulator, remaining, error);
}

static bool compute_totals(struct model *model, const struct selection *selection,
                           const struct scan_observer *observer, struct error *error)
{
    model->by_thread = allocate(model->profile.threads.count, sizeof *model->by_thread);
    model->dormant_count = 0;
    struct sample_accumulator sample_accumulator = begin_totals(model);
    sample_accumulator.observer = observer;
    if (selection->grouping)
        sample_accumulator.grouper = grouper_create(model, selection->grouping);
    model->subset = selection->keeps_subset && model->has_clock
                        ? sample_subset_create(model->profile.threads.count)
                        : nullptr;
    bool is_scanned;
    if (model->metric != METRIC_TIME)
        is_scanned = scan_memory_samples(model, accumulate_samples, &sample_accumulator, error);
    else if (model->wall && model_has_all_waits(model) && selection->omits_dormant_threads &&
             !selection->threads.count && !selection->pids.count && !selection->only_thread)
        is_scanned = accumulate_without_dormant_threads(&sample_accumulator, error);
    else
        is_scanned = accumulate_rows(&sample_accumulator, ROWS_ALL, error);
    finish_totals(&sample_accumulator);
    return is_scanned;
}

bool model_derive_totals(struct model *derived, const struct model *model, enum metric metric,
                         bool has_variances, struct error *error)
{
    *derived = *model;
    derived->metric = metric;
    derived->has_variances = has_variances;
    derived->stack_costs = (typeof(derived->stack_costs)){};
    derived->functions = (ranking){};
    derived->groups = (sample_group_array){};
    return compute_totals(derived, &(struct selection){.keeps_subset = model->subset}, nullptr,
                          error);
}

const struct recording *model_find_recording_without(const struct model *model, enum metric metric)
{
    array_for_each(recording, &model->profile.recordings)
        if (!recording_has_metric(recording, metric))
            return recording;
    return nullptr;
}

bool model_has_all_waits(const struct model *model)
{
    bool recorded = true;
    array_for_each(recording, &model->profile.recordings)
        recorded &= (recording->flags & RECORDED_WALL) != 0;
    return recorded;
}

bool model_apply_observed_selection(struct model *model, const struct selection *selection,
                                    const struct scan_observer *observer, struct error *error)
{
    const struct recording *lacking = model_find_recording_without(model, selection->metric);
    if (lacking)
        return fail(error, "%s has no %s samples; record it with %s",
                    model_get_string(model, lacking->path),
                    is_heap_metric(selection->metric) ? "heap" : "page-fault",
                    is_heap_metric(selection->metric) ? "csamp run --heap" : "--page-faults");
    bool is_time = selection->metric == METRIC_TIME;
    bool wall = is_time && (selection->time == TIME_WALL ||
                            (selection->time == TIME_AS_RECORDED && model_has_all_waits(model)));
    struct selection resolved = *selection;
    AUTO_ARRAY time_range_array frames = {};
    if (selection->slow_frames || selection->frame_number) {
        if (!collect_frame_ranges(model, selection, &frames, error))
            return false;
        resolved.use_ranges = true;
        resolved.ranges = frames;
    }
    struct filter *filter = filter_create(model, &resolved, wall, error);
    if (!filter)
        return false;
    clear_selection(model);

    model->filter = filter;
    model->metric = selection->metric;
    model->wall = wall;
    model->inlines = selection->inlines;
    model->sort = selection->sort;
    model_build_shown_stacks(model, selection);
    model->hides_libraries = !is_time && !selection->library_frames && !selection->only;
    model->site_stacks = model->hides_libraries ? model_build_site_stacks(model) : nullptr;
    bool is_summarized = is_time || model_summarize_memory(model, error);
    bool has_begun = !observer || observer->begin(observer->context, model, error);
    bool scanned = compute_totals(model, selection, has_begun ? observer : nullptr, error);
    return scanned && is_summarized && has_begun;
}

bool model_apply_selection(struct model *model, const struct selection *selection,
                           struct error *error)
{
    return model_apply_observed_selection(model, selection, nullptr, error);
}

bool model_include_waits(struct model *model, const struct selection *selection,
                         struct error *error)
{
    if (!filter_has_excluded_waits(model->filter))
        return true;
    /* Wall time can omit the dormant threads, with their unattributed CPU time. */
    if (model_has_all_waits(model)) {
        struct selection with_waits = *selection;
        with_waits.time = TIME_WALL;
        return model_apply_selection(model, &with_waits, error);
    }
    model->wall = true;
    filter_include_waits(model->filter);
    clear_function_totals(model);
    struct sample_accumulator sample_accumulator = begin_totals(model);
    bool is_scanned = accumulate_rows(&sample_accumulator, ROWS_WAITS, error);
    finish_totals(&sample_accumulator);
    return is_scanned;
}

void model_deinit(struct model *model)
{
    clear_selection(model);
    if (model->sample_index)
        sample_index_deinit(model->sample_index);
    free(model->sample_index);
    free(model->dormant_threads.items);
    free(model->allocations.items);
    free(model->canonical_functions);
    free(model->labels);
    profile_deinit(&model->profile);
    *model = (struct model){};
}
