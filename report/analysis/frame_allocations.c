#include "report/analysis/frame_allocations.h"

#include "common/base/search.h"
#include "report/analysis/window_activity.h"
#include "report/model/library_frames.h"
#include "report/model/memory_samples.h"

#include <math.h>

/* An unusual frame allocates this many times the typical bytes. */
static constexpr uint64_t MIN_RATIO = 4;
/* Its increase is also at least this, and this many standard errors of its own estimate. */
static constexpr uint64_t MIN_INCREASE_BYTES = 8 * HEAP_SAMPLING_GAP_BYTES;
static constexpr double MIN_STANDARD_ERRORS = 2.5;

/* The group of all frames within budget. Every other group is an index into the slow frames. */
static constexpr uint32_t TYPICAL_GROUP = UINT32_MAX;

struct thread_allocations {
    uint64_t frame_count, bytes; /* of the frames within budget */
};

struct site_bytes {
    uint32_t group;
    function_id function;
    uint64_t bytes;
};

struct allocation_collector {
    const struct model *model;
    window_array windows; /* sorted by thread and time */
    slow_frame_array *slow_frames;
    struct thread_allocations *threads;
    TABLE_KEYED_BEFORE(struct site_bytes, bytes) sites;
    stack_frame_array frames; /* temporary */
};

static int compare_by_thread_and_start(const void *left, const void *right)
{
    const struct window *a = left, *b = right;
    return a->thread != b->thread ? COMPARE(a->thread, b->thread) : COMPARE(a->from_ns, b->from_ns);
}

static const struct window *find_window(const window_array *windows, const struct allocation *row)
{
    const struct window key = {.from_ns = row->time_ns, .thread = row->thread};
    size_t end = find_partition_point(i, windows->count,
                                      compare_by_thread_and_start(&windows->items[i], &key) <= 0);
    const struct window *window = end ? &windows->items[end - 1] : nullptr;
    return window && window->thread == row->thread && row->time_ns < window->to_ns ? window
                                                                                   : nullptr;
}

/* Returns the innermost function of `stack` that is not a library's, or 0. */
static function_id find_site(struct allocation_collector *collector, stack_id stack)
{
    model_get_stack_frames(collector->model, stack, &collector->frames);
    for (size_t i = collector->frames.count; i--;)
        if (!model_is_library_function(collector->model, collector->frames.items[i].function))
            return collector->frames.items[i].function;
    return 0;
}

static void add_allocations(void *context, const struct allocation *allocations, size_t count)
{
    struct allocation_collector *collector = context;
    for (const struct allocation *row = allocations; row < allocations + count; row++) {
        const struct window *window = find_window(&collector->windows, row);
        if (!window || row->is_carried)
            continue;
        if (window->group == TYPICAL_GROUP) {
            collector->threads[row->thread].bytes += row->weight_bytes;
            continue;
        }
        struct frame_allocations *frame = &collector->slow_frames->items[window->group].allocations;
        struct site_bytes key = {window->group, find_site(collector, row->stack), 0};
        struct site_bytes *site = table_intern_row(&collector->sites, &key);
        site->bytes += row->weight_bytes;
        frame->bytes += row->weight_bytes;
        frame->variance += compute_allocation_variance(row);
        if (site->bytes > frame->site_bytes) {
            frame->site_bytes = site->bytes;
            frame->site = site->function;
        }
    }
}

static void collect_windows(struct allocation_collector *collector, const struct frame_times *times)
{
    array_for_each(frame, &times->all)
        if (frame->duration_ns && !frame->slow) {
            array_push(&collector->windows, get_frame_window(frame, TYPICAL_GROUP));
            collector->threads[frame->thread].frame_count++;
        }
    for (uint32_t i = 0; i < collector->slow_frames->count; i++)
        array_push(&collector->windows,
                   get_frame_window(&times->all.items[collector->slow_frames->items[i].frame], i));
    array_sort(&collector->windows, compare_by_thread_and_start);
}

bool find_frame_allocations(const struct model *model, const struct frame_times *times,
                            slow_frame_array *slow_frames, struct error *error)
{
    if (model_find_recording_without(model, METRIC_ALLOCATED))
        return true;
    AUTO_FREE struct thread_allocations *threads =
        allocate(model->profile.threads.count, sizeof *threads);
    struct allocation_collector collector = {
        .model = model, .slow_frames = slow_frames, .threads = threads};
    collect_windows(&collector, times);
    bool is_scanned = profile_scan_allocations(&model->profile, add_allocations, &collector, error);
    array_for_each(slow_frame, slow_frames) {
        const struct thread_allocations *typical =
            &threads[times->all.items[slow_frame->frame].thread];
        struct frame_allocations *frame = &slow_frame->allocations;
        frame->is_recorded = true;
        frame->typical_bytes = typical->bytes / MAX(typical->frame_count, 1);
        frame->is_unusual =
            typical->frame_count && frame->bytes / MIN_RATIO >= frame->typical_bytes &&
            (double)(frame->bytes - frame->typical_bytes) >=
                fmax(MIN_INCREASE_BYTES, MIN_STANDARD_ERRORS * sqrt(frame->variance));
    }
    array_deinit(&collector.windows);
    table_deinit(&collector.sites);
    array_deinit(&collector.frames);
    return is_scanned;
}
