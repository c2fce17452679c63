#include "report/analysis/compare_details.h"

#include "common/base/text.h"
#include "report/analysis/function_match.h"
#include "report/model/memory_samples.h"
#include "report/model/totals.h"

#include <inttypes.h>

/* The subject is chosen after the last run, among this many matches of each run. */
constexpr size_t MAX_SUBJECT_CANDIDATES = 8;
/* Bounds the work of aligning the lines of one function. */
constexpr size_t MAX_ALIGNED_LINES = 1000;

struct run {
    struct comparison_details *details;
    const struct model *model;
    const uint32_t *ids;
    enum side side;
};

void comparison_details_init(struct comparison_details *details, struct detail_request request)
{
    *details = (struct comparison_details){.request = request};
    tree_init(&details->calls);
}

void comparison_details_deinit(struct comparison_details *details)
{
    string_pool_deinit(&details->strings);
    table_deinit(&details->rows);
    array_deinit(&details->nodes);
    tree_deinit(&details->calls);
}

void series_add_model_run(struct series *series, const struct model *model, uint64_t weight)
{
    if (model->metric != METRIC_TIME) {
        series_add_weight(series, model->has_variances ? 0 : (double)weight,
                          model->has_variances ? model_get_variance(model, weight) : 0);
        return;
    }
    const struct cost *run = &model->total;
    uint64_t sample_weight = run->samples ? cost_get_cpu_ns(run) / run->samples : 0;
    series_add_run(series, (double)weight, (double)MAX(sample_weight, model->period_ns),
                   (double)run->weight);
}

static struct detail_change *add_time(const struct run *run, const struct detail_change *key,
                                      uint64_t self_weight, uint64_t total_weight)
{
    struct detail_change *row = table_intern_row(&run->details->rows, key);
    row->run_self += self_weight;
    row->run_total += total_weight;
    return row;
}

struct node_weights {
    uint64_t self, total;
};

static void add_nodes(const struct run *run)
{
    struct comparison_details *details = run->details;
    struct tree *merged = &details->calls;
    const struct tree *calls = &run->model->calls;
    AUTO_FREE node_id *copies = allocate(calls->nodes.count, sizeof *copies);
    AUTO_ARRAY ARRAY(struct node_weights) weights = {};
    array_extend_to(&weights, merged->nodes.count);
    for (node_id id = 1; id < calls->nodes.count; id++) {
        node_id parent = copies[calls->nodes.items[id].parent];
        uint32_t label = run->ids[calls->nodes.items[id].label];
        const struct cost *self = tree_get_self(calls, id);
        bool is_recursive = parent && merged->nodes.items[parent].label == label;
        copies[id] = is_recursive ? parent : tree_intern_child(merged, parent, label);
        if (!run->model->has_variances)
            tree_add_self(merged, copies[id], self);
        array_extend_to(&weights, merged->nodes.count);
        weights.items[copies[id]].self += self->weight;
        weights.items[copies[id]].total += is_recursive ? 0 : tree_get_total(calls, id)->weight;
    }
    array_extend_to(&details->nodes, merged->nodes.count);
    for (node_id id = 1; id < merged->nodes.count; id++) {
        struct node_series *node = &details->nodes.items[id];
        series_add_model_run(&node->self[run->side], run->model, weights.items[id].self);
        series_add_model_run(&node->total[run->side], run->model, weights.items[id].total);
    }
}

/* Adds the lines of `function`, or all lines if it is 0. */
static void add_lines(const struct run *run, function_id function)
{
    const struct model *model = run->model;
    struct string_pool *strings = &run->details->strings;
    AUTO_ARRAY line_total_array lines = {};
    model_collect_lines(model, function, &lines);
    array_for_each(line, &lines) {
        module_id module = model->profile.functions.items[line->function].module;
        const char *file = path_get_basename(model_get_string(model, line->file));
        struct detail_change key = {.kind = DETAIL_LINE,
                                    .subject = run->ids[function],
                                    .id = run->ids[line->function],
                                    .file = string_pool_add(strings, file),
                                    .line = line->line};
        const struct module *build = &model->profile.modules.items[module];
        AUTO_FREE char *identity =
            string_format("%s %" PRIu64, model_get_string(model, build->build_id), build->mtime_ns);
        add_time(run, &key, line->self.weight, line->total.weight)->builds[run->side] =
            string_pool_add(strings, identity);
    }
}

static void add_neighbours(const struct run *run, function_id function, enum detail_kind kind)
{
    AUTO_ARRAY neighbour_array neighbours = {};
    (kind == DETAIL_CALLER ? model_collect_callers : model_collect_callees)(run->model, function,
                                                                            &neighbours);
    array_for_each(neighbour, &neighbours) {
        struct detail_change key = {
            .kind = kind, .subject = run->ids[function], .id = run->ids[neighbour->function]};
        add_time(run, &key, 0, neighbour->cost.weight);
    }
}

static void add_subjects(const struct run *run)
{
    const char *requested = run->details->request.function;
    AUTO_ARRAY ranking found = {};
    find_functions(run->model, requested, &found);
    for (size_t i = 0; i < MIN(found.count, MAX_SUBJECT_CANDIDATES); i++) {
        function_id function = found.items[i].id;
        const struct function_total *times = &run->model->by_function[function];
        struct detail_change key = {
            .kind = DETAIL_SUBJECT, .subject = run->ids[function], .id = run->ids[function]};
        add_time(run, &key, times->self.weight, times->total.weight)->match =
            match_function_name(run->model, function, requested);
        add_neighbours(run, function, DETAIL_CALLER);
        add_neighbours(run, function, DETAIL_CALLEE);
        add_lines(run, function);
    }
}

void comparison_details_add_run(struct comparison_details *details, const struct model *model,
                                const uint32_t *ids, enum side side)
{
    struct run run = {details, model, ids, side};
    if (details->request.has_tree)
        add_nodes(&run);
    if (details->request.has_lines)
        add_lines(&run, 0);
    if (details->request.function)
        add_subjects(&run);
    array_for_each(row, &details->rows) {
        series_add_model_run(&row->self_series[side], model, row->run_self);
        series_add_model_run(&row->total_series[side], model, row->run_total);
        row->run_self = row->run_total = 0;
    }
}

/* The lines of one function in one file. */
struct line_group {
    uint32_t subject, function;
    string_id file;
    uint32_t unused;
    /* Not part of the key: */
    id_array rows[SIDE_COUNT];
};

/* Returns the offset from old to new line numbers that matches the most sampled lines, and among
 * those the most time. An offset other than 0 must match more lines than 0 does. */
static int64_t find_line_offset(const struct detail_change *rows, const struct line_group *group)
{
    struct candidate {
        int64_t offset;
        size_t line_count;
        double common_weight;
    };
    TABLE_KEYED_BEFORE(struct candidate, line_count) candidates = {};
    table_intern(&candidates, &(struct candidate){});
    array_for_each(old_id, &group->rows[SIDE_OLD])
        array_for_each(new_id, &group->rows[SIDE_NEW]) {
            struct candidate key = {.offset = (int64_t)rows[*new_id].line - rows[*old_id].line};
            struct candidate *candidate = table_intern_row(&candidates, &key);
            candidate->line_count++;
            candidate->common_weight += MIN(rows[*old_id].total_series[SIDE_OLD].sum,
                                            rows[*new_id].total_series[SIDE_NEW].sum);
        }
    struct candidate best = candidates.items[0];
    array_for_each(candidate, &candidates)
        if (candidate->line_count > best.line_count ||
            (best.offset && candidate->line_count == best.line_count &&
             candidate->common_weight > best.common_weight))
            best = *candidate;
    table_deinit(&candidates);
    return best.offset;
}

/* Moves the old side of each line of `group` to the row of its number plus `offset`. */
static void shift_old_lines(struct comparison_details *details, const struct line_group *group,
                            int64_t offset)
{
    AUTO_ARRAY ARRAY(struct detail_change) old_rows = {};
    array_for_each(id, &group->rows[SIDE_OLD]) {
        struct detail_change *row = &details->rows.items[*id];
        array_push(&old_rows, *row);
        row->self_series[SIDE_OLD] = row->total_series[SIDE_OLD] = (struct series){};
    }
    array_for_each(old, &old_rows) {
        struct detail_change key = {.kind = DETAIL_LINE,
                                    .subject = old->subject,
                                    .id = old->id,
                                    .file = old->file,
                                    .line = (uint32_t)(old->line + offset)};
        struct detail_change *row = table_intern_row(&details->rows, &key);
        row->old_line = old->line;
        row->self_series[SIDE_OLD] = old->self_series[SIDE_OLD];
        row->total_series[SIDE_OLD] = old->total_series[SIDE_OLD];
    }
}

static void align_group(struct comparison_details *details, const struct line_group *group)
{
    const id_array *old_ids = &group->rows[SIDE_OLD], *new_ids = &group->rows[SIDE_NEW];
    const struct detail_change *rows = details->rows.items;
    if (!old_ids->count || !new_ids->count ||
        MAX(old_ids->count, new_ids->count) > MAX_ALIGNED_LINES ||
        rows[old_ids->items[0]].builds[SIDE_OLD] == rows[new_ids->items[0]].builds[SIDE_NEW])
        return;
    int64_t offset = find_line_offset(rows, group);
    array_for_each(id, old_ids)
        if (rows[*id].line + offset < 1 || rows[*id].line + offset > UINT32_MAX)
            return;
    if (offset)
        shift_old_lines(details, group, offset);
}

/* An edit above a function changes all its line numbers. A profile has no source text, so each
 * function of a rebuilt module is aligned by the pattern of its sampled lines. */
static void align_lines(struct comparison_details *details)
{
    TABLE_KEYED_BEFORE(struct line_group, rows) groups = {};
    for (uint32_t id = 0; id < details->rows.count; id++) {
        const struct detail_change *row = &details->rows.items[id];
        if (row->kind != DETAIL_LINE || !row->line)
            continue;
        struct line_group key = {.subject = row->subject, .function = row->id, .file = row->file};
        struct line_group *group = table_intern_row(&groups, &key);
        for (enum side side = 0; side < SIDE_COUNT; side++)
            if (row->builds[side])
                array_push(&group->rows[side], id);
    }
    array_for_each(group, &groups) {
        align_group(details, group);
        array_deinit(&group->rows[SIDE_OLD]);
        array_deinit(&group->rows[SIDE_NEW]);
    }
    table_deinit(&groups);
}

static void choose_subject(struct comparison_details *details)
{
    AUTO_ARRAY ranking ranks = {};
    array_for_each(row, &details->rows)
        if (row->kind == DETAIL_SUBJECT)
            array_push(&ranks,
                       (struct rank){row->match,
                                     (uint64_t)(row->total.old_weight + row->total.new_weight),
                                     row->id});
    ranking_sort(&ranks);
    details->subject = ranks.count ? ranks.items[0].id : 0;
}

void comparison_details_finish(struct comparison_details *details, const struct noise *noise)
{
    align_lines(details);
    /* The variance is that of the functions, but there may be more rows to correct for. */
    struct noise row_noise = {.runs = {noise->runs[SIDE_OLD], noise->runs[SIDE_NEW]}};
    array_for_each(row, &details->rows)
        noise_add_series(&row_noise, row->total_series);
    for (node_id id = 1; id < details->nodes.count; id++)
        noise_add_series(&row_noise, details->nodes.items[id].total);
    details->noise = *noise;
    details->noise.tests = MAX(row_noise.tests, noise->tests);
    array_for_each(row, &details->rows) {
        row->self = classify_change(&details->noise, row->self_series);
        row->total = classify_change(&details->noise, row->total_series);
    }
    choose_subject(details);
    tree_finish(&details->calls);
}
