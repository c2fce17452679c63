#include "report/analysis/timeline.h"

#include "common/base/search.h"
#include "common/os/os.h"
#include "report/analysis/responsible_function.h"

/* Limits the times in a file, so that sums of a few of them cannot overflow. */
static constexpr uint64_t MAX_TIME_NS = UINT64_MAX / 16;
/* A file stores times in microseconds, so the rows of one wait can be this far apart. */
static constexpr uint64_t MAX_ROW_GAP_NS = 2 * NS_PER_US;
/* Adjacent rows that are both shorter than this are separate waits, as in a polling loop. */
static constexpr uint64_t MIN_SPLIT_ROW_NS = 5 * NS_PER_MS;
/* The dominant path ends where a callee has less than one part in this many of the time. */
static constexpr uint64_t DOMINANT_SHARE_RATIO = 3;
/* A thread counts as queued if it was queued this many times longer than it ran. */
static constexpr uint64_t QUEUED_RATIO = 4;

/* A thread's usual waits are sought this far around a wait. */
static constexpr uint64_t USUAL_WAIT_MARGIN_NS = 50 * NS_PER_MS;

static int compare_intervals(const void *left, const void *right)
{
    const struct interval *a = left, *b = right;
    return COMPARE(a->from_ns, b->from_ns);
}

static int compare_events(const void *left, const void *right)
{
    const struct timeline_event *a = left, *b = right;
    return compare_intervals(&a->time, &b->time);
}

static int compare_wakeups(const void *left, const void *right)
{
    const struct wakeup *a = left, *b = right;
    return COMPARE(a->time_ns, b->time_ns);
}

static void merge_intervals(interval_array *intervals)
{
    array_sort(intervals, compare_intervals);
    size_t count = 0;
    array_for_each(interval, intervals)
        if (count && interval->from_ns <= intervals->items[count - 1].to_ns)
            intervals->items[count - 1].to_ns =
                MAX(intervals->items[count - 1].to_ns, interval->to_ns);
        else
            intervals->items[count++] = *interval;
    intervals->count = count;
}

/* Returns the index of the first of the merged `intervals` that ends at or after `time_ns`. */
static size_t find_first_interval(const interval_array *intervals, uint64_t time_ns)
{
    return find_partition_point(i, intervals->count, intervals->items[i].to_ns < time_ns);
}

static bool is_in_ranges(const struct timeline *timeline, struct interval time)
{
    size_t index = find_first_interval(&timeline->ranges, time.from_ns);
    return index < timeline->ranges.count && timeline->ranges.items[index].from_ns <= time.to_ns;
}

static bool is_time_needed(void *context, uint64_t first_ns, uint64_t last_ns)
{
    return is_in_ranges(context, (struct interval){first_ns, last_ns});
}

static void add_samples(void *context, const struct sample *samples, size_t count)
{
    struct timeline *timeline = context;
    for (const struct sample *sample = samples; sample < samples + count; sample++) {
        bool is_wait = sample->state != STATE_RUNNING;
        uint64_t weight_ns = MIN(sample->weight_ns, MAX_TIME_NS);
        struct interval time = {sample->time_ns, sample->time_ns + (is_wait ? weight_ns : 0)};
        /* Unattributed CPU time has no exact timestamp. */
        if ((!is_wait && !sample->count) || !sample->thread || sample->time_ns > MAX_TIME_NS)
            continue;
        struct thread_timeline *thread = &timeline->threads[sample->thread];
        if (!is_in_ranges(timeline, time))
            continue;
        if (sample->state == STATE_RUNQUEUE) {
            array_push(&thread->queue_delays, time);
            continue;
        }
        if (!thread->events.count)
            array_push(&timeline->observed_threads, sample->thread);
        array_push(&thread->events, (struct timeline_event){.time = time,
                                                            .cpu_ns = is_wait ? 0 : weight_ns,
                                                            .stack = sample->stack,
                                                            .node = activity_index_intern_path(
                                                                &timeline->index, sample),
                                                            .system_call = sample->system_call,
                                                            .lock_holder = sample->lock_holder,
                                                            .is_wait = is_wait});
    }
}

static struct interval get_blocked_interval(const struct wakeup *wakeup)
{
    return (struct interval){subtract_saturating(wakeup->time_ns, wakeup->duration_ns),
                             wakeup->time_ns};
}

static void add_wakeups(void *context, const struct wakeup *wakeups, size_t count)
{
    struct timeline *timeline = context;
    for (const struct wakeup *wakeup = wakeups; wakeup < wakeups + count; wakeup++)
        if (MAX(wakeup->time_ns, wakeup->uncertainty_ns) <= MAX_TIME_NS &&
            is_in_ranges(timeline, get_blocked_interval(wakeup)))
            array_push(&timeline->threads[wakeup->thread].wakeups, *wakeup);
}

/* Returns true if the thread woke at about the start of the row `next`, rather than at its end. */
static bool has_woken_before(const struct thread_timeline *thread, struct interval next)
{
    const struct wakeup *wakeups = thread->wakeups.items;
    size_t index = find_partition_point(i, thread->wakeups.count,
                                        wakeups[i].time_ns + POLLED_UNCERTAINTY_NS < next.from_ns);
    return index < thread->wakeups.count &&
           wakeups[index].time_ns < next.from_ns + 2 * POLLED_UNCERTAINTY_NS &&
           wakeups[index].time_ns + 2 * POLLED_UNCERTAINTY_NS < next.to_ns;
}

/* Joins the rows into which flushes split a wait, and removes the overlaps of estimated times. */
static void normalize_events(struct thread_timeline *thread)
{
    array_sort(&thread->events, compare_events);
    array_sort(&thread->wakeups, compare_wakeups);
    size_t count = 0;
    uint64_t row_ns = 0;
    array_for_each(event, &thread->events) {
        uint64_t previous_row_ns = row_ns;
        row_ns = interval_get_length_ns(event->time);
        struct timeline_event *last = count ? &thread->events.items[count - 1] : nullptr;
        bool continues_wait = last && last->is_wait && event->is_wait &&
                              MAX(row_ns, previous_row_ns) >= MIN_SPLIT_ROW_NS &&
                              last->node == event->node &&
                              last->lock_holder == event->lock_holder &&
                              event->time.from_ns <= last->time.to_ns + MAX_ROW_GAP_NS &&
                              !has_woken_before(thread, event->time);
        if (continues_wait) {
            last->time.to_ns = MAX(last->time.to_ns, event->time.to_ns);
        } else if (!last || event->time.to_ns >= last->time.to_ns) {
            event->time.from_ns = MAX(event->time.from_ns, last ? last->time.to_ns : 0);
            thread->events.items[count++] = *event;
        }
    }
    thread->events.count = count;
}

/* Gives each wait the wake-up with the largest overlap, which must be over half of either. */
static void link_wakeups(struct thread_timeline *thread)
{
    const struct wakeup *wakeups = thread->wakeups.items;
    array_for_each(event, &thread->events) {
        if (!event->is_wait)
            continue;
        uint64_t max_overlap_ns = 0, length_ns = interval_get_length_ns(event->time);
        size_t count = thread->wakeups.count;
        for (size_t index =
                 find_partition_point(i, count, wakeups[i].time_ns <= event->time.from_ns);
             index < count; index++) {
            uint64_t overlap_ns =
                interval_get_overlap_ns(get_blocked_interval(&wakeups[index]), event->time);
            if (overlap_ns > MAX(max_overlap_ns, MIN(length_ns, wakeups[index].duration_ns) / 2)) {
                max_overlap_ns = overlap_ns;
                event->wakeup = &wakeups[index];
            }
            if (wakeups[index].time_ns >= event->time.to_ns)
                break;
        }
        /* The start of a row is an estimate, or follows a delay that was recorded first. */
        if (event->wakeup && !event->wakeup->uncertainty_ns) {
            uint64_t start_ns = get_blocked_interval(event->wakeup).from_ns;
            uint64_t min_ns = event == thread->events.items ? 0 : event[-1].time.to_ns;
            event->time.from_ns = MAX(MIN(start_ns, event->time.from_ns), min_ns);
        }
    }
}

static void number_subtrees(struct timeline *timeline)
{
    struct tree *paths = &timeline->index.paths;
    struct subtree *subtrees = timeline->subtrees = allocate(paths->nodes.count, sizeof *subtrees);
    tree_finish(paths);
    uint32_t index = 0;
    for (node_id id = 0; (id = tree_get_next_node(paths, id, true));)
        subtrees[id].preorder_index = ++index;
    for (node_id id = (node_id)paths->nodes.count - 1; id; id--)
        subtrees[paths->nodes.items[id].parent].descendant_count +=
            subtrees[id].descendant_count + 1;
}

bool timeline_load(struct timeline *timeline, const struct model *model, interval_array ranges,
                   struct recurrences *recurrences, struct error *error)
{
    *timeline = (struct timeline){
        .model = model,
        .threads = allocate(model->profile.threads.count, sizeof *timeline->threads),
        .recurrences = recurrences,
        .ranges = ranges};
    activity_index_init(&timeline->index, model);
    merge_intervals(&timeline->ranges);
    if (!profile_scan_indexed_samples(&model->profile, model->sample_index, is_time_needed,
                                      add_samples, timeline, error) ||
        !profile_scan_wakeups(&model->profile, add_wakeups, timeline, error))
        return false;
    array_for_each(thread, &timeline->observed_threads) {
        timeline->threads[*thread].last_event_ns = model->sample_index->last_start_ns[*thread];
        normalize_events(&timeline->threads[*thread]);
        link_wakeups(&timeline->threads[*thread]);
        merge_intervals(&timeline->threads[*thread].queue_delays);
    }
    number_subtrees(timeline);
    array_extend_to(&timeline->weights, timeline->index.paths.nodes.count);
    return true;
}

void timeline_deinit(struct timeline *timeline)
{
    for (thread_id thread = 0; thread < timeline->model->profile.threads.count; thread++) {
        free(timeline->threads[thread].events.items);
        free(timeline->threads[thread].wakeups.items);
        free(timeline->threads[thread].queue_delays.items);
    }
    activity_index_deinit(&timeline->index);
    free(timeline->threads);

    free(timeline->observed_threads.items);
    free(timeline->ranges.items);
    free(timeline->weights.items);
    free(timeline->subtrees);
}

struct event_span timeline_find_events(const struct timeline *timeline, thread_id thread,
                                       struct interval range)
{
    const struct timeline_event *events = timeline->threads[thread].events.items;
    size_t count = timeline->threads[thread].events.count;
    if (!count)
        return (struct event_span){};
    size_t first = find_partition_point(i, count, events[i].time.to_ns < range.from_ns);
    size_t end = find_partition_point(i, count, events[i].time.from_ns < range.to_ns);
    return (struct event_span){events + first, events + MAX(first, end)};
}

struct wait_counts timeline_count_surrounding_waits(const struct timeline *timeline,
                                                    thread_id thread, struct interval time,
                                                    node_id node)
{
    struct event_span events = timeline_find_events(
        timeline, thread,
        (struct interval){subtract_saturating(time.from_ns, USUAL_WAIT_MARGIN_NS),
                          time.to_ns + USUAL_WAIT_MARGIN_NS});
    struct wait_counts counts = {};
    for (const struct timeline_event *event = events.first; event != events.end; event++) {
        counts.elsewhere += event->is_wait && event->node != node;
        counts.before += event->is_wait && event->node == node && event->time.to_ns <= time.from_ns;
        counts.after += event->is_wait && event->node == node && event->time.from_ns >= time.to_ns;
    }
    return counts;
}

static uint64_t get_event_weight_ns(const struct timeline_event *event, struct interval range)
{
    return event->is_wait ? interval_get_overlap_ns(event->time, range) : event->cpu_ns;
}

static node_id find_dominant_node(struct timeline *timeline, struct event_span events,
                                  struct interval range)
{
    struct path_weight *weights = timeline->weights.items;
    for (const struct timeline_event *event = events.first; event != events.end; event++) {
        uint64_t weight_ns = get_event_weight_ns(event, range);
        for (node_id node = event->node; node;) {
            node_id parent = timeline_get_node(timeline, node)->parent;
            weights[node].total_ns += weight_ns;
            if (weights[node].total_ns > weights[weights[parent].best_child].total_ns)
                weights[parent].best_child = node;
            node = parent;
        }
    }
    node_id found = weights[0].best_child;
    uint64_t min_ns = weights[found].total_ns / DOMINANT_SHARE_RATIO;
    while (weights[found].best_child && weights[weights[found].best_child].total_ns >= min_ns)
        found = weights[found].best_child;
    weights[0] = (struct path_weight){};
    for (const struct timeline_event *event = events.first; event != events.end; event++)
        for (node_id node = event->node; weights[node].total_ns;
             node = timeline_get_node(timeline, node)->parent)
            weights[node] = (struct path_weight){};
    return found;
}

uint64_t timeline_sum_queue_delays(const struct timeline *timeline, thread_id thread,
                                   struct interval range)
{
    const interval_array *delays = &timeline->threads[thread].queue_delays;
    uint64_t sum_ns = 0;
    for (size_t i = find_first_interval(delays, range.from_ns);
         i < delays->count && delays->items[i].from_ns < range.to_ns; i++)
        sum_ns += interval_get_overlap_ns(delays->items[i], range);
    return sum_ns;
}

struct dominant_activity timeline_find_dominant_activity(struct timeline *timeline,
                                                         thread_id thread, struct interval range)
{
    struct event_span events = timeline_find_events(timeline, thread, range);
    struct dominant_activity activity = {.node = find_dominant_node(timeline, events, range),
                                         .time = {UINT64_MAX, 0}};
    uint64_t cpu_ns = 0, blocked_ns = 0, longest_ns = 0;
    for (const struct timeline_event *event = events.first; event != events.end; event++) {
        if (!timeline_is_within(timeline, event->node, activity.node))
            continue;
        uint64_t weight_ns = get_event_weight_ns(event, range);
        *(event->is_wait ? &blocked_ns : &cpu_ns) += weight_ns;
        activity.time.from_ns = MIN(activity.time.from_ns, event->time.from_ns);
        activity.time.to_ns = event->time.to_ns + (event->is_wait ? 0 : 1);
        if (event->is_wait && weight_ns > longest_ns) {
            longest_ns = weight_ns;
            activity.longest_wait = event;
        }
    }
    activity.time = interval_intersect(activity.time, range);
    uint64_t queued_ns = timeline_sum_queue_delays(timeline, thread, range);
    if (queued_ns / QUEUED_RATIO > MAX(cpu_ns, blocked_ns))
        activity.state = STATE_RUNQUEUE;
    else if (blocked_ns > cpu_ns)
        activity.state = STATE_BLOCKED;
    if (activity.state != STATE_BLOCKED)
        activity.longest_wait = nullptr;
    return activity;
}

function_id timeline_find_responsible_function(const struct timeline *timeline, node_id node)
{
    AUTO_ARRAY id_array stack = {};
    activity_index_get_stack(&timeline->index, node, &stack);
    return find_responsible_function(timeline->model, &stack);
}

enum wakeup_source timeline_get_wakeup_source(const struct timeline *timeline,
                                              const struct timeline_event *wait)
{
    if (wait->wakeup)
        return wait->wakeup->source <= WAKEUP_OWNER ? wait->wakeup->source : WAKEUP_UNKNOWN;
    if (!wait->system_call)
        return WAKEUP_DEVICE;
    return strstr(model_get_string(timeline->model, wait->system_call), "nanosleep")
               ? WAKEUP_TIMER
               : WAKEUP_UNKNOWN;
}
