#include "report/model/filter.h"

#include "common/base/search.h"
#include "common/base/text.h"
#include "report/model/memory_samples.h"
#include "report/system/pattern.h"

#include <inttypes.h>

/* Linux truncates thread names to this length. */
static constexpr int KERNEL_NAME_BYTES = 15;

/* A thread's selected times: sorted ranges that do not overlap. */
struct thread_times {
    size_t first, end; /* in filter.ranges */
    bool is_selected;
};

struct name_matcher {
    char *text; /* nullptr if the option was not given */
    struct pattern *pattern;
};

struct filter {
    bool has_excluded_waits; /* a scan has skipped a wait because `wall` is not set */
    bool wall, selects_all_times;
    struct thread_times *threads;
    time_range_array ranges;
    struct name_matcher focus, ignore, only;
    uint8_t *stack_flags; /* nullptr if every stack is selected */
};

static bool thread_name_matches(const char *requested, const char *name)
{
    return strlen(name) == KERNEL_NAME_BYTES ? text_starts_with(requested, name)
                                             : strcmp(requested, name) == 0;
}

bool model_thread_matches(const struct model *model, thread_id thread, const char *requested)
{
    char number[16];
    snprintf(number, sizeof number, "%" PRIu32, model->profile.threads.items[thread].tid);
    return strcmp(requested, number) == 0 ||
           thread_name_matches(requested, model_get_thread_name(model, thread));
}

static bool is_thread_selected(const struct model *model, const struct selection *selection,
                               thread_id id)
{
    bool is_process_selected = !selection->pids.count;
    array_for_each(pid, &selection->pids)
        is_process_selected |= *pid == model->profile.threads.items[id].pid;
    if (!is_process_selected || (selection->only_thread && id != selection->only_thread))
        return false;
    array_for_each(requested, &selection->threads)
        if (model_thread_matches(model, id, *requested))
            return true;
    return !selection->threads.count;
}

static int compare_by_recording_and_start(const void *left, const void *right)
{
    const struct time_range *a = left, *b = right;
    return a->recording != b->recording ? COMPARE(a->recording, b->recording)
                                        : COMPARE(a->from_ns, b->from_ns);
}

/* Converts the selection's clock times and --last to a range of times since 1970. */
static struct time_range resolve_clock_bounds(const struct profile *profile,
                                              const struct selection *selection)
{
    struct time_range bounds = {.to_ns = UINT64_MAX};
    if (selection->from_clock.is_set)
        bounds.from_ns = clock_time_resolve(&selection->from_clock, profile);
    if (selection->to_clock.is_set)
        bounds.to_ns = clock_time_resolve(&selection->to_clock, profile);
    uint64_t end_ns = profile_get_end_unix_ns(profile);
    if (selection->last_ns)
        bounds.from_ns = MAX(bounds.from_ns, subtract_saturating(end_ns, selection->last_ns));
    return bounds;
}

/* Clips `range` to --from and --to and merges it into `times`. Ranges must be added in order of
 * start time. */
static void add_range(struct filter *filter, const struct selection *selection,
                      struct time_range range, struct thread_times *times)
{
    range.from_ns = MAX(range.from_ns, selection->from_ns);
    if (selection->to_ns)
        range.to_ns = MIN(range.to_ns, selection->to_ns);
    if (range.from_ns >= range.to_ns)
        return;
    struct time_range *last = times->end ? &filter->ranges.items[times->end - 1] : nullptr;
    if (last && range.from_ns <= last->to_ns) {
        last->to_ns = MAX(last->to_ns, range.to_ns);
        return;
    }
    if (!last)
        times->first = filter->ranges.count;
    array_push(&filter->ranges, range);
    times->end = filter->ranges.count;
}

static void select_threads_and_times(struct filter *filter, const struct model *model,
                                     const struct selection *selection)
{
    const struct profile *profile = &model->profile;
    AUTO_ARRAY time_range_array sorted = {};
    if (selection->use_ranges)
        array_append(&sorted, selection->ranges.items, selection->ranges.count);
    else
        for (uint32_t i = 0; i < profile->recordings.count; i++)
            array_push(&sorted, (struct time_range){0, UINT64_MAX, i});
    array_sort(&sorted, compare_by_recording_and_start);
    AUTO_FREE struct thread_times *times = allocate(profile->recordings.count, sizeof *times);
    struct time_range bounds = resolve_clock_bounds(profile, selection);
    array_for_each(range, &sorted) {
        uint64_t start_ns = profile->recordings.items[range->recording].start_unix_ns;
        range->from_ns = MAX(range->from_ns, subtract_saturating(bounds.from_ns, start_ns));
        range->to_ns = MIN(range->to_ns, subtract_saturating(bounds.to_ns, start_ns));
        add_range(filter, selection, *range, &times[range->recording]);
    }

    filter->threads = allocate(profile->threads.count, sizeof *filter->threads);
    for (thread_id id = 0; id < profile->threads.count; id++)
        if (is_thread_selected(model, selection, id)) {
            filter->threads[id] = times[profile->threads.items[id].recording];
            filter->threads[id].is_selected = true;
        }
    filter->selects_all_times = !selection->use_ranges && !selection_has_time_bounds(selection);
}

void filter_exclude_thread(struct filter *filter, thread_id thread)
{
    filter->threads[thread] = (struct thread_times){};
}

static bool name_matcher_init(struct name_matcher *matcher, const char *option, const char *text,
                              struct error *error)
{
    if (text && (matcher->pattern = pattern_create(option, text, error)))
        matcher->text = string_copy(text);
    return !text || matcher->pattern;
}

static void name_matcher_deinit(struct name_matcher *matcher)
{
    if (matcher->pattern)
        pattern_destroy(matcher->pattern);
    free(matcher->text);
}

/* An exact `name` or `label` also matches, even if it contains regular-expression
 * metacharacters. */
static bool name_matches(const struct name_matcher *matcher, const char *name, const char *label)
{
    return matcher->text && (pattern_matches(matcher->pattern, name) ||
                             strcmp(matcher->text, name) == 0 || strcmp(matcher->text, label) == 0);
}

uint8_t filter_match_name(const struct filter *filter, const char *name, const char *label)
{
    return (name_matches(&filter->focus, name, label) ? MATCHES_FOCUS : 0) |
           (name_matches(&filter->ignore, name, label) ? MATCHES_IGNORE : 0);
}

uint8_t *filter_match_functions(const struct filter *filter, const struct model *model)
{
    uint8_t *match_flags = allocate(model->profile.functions.count, 1);
    for (function_id id = 1; id < model->profile.functions.count; id++)
        match_flags[id] = filter_match_name(filter, model_get_function_name(model, id),
                                            model_get_function_label(model, id));
    return match_flags;
}

bool *filter_match_only_pattern(const struct filter *filter, const struct model *model)
{
    bool *is_matched = allocate(model->profile.functions.count, sizeof *is_matched);
    for (function_id id = 1; id < model->profile.functions.count; id++)
        is_matched[id] = name_matches(&filter->only, model_get_function_name(model, id),
                                      model_get_function_label(model, id));
    return is_matched;
}

bool filter_has_patterns(const struct filter *filter)
{
    return filter->focus.text || filter->ignore.text;
}

bool filter_accepts_flags(const struct filter *filter, uint8_t match_flags)
{
    return match_flags == (filter->focus.text ? MATCHES_FOCUS : 0);
}

bool filter_accepts_stack(const struct filter *filter, stack_id stack)
{
    return !filter->stack_flags || filter_accepts_flags(filter, filter->stack_flags[stack]);
}

static bool select_stacks(struct filter *filter, const struct model *model,
                          const struct selection *selection, struct error *error)
{
    if (!name_matcher_init(&filter->focus, "--focus", selection->focus, error) ||
        !name_matcher_init(&filter->ignore, "--ignore", selection->ignore, error) ||
        !name_matcher_init(&filter->only, "--only", selection->only, error))
        return false;
    if (!filter_has_patterns(filter))
        return true;
    const struct profile *profile = &model->profile;
    AUTO_FREE uint8_t *function_flags = filter_match_functions(filter, model);
    AUTO_FREE uint8_t *source_flags = allocate(profile->source_locations.count, 1);
    for (source_location_id id = 1; id < profile->source_locations.count; id++) {
        const struct source_location *source_id = &profile->source_locations.items[id];
        source_flags[id] = source_flags[source_id->inlined_at];
        if (selection->inlines || !source_id->inlined_at)
            source_flags[id] |= function_flags[source_id->function];
    }
    uint8_t *match_flags = filter->stack_flags = allocate(profile->stacks.count, 1);
    for (stack_id id = 1; id < profile->stacks.count; id++) {
        const struct stack_node *node = &profile->stacks.items[id];
        match_flags[id] = match_flags[node->parent] |
                          source_flags[profile->locations.items[node->location].source_location];
    }
    return true;
}

struct filter *filter_create(const struct model *model, const struct selection *selection,
                             bool wall, struct error *error)
{
    struct filter *filter = allocate(1, sizeof *filter);
    filter->wall = wall;
    select_threads_and_times(filter, model, selection);
    if (select_stacks(filter, model, selection, error))
        return filter;
    filter_destroy(filter);
    return nullptr;
}

bool filter_has_excluded_waits(const struct filter *filter)
{
    return filter->has_excluded_waits;
}

void filter_include_waits(struct filter *filter)
{
    filter->wall = true;
    filter->has_excluded_waits = false;
}

void filter_destroy(struct filter *filter)
{
    if (!filter)
        return;
    name_matcher_deinit(&filter->focus);
    name_matcher_deinit(&filter->ignore);
    name_matcher_deinit(&filter->only);
    free(filter->threads);
    free(filter->ranges.items);
    free(filter->stack_flags);
    free(filter);
}

/* Returns the index of the first range of `thread` that ends after `time_ns`, or the end index of
 * its ranges. */
static size_t find_first_range_after(const struct filter *filter, thread_id thread,
                                     uint64_t time_ns)
{
    const struct thread_times *times = &filter->threads[thread];
    return times->first +
           find_partition_point(i, times->end - times->first,
                                filter->ranges.items[times->first + i].to_ns <= time_ns);
}

bool model_selects_interval(const struct model *model, thread_id thread, uint64_t from_ns,
                            uint64_t to_ns)
{
    const struct filter *filter = model->filter;
    size_t index = find_first_range_after(filter, thread, from_ns);
    return index < filter->threads[thread].end && filter->ranges.items[index].from_ns < to_ns;
}

bool model_selects_time(const struct model *model, thread_id thread, uint64_t time_ns)
{
    return model_selects_interval(model, thread, time_ns, time_ns + 1);
}

struct scan {
    const struct model *model;
    const struct scan_request *request;
    uint64_t scanned_count;
    ARRAY(struct sample) kept;
};

static void append_clipped_wait(struct scan *scan, struct sample wait)
{
    const struct filter *filter = scan->model->filter;
    uint64_t start_ns = wait.time_ns;
    uint64_t end_ns = start_ns + MIN(wait.weight_ns, UINT64_MAX - start_ns);
    for (size_t index = find_first_range_after(filter, wait.thread, start_ns);
         index < filter->threads[wait.thread].end && filter->ranges.items[index].from_ns < end_ns;
         index++) {
        wait.time_ns = MAX(start_ns, filter->ranges.items[index].from_ns);
        wait.weight_ns = MIN(end_ns, filter->ranges.items[index].to_ns) - wait.time_ns;
        array_push(&scan->kept, wait);
    }
}

/* Returns true if the filter would leave `samples` unchanged. This common case avoids a copy. */
static bool accepts_all_samples(const struct filter *filter, const struct sample *samples,
                                size_t count)
{
    if (!filter->selects_all_times || filter->stack_flags)
        return false;
    for (const struct sample *sample = samples; sample < samples + count; sample++)
        if (!sample->stack || !sample->count || !filter->threads[sample->thread].is_selected)
            return false;
    return true;
}

static void filter_samples(void *context, const struct sample *samples, size_t count)
{
    struct scan *scan = context;
    const struct model *model = scan->model;
    const struct filter *filter = model->filter;
    const struct scan_request *request = scan->request;
    scan->scanned_count += count;
    if (request->visit_unfiltered)
        request->visit_unfiltered(request->context, samples, count);
    if (model_progress_callback && request->subset <= ROWS_SAMPLED)
        model_progress_callback("reading samples", scan->scanned_count,
                                MAX(model->profile.health.samples, scan->scanned_count));
    if (!model->shown_stacks && accepts_all_samples(filter, samples, count)) {
        request->visit(request->context, samples, count);
        return;
    }
    scan->kept.count = 0;
    for (const struct sample *sample = samples; sample < samples + count; sample++) {
        if (!sample->count && request->subset == ROWS_SAMPLED)
            continue;
        struct sample kept = *sample;
        if (!kept.stack)
            kept.stack = model->unknown_stack;
        if (!filter->threads[kept.thread].is_selected || !filter_accepts_stack(filter, kept.stack))
            continue;
        kept.stack = model_get_shown_stack(model, kept.stack);
        if (kept.state != STATE_RUNNING) {
            if (filter->wall)
                append_clipped_wait(scan, kept);
            else
                model->filter->has_excluded_waits = true;
        } else if (filter->selects_all_times ||
                   model_selects_time(model, kept.thread, kept.time_ns)) {
            array_push(&scan->kept, kept);
        }
    }
    if (scan->kept.count)
        request->visit(request->context, scan->kept.items, scan->kept.count);
}

bool filter_scan_rows(const struct model *model, const struct scan_request *request,
                      struct error *error)
{
    const struct profile *profile = &model->profile;
    struct scan scan = {.model = model, .request = request};
    bool is_scanned;
    if (request->subset == ROWS_WAITS)
        is_scanned = profile_scan_waits(profile, filter_samples, &scan, error);
    else if (request->subset == ROWS_UNSAMPLED)
        is_scanned = profile_scan_unsampled_time(profile, filter_samples, &scan, error);
    else
        is_scanned = profile_scan_indexed_samples(profile, model->sample_index, nullptr,
                                                  filter_samples, &scan, error);
    free(scan.kept.items);
    return is_scanned;
}

bool model_scan_samples(const struct model *model, sample_visitor *visit, void *context,
                        struct error *error)
{
    if (model->metric != METRIC_TIME)
        return scan_memory_samples(model, visit, context, error);
    return filter_scan_rows(model, &(struct scan_request){.visit = visit, .context = context},
                            error);
}
