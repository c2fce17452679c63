#include "report/analysis/recurrences.h"

#include "report/analysis/responsible_function.h"

static constexpr uint64_t RECURRENCE_PERIOD_NS = 1 << 24; /* about one frame at 60 Hz */

struct recurrence {
    uint64_t count, last_period;
};

struct recurrence_scan {
    const struct model *model;
    struct recurrence *by_function;
    function_id *function_of_stack; /* 0 until it is needed */
    stack_frame_array frames;       /* temporary */
    id_array functions;             /* temporary */
};

/* A sample's innermost function is cheap to find, but that of a wait is in the C library. */
static function_id find_recurring_function(struct recurrence_scan *scan,
                                           const struct sample *sample)
{
    const struct model *model = scan->model;
    if (sample->state == STATE_RUNNING) {
        location_id location = model->profile.stacks.items[sample->stack].location;
        return model_get_function_at(
            model, model->inlines ? model->profile.locations.items[location].source_location
                                  : model_get_physical_source(model, location));
    }
    model_get_stack_frames(model, sample->stack, &scan->frames);
    scan->functions.count = 0;
    array_for_each(frame, &scan->frames)
        array_push(&scan->functions, frame->function);
    return find_responsible_function(model, &scan->functions);
}

static void count_recurrences(void *context, const struct sample *samples, size_t count)
{
    struct recurrence_scan *scan = context;
    for (const struct sample *sample = samples; sample < samples + count; sample++) {
        bool is_blocked = sample->state == STATE_BLOCKED;
        if ((!is_blocked && !sample->count) || !sample->thread)
            continue;
        function_id *function = &scan->function_of_stack[sample->stack];
        if (!*function)
            *function = find_recurring_function(scan, sample);
        struct recurrence *recurrence = &scan->by_function[*function];
        uint64_t length_ns = is_blocked ? MIN(sample->weight_ns, UINT64_MAX - sample->time_ns) : 0;
        uint64_t first_period = sample->time_ns / RECURRENCE_PERIOD_NS + 1;
        uint64_t last_period = (sample->time_ns + length_ns) / RECURRENCE_PERIOD_NS + 1;
        recurrence->count += last_period - first_period + (first_period != recurrence->last_period);
        recurrence->last_period = last_period;
    }
}

uint64_t recurrences_get_count(struct recurrences *recurrences, function_id function)
{
    if (!recurrences->by_function) {
        const struct profile *profile = &recurrences->model->profile;
        recurrences->by_function = allocate(profile->functions.count, sizeof(struct recurrence));
        struct recurrence_scan scan = {.model = recurrences->model,
                                       .by_function = recurrences->by_function,
                                       .function_of_stack =
                                           allocate(profile->stacks.count, sizeof(function_id))};
        recurrences->has_failed =
            !profile_scan_samples(profile, count_recurrences, &scan, recurrences->error);
        free(scan.function_of_stack);
        free(scan.frames.items);
        free(scan.functions.items);
    }
    return recurrences->by_function[function].count;
}

void recurrences_deinit(struct recurrences *recurrences)
{
    free(recurrences->by_function);
}
