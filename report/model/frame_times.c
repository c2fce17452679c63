#include "report/model/frame_times.h"

#include "common/os/os.h"

#include <inttypes.h>

/* A frame that exceeds the median by less than this is not perceptibly slow. */
static constexpr uint64_t MIN_EXCESS_NS = 2 * NS_PER_MS;
/* A thread with fewer frames uses the median of all threads. */
static constexpr int MIN_FRAMES_FOR_MEDIAN = 8;

static uint64_t compute_default_budget_ns(uint64_t median_ns)
{
    return median_ns + MAX(median_ns / 2, MIN_EXCESS_NS);
}

/* Returns the nearest-rank percentile of `ranks`, which is sorted in descending order. */
static uint64_t get_percentile(const struct rank *ranks, size_t count, unsigned percent)
{
    return count ? ranks[count - (count * percent + 99) / 100].weight : 0;
}

static void collect_sorted_frames(struct frame_times *times, const struct model *model)
{
    const struct profile *profile = &model->profile;
    AUTO_ARRAY ranking order = {};
    for (uint32_t i = 0; i < profile->frames.count; i++) {
        const struct frame *frame = &profile->frames.items[i];
        uint64_t recording = profile->threads.items[frame->thread].recording;
        array_push(&order, (struct rank){~recording, ~frame->time_ns, i});
    }
    ranking_sort(&order);
    array_for_each(rank, &order) {
        const struct frame *frame = &profile->frames.items[rank->id];
        array_push(&times->all,
                   (struct timed_frame){.start_ns = frame->time_ns,
                                        .duration_ns =
                                            MIN(frame->duration_ns, UINT64_MAX - frame->time_ns),
                                        .usage = frame->usage,
                                        .thread = frame->thread});
    }
}

/* Sets `typical_ns` of each frame. Returns the median of the thread with the most frames. */
static uint64_t compute_thread_medians(struct frame_times *times, const ranking *longest_first,
                                       size_t thread_count)
{
    AUTO_FREE struct {
        size_t count, visited_count;
        uint64_t median_ns;
    } *threads = allocate(thread_count, sizeof *threads);
    thread_id busiest = 0;
    array_for_each(rank, longest_first) {
        thread_id id = times->all.items[rank->id].thread;
        if (++threads[id].count > threads[busiest].count)
            busiest = id;
    }
    uint64_t overall_ns = get_percentile(longest_first->items, longest_first->count, 50);
    array_for_each(rank, longest_first) {
        thread_id id = times->all.items[rank->id].thread;
        if (threads[id].visited_count++ == threads[id].count / 2)
            threads[id].median_ns =
                threads[id].count < MIN_FRAMES_FOR_MEDIAN ? overall_ns : rank->weight;
    }
    array_for_each(frame, &times->all)
        frame->typical_ns = threads[frame->thread].median_ns;
    return threads[busiest].median_ns;
}

static void classify_frames(struct frame_times *times, const struct model *model,
                            uint64_t budget_ns)
{
    AUTO_ARRAY ranking durations = {};
    *times = (struct frame_times){};
    collect_sorted_frames(times, model);
    for (uint32_t i = 0; i < times->all.count; i++)
        if (times->all.items[i].duration_ns)
            array_push(&durations,
                       (struct rank){.weight = times->all.items[i].duration_ns, .id = i});
    ranking_sort(&durations);
    uint64_t typical_ns = compute_thread_medians(times, &durations, model->profile.threads.count);
    times->budget_ns = budget_ns ? budget_ns : compute_default_budget_ns(typical_ns);
    array_for_each(frame, &times->all) {
        frame->budget_ns = budget_ns ? budget_ns : compute_default_budget_ns(frame->typical_ns);
        frame->slow = frame->duration_ns > frame->budget_ns;
    }
}

void frame_times_sort_durations(const struct frame_times *times, ranking *longest_first)
{
    array_for_each(frame, &times->all)
        if (frame->selected && frame->duration_ns)
            array_push(longest_first, (struct rank){.weight = frame->duration_ns});
    ranking_sort(longest_first);
}

void frame_times_update_statistics(struct frame_times *times)
{
    AUTO_ARRAY ranking durations = {};
    times->count = times->slow_count = 0;
    array_for_each(frame, &times->all) {
        times->count += frame->selected;
        times->slow_count += frame->selected && frame->slow;
    }
    frame_times_sort_durations(times, &durations);
    times->median_ns = get_percentile(durations.items, durations.count, 50);
    times->p99_ns = get_percentile(durations.items, durations.count, 99);
    times->worst_ns = get_percentile(durations.items, durations.count, 100);
}

void frame_times_init(struct frame_times *times, const struct model *model, uint64_t budget_ns)
{
    classify_frames(times, model, budget_ns);
    array_for_each(frame, &times->all)
        frame->selected =
            model_selects_time(model, frame->thread, frame->start_ns + frame->duration_ns / 2);
    frame_times_update_statistics(times);
}

void frame_times_deinit(struct frame_times *times)
{
    array_deinit(&times->all);
}

bool collect_frame_ranges(const struct model *model, const struct selection *selection,
                          time_range_array *ranges, struct error *error)
{
    CLEANUP(frame_times_deinit) struct frame_times times;
    classify_frames(&times, model, selection->budget_ns);
    uint32_t number = selection->frame_number;
    if (!times.all.count)
        return fail(error, NO_FRAMES_MESSAGE);
    if (number > times.all.count)
        return fail(error, "there is no frame %" PRIu32 "; the last is %" PRIu64, number,
                    (uint64_t)times.all.count);
    if (number && !times.all.items[number - 1].duration_ns)
        return fail(error,
                    "frame %" PRIu32
                    " is the first of its loop, so its start time is unknown; use --to %.6f",
                    number, (double)times.all.items[number - 1].start_ns / 1e9);
    for (size_t i = 0; i < times.all.count; i++) {
        const struct timed_frame *frame = &times.all.items[i];
        if ((!number || i == number - 1) && (!selection->slow_frames || frame->slow))
            array_push(ranges,
                       (struct time_range){frame->start_ns, frame->start_ns + frame->duration_ns,
                                           model->profile.threads.items[frame->thread].recording});
    }
    return true;
}
