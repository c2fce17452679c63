/* Samples in time order, from which the page draws thread tracks and totals a selected range. */
#include "report/analysis/zones.h"
#include "report/html/page_data.h"

constexpr int PREFETCH_DISTANCE = 16;

/* Times and weights are delta-encoded, which needs far fewer digits. */
static void write_lane(struct json *json, const timed_sample_array *samples,
                       enum sample_state state, const uint32_t *page_index_of_stack)
{
    json_begin_object(json, nullptr);
    json_write_string(json, "state", get_state_name(state));
    json_begin_array(json, "events");
    struct timed_sample previous = {};
    bool has_zones = false;
    array_for_each(sample, samples) {
        if (samples->items + samples->count - sample > PREFETCH_DISTANCE)
            __builtin_prefetch(&page_index_of_stack[sample[PREFETCH_DISTANCE].stack]);
        json_write_count(json, nullptr, sample->time_ns / NS_PER_US - previous.time_ns / NS_PER_US);
        json_write_difference(json, nullptr, sample->weight, previous.weight);
        json_write_count(json, nullptr, page_index_of_stack[sample->stack]);
        previous = *sample;
        has_zones |= sample->zone != 0;
    }
    json_end_array(json);
    if (has_zones) {
        json_begin_array(json, "zones");
        array_for_each(sample, samples)
            json_write_count(json, nullptr, sample->zone);
        json_end_array(json);
    }
    json_end_object(json);
}

static void write_thread(struct json *json, const struct model *model, thread_id thread,
                         const uint32_t *page_index_of_stack)
{
    json_begin_object(json, nullptr);
    json_write_count(json, "id", thread);
    json_write_escaped_text(json, "name", model_get_thread_name(model, thread));
    const struct thread *row = &model->profile.threads.items[thread];
    json_write_count(json, "tid", row->tid);
    json_write_count(json, "pid", row->pid);
    json_write_count(json, "recording", row->recording);
    json_write_escaped_text(json, "processName", model_get_process_label(model, thread));
    const struct cost *cost = &model->by_thread[thread];
    json_begin_object(json, "times");
    json_write_count(json, "running", cost_get_cpu_ns(cost));
    json_write_count(json, "blocked", cost->blocked_ns);
    json_write_count(json, "runqueue", cost->runqueue_ns);
    json_end_object(json);
    json_begin_array(json, "lanes");
    for (enum sample_state state = 0; model->subset && state < SAMPLE_STATE_COUNT; state++) {
        const timed_sample_array *samples = sample_subset_finish_lane(model->subset, thread, state);
        if (samples->count)
            write_lane(json, samples, state, page_index_of_stack);
    }
    json_end_array(json);
    json_end_object(json);
}

static void write_zone_paths(struct json *json, const struct model *model)
{
    json_begin_object(json, "zonePaths");
    json_begin_array(json, "parent");
    array_for_each(zone, &model->profile.zones)
        json_write_count(json, nullptr, zone->parent);
    json_end_array(json);
    json_begin_array(json, "name");
    for (zone_id id = 0; id < model->profile.zones.count; id++)
        json_write_escaped_text(json, nullptr, id ? get_zone_label(model, id) : "");
    json_end_array(json);
    json_end_object(json);
}

void write_page_lanes(struct json *json, const struct model *model, const struct page_tree *tree)
{
    AUTO_FREE uint32_t *page_index_of_stack =
        allocate(model->profile.stacks.count, sizeof(uint32_t));
    for (stack_id id = 0; id < model->profile.stacks.count; id++)
        page_index_of_stack[id] = tree->page_index[model->node_of_stack[id]];
    AUTO_ARRAY ranking threads = {};
    for (thread_id id = 0; id < model->profile.threads.count; id++) {
        const struct cost *cost = &model->by_thread[id];
        if (!cost_is_zero(cost))
            array_push(&threads, (struct rank){.id = id, .weight = cost_get_cpu_ns(cost)});
    }
    ranking_sort(&threads);
    write_zone_paths(json, model);
    json_write_bool(json, "thinned", model->subset && sample_subset_is_thinned(model->subset));
    json_begin_array(json, "threads");
    array_for_each(thread, &threads)
        write_thread(json, model, thread->id, page_index_of_stack);
    json_end_array(json);
}
