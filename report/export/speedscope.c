/* speedscope's JSON, with one sampled profile for each thread. */
#include "common/base/version.h"
#include "report/export/exports.h"
#include "report/format/digits.h"
#include "report/model/totals.h"

#include <inttypes.h>

/* Above this count, samples and waits are grouped by stack, because a browser cannot load that many
 * individual ones. */
constexpr uint64_t MAX_TIMED_SAMPLES = 500'000;

/* Consecutive time of one thread in one node of the call tree. */
struct span {
    node_id node;
    uint64_t weight;
};

typedef ARRAY(struct span) span_array;

struct timed_span {
    uint64_t time_ns;
    struct span span;
    thread_id thread;
};

struct span_collector {
    const struct model *model;
    ARRAY(struct timed_span) spans;
};

static void append_span(span_array *spans, struct span span)
{
    if (!span.node) /* its stack has no weight */
        return;
    if (spans->count && array_get_last(spans).node == span.node)
        array_get_last(spans).weight += span.weight;
    else
        array_push(spans, span);
}

static void collect_samples(void *context, const struct sample *samples, size_t count)
{
    struct span_collector *collector = context;
    count = MIN(count, MAX_TIMED_SAMPLES + 1 - collector->spans.count);
    for (const struct sample *sample = samples; sample < samples + count; sample++)
        array_push(
            &collector->spans,
            (struct timed_span){sample->time_ns,
                                {collector->model->node_of_stack[sample->stack], sample->weight},
                                sample->thread});
}

static int compare_by_time(const void *left, const void *right)
{
    const struct timed_span *a = left, *b = right;
    return COMPARE(a->time_ns, b->time_ns);
}

/* The groups of one stack, and the link to the next stack that has the same node. */
struct group_run {
    uint32_t first, end;
    uint32_t next_run; /* 0 for none */
};

/* Fills `spans`, which is indexed by thread_id, in the preorder of the call tree. */
static void collect_spans_by_stack(const struct model *model, span_array *spans)
{
    const struct sample_group *groups = model->groups.items;
    AUTO_FREE uint32_t *first_run = allocate(model->calls.nodes.count, sizeof *first_run);
    AUTO_ARRAY ARRAY(struct group_run) runs = {};
    array_extend_to(&runs, 1);
    for (uint32_t first = 0, end = 0; first < model->groups.count; first = end) {
        while (end < model->groups.count && groups[end].stack == groups[first].stack)
            end++;
        uint32_t *link = &first_run[model->node_of_stack[groups[first].stack]];
        array_push(&runs, (struct group_run){first, end, *link});
        *link = (uint32_t)runs.count - 1;
    }
    for (node_id node = 0; (node = tree_get_next_node(&model->calls, node, true));)
        for (uint32_t run = first_run[node]; run; run = runs.items[run].next_run)
            for (uint32_t i = runs.items[run].first; i < runs.items[run].end; i++)
                append_span(&spans[groups[i].thread], (struct span){node, groups[i].weight});
}

/* Returns each function's index in the "frames" array. The caller frees the result. */
static uint32_t *write_frames(struct json *json, const struct model *model)
{
    uint32_t *frame_indexes = allocate(model->profile.functions.count, sizeof *frame_indexes);
    json_begin_object(json, "shared");
    json_begin_array(json, "frames");
    for (uint32_t i = 0; i < model->functions.count; i++) {
        function_id id = model->functions.items[i].id;
        string_id file = model->profile.functions.items[id].file;
        frame_indexes[id] = i;
        json_begin_object(json, nullptr);
        json_write_string(json, "name", model_get_function_label(model, id));
        json_write_string(json, "file",
                          file ? model_get_string(model, file)
                               : model_get_function_module(model, id));
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
    return frame_indexes;
}

static const char *get_unit_name(const struct model *model)
{
    if (is_heap_metric(model->metric))
        return "bytes";
    return model->metric == METRIC_TIME && model->has_clock ? "nanoseconds" : "none";
}

/* The frame indexes of the latest stack as text. Consecutive stacks share most of their callers. */
struct stack_text {
    ARRAY(char) text; /* each index is preceded by a comma */
    ARRAY(struct stack_level {
        node_id node;
        uint32_t text_size; /* up to and including this node */
    }) levels;              /* by depth */
};

static void update_stack_text(struct stack_text *stack, const struct tree_node *nodes,
                              const uint32_t *frame_indexes, node_id node)
{
    size_t level_count = nodes[node].depth + 1, depth = nodes[node].depth;
    array_extend_to(&stack->levels, level_count);
    stack->levels.count = level_count;
    struct stack_level *levels = stack->levels.items;
    for (; levels[depth].node != node; depth--, node = nodes[node].parent)
        levels[depth].node = node;
    stack->text.count = levels[depth].text_size;
    while (++depth < level_count) {
        array_reserve(&stack->text, 1 + MAX_COUNT_DIGITS);
        char *end = stack->text.items + stack->text.count;
        *end++ = ',';
        end = write_decimal_digits(end, frame_indexes[nodes[levels[depth].node].label]);
        stack->text.count = levels[depth].text_size = (uint32_t)(end - stack->text.items);
    }
}

static void write_stacks(struct json *json, const struct model *model,
                         const uint32_t *frame_indexes, const span_array *spans)
{
    struct stack_text stack = {};
    json_begin_array(json, "samples");
    array_for_each(span, spans) {
        update_stack_text(&stack, model->calls.nodes.items, frame_indexes, span->node);
        json_write_formatted_array(json, nullptr, stack.text.items + 1, stack.text.count - 1);
    }
    json_end_array(json);
    free(stack.text.items);
    free(stack.levels.items);
}

static void write_thread(struct json *json, const struct model *model,
                         const uint32_t *frame_indexes, thread_id thread, const span_array *spans)
{
    /* A classic profile has no clock, so its weights are sample counts. */
    uint64_t unit_weight = model->has_clock ? 1 : model->period_ns;
    AUTO_FREE char *name = string_format("%s (%" PRIu32 ")", model_get_thread_name(model, thread),
                                         model->profile.threads.items[thread].tid);
    json_begin_object(json, nullptr);
    json_write_string(json, "type", "sampled");
    json_write_string(json, "name", name);
    json_write_string(json, "unit", get_unit_name(model));
    json_write_count(json, "startValue", 0);
    json_write_count(json, "endValue", model->by_thread[thread].weight / unit_weight);
    write_stacks(json, model, frame_indexes, spans);
    json_begin_array(json, "weights");
    array_for_each(span, spans)
        json_write_count(json, nullptr, span->weight / unit_weight);
    json_end_array(json);
    json_end_object(json);
}

static void write_file(struct json *json, const struct model *model, const span_array *spans)
{
    json_begin_object(json, nullptr);
    json_write_string(json, "$schema", "https://www.speedscope.app/file-format-schema.json");
    json_write_string(json, "exporter", "csamp " CSAMP_VERSION);
    json_write_string(json, "name", model_get_title(model));
    AUTO_FREE uint32_t *frame_indexes = write_frames(json, model);
    json_begin_array(json, "profiles");
    uint64_t profile_index = 0, active_index = 0, max_thread_weight = 0;
    for (thread_id thread = 0; thread < model->profile.threads.count; thread++) {
        if (!spans[thread].count)
            continue;
        write_thread(json, model, frame_indexes, thread, &spans[thread]);
        if (model->by_thread[thread].weight > max_thread_weight) {
            max_thread_weight = model->by_thread[thread].weight;
            active_index = profile_index;
        }
        profile_index++;
    }
    json_end_array(json);
    json_write_count(json, "activeProfileIndex", active_index);
    json_end_object(json);
}

/* Fills `spans`, which is indexed by thread_id. */
static bool collect_spans(const struct model *model, span_array *spans, struct error *error)
{
    struct span_collector collector = {.model = model};
    bool is_timed = model->total.samples <= MAX_TIMED_SAMPLES;
    bool scanned = !is_timed || model_scan_samples(model, collect_samples, &collector, error);
    /* Only the scan counts the waits. */
    if (is_timed && collector.spans.count <= MAX_TIMED_SAMPLES) {
        array_sort(&collector.spans, compare_by_time);
        array_for_each(row, &collector.spans)
            append_span(&spans[row->thread], row->span);
    } else {
        collect_spans_by_stack(model, spans);
    }
    free(collector.spans.items);
    return scanned;
}

bool export_speedscope(struct report *report, struct error *error)
{
    const struct model *model = &report->model;
    AUTO_FREE span_array *spans = allocate(model->profile.threads.count, sizeof *spans);
    bool collected = collect_spans(model, spans, error);
    if (collected)
        write_file(&report->output.json, model, spans);
    for (thread_id thread = 0; thread < model->profile.threads.count; thread++)
        free(spans[thread].items);
    return collected;
}
