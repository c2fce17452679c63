#include "report/analysis/critical_path.h"

#include "common/os/os.h"
#include "report/analysis/spin_wait.h"
#include "report/analysis/waker_inference.h"

static constexpr size_t MAX_LINKS = 8;
/* Events this far around a query show whether an activity began earlier or continued. */
static constexpr uint64_t MARGIN_NS = 50 * NS_PER_MS;
/* Limits memory: one scan loads about this many samples, unless a single query has more. */
static constexpr double MAX_BATCH_SAMPLES = 2e6;
/* Sleeps form a polling loop if each has less than one part in this many of its time. */
static constexpr uint64_t POLLING_RATIO = 2;

/* Returns the thread that ended `wait`, or 0. The thread waited during `time`. */
static thread_id find_waker(struct timeline *timeline, const struct timeline_event *wait,
                            struct interval time, struct critical_link *link)
{
    enum wakeup_source source = timeline_get_wakeup_source(timeline, wait);
    thread_id owner = source == WAKEUP_OWNER ? wait->wakeup->wakers[0] : wait->lock_holder;
    link->is_exact = owner;
    if (owner || source == WAKEUP_TIMER || source == WAKEUP_DEVICE)
        return owner;
    return infer_waker(
        timeline, &(struct inference_request){.waiter = link->waiter, .time = time, .wait = wait});
}

/* Returns the last wait in `range` that has the stack of `wait`. */
static const struct timeline_event *find_last_repetition(const struct timeline *timeline,
                                                         thread_id thread,
                                                         const struct timeline_event *wait,
                                                         struct interval range)
{
    const struct timeline_event *last = timeline_find_events(timeline, thread, range).end - 1;
    while (last != wait && !(last->is_wait && last->node == wait->node))
        last--;
    return last;
}

/* Returns a link without its activity. Its `thread` is 0 if `activity` waited for no thread. */
static struct critical_link find_link(struct timeline *timeline, thread_id waiter,
                                      struct dominant_activity activity, struct interval range)
{
    const struct timeline_event *wait = activity.longest_wait;
    struct critical_link link = {.waiter = waiter};
    struct interval time = wait ? interval_intersect(wait->time, range) : activity.time;
    if (wait)
        link.thread = find_waker(timeline, wait, wait->time, &link);
    /* A signal or a timeout splits a wait, and then only the last part ends with the wake-up. */
    const struct timeline_event *last =
        wait && !link.thread ? find_last_repetition(timeline, waiter, wait, range) : wait;
    if (last != wait) {
        time =
            interval_intersect((struct interval){activity.time.from_ns, last->time.to_ns}, range);
        link.thread = find_waker(timeline, last, time, &link);
    }
    bool may_be_polling = !wait || (timeline_get_wakeup_source(timeline, wait) == WAKEUP_TIMER &&
                                    interval_get_length_ns(wait->time) <
                                        interval_get_length_ns(activity.time) / POLLING_RATIO);
    if (!link.thread && may_be_polling) {
        time = activity.time;
        link.thread = find_polled_thread(timeline, waiter, activity);
    }
    link.from_ns = time.from_ns;
    link.to_ns = time.to_ns;
    return link;
}

static void set_link_activity(const struct timeline *timeline, struct critical_link *link,
                              struct dominant_activity activity)
{
    link->state = activity.state;
    activity_index_get_stack(&timeline->index, activity.node, &link->stack);
    link->function = timeline_find_responsible_function(timeline, activity.node);
    if (activity.longest_wait) {
        link->system_call = activity.longest_wait->system_call;
        link->is_sleep =
            timeline_get_wakeup_source(timeline, activity.longest_wait) == WAKEUP_TIMER;
    }
}

static bool is_on_path(const critical_path *path, thread_id thread)
{
    array_for_each(link, path)
        if (link->waiter == thread)
            return true;
    return false;
}

/* Returns the activity of the queried thread that the path starts from. */
static struct dominant_activity find_queried_activity(struct timeline *timeline,
                                                      const struct critical_path_query *query)
{
    struct interval range = {query->from_ns, query->to_ns};
    struct dominant_activity activity =
        timeline_find_dominant_activity(timeline, query->thread, range);
    if (query->state != STATE_BLOCKED)
        return activity.longest_wait ? (struct dominant_activity){} : activity;
    struct event_span events = timeline_find_events(timeline, query->thread, range);
    uint64_t longest_ns = 0;
    for (const struct timeline_event *event = events.first; event != events.end; event++)
        if (interval_get_overlap_ns(event->time, range) > longest_ns) {
            longest_ns = interval_get_overlap_ns(event->time, range);
            activity.longest_wait = event;
        }
    return longest_ns ? activity : (struct dominant_activity){};
}

static void answer_query(struct timeline *timeline, const struct critical_path_query *query)
{
    struct interval range = {query->from_ns, query->to_ns};
    struct dominant_activity activity = find_queried_activity(timeline, query);
    bool is_exact = true;
    for (thread_id waiter = query->thread; activity.node && query->path->count < MAX_LINKS;) {
        struct critical_link link = find_link(timeline, waiter, activity, range);
        if (!link.thread || link.thread == waiter || is_on_path(query->path, link.thread))
            return;
        link.is_exact = is_exact = is_exact && link.is_exact;
        range = (struct interval){link.from_ns, link.to_ns};
        activity = timeline_find_dominant_activity(timeline, link.thread, range);
        set_link_activity(timeline, &link, activity);
        array_push(query->path, link);
        waiter = link.thread;
    }
}

static int compare_queries(const void *left, const void *right)
{
    const struct critical_path_query *a = left, *b = right;
    return COMPARE(a->from_ns, b->from_ns);
}

/* Fills `ranges` for a batch of the queries from index `first` on, and returns its end index. */
static size_t select_batch(const struct model *model, const critical_path_query_array *queries,
                           size_t first, interval_array *ranges)
{
    double samples_per_ns =
        (double)model->profile.health.samples / (double)MAX(model->duration_ns, 1);
    double sample_count = 0;
    uint64_t covered_ns = 0;
    size_t end = first;
    for (; end < queries->count && sample_count < MAX_BATCH_SAMPLES; end++) {
        const struct critical_path_query *query = &queries->items[end];
        struct interval range = {subtract_saturating(query->from_ns, MARGIN_NS),
                                 MIN(query->to_ns, UINT64_MAX - MARGIN_NS) + MARGIN_NS};
        array_push(ranges, range);
        uint64_t new_ns = subtract_saturating(range.to_ns, MAX(covered_ns, range.from_ns));
        sample_count += samples_per_ns * (double)new_ns;
        covered_ns = MAX(covered_ns, range.to_ns);
    }
    return end;
}

bool critical_path_find(const struct model *model, critical_path_query_array *queries,
                        struct error *error)
{
    /* Row 0 is not a thread, and a path needs two. */
    if (model->profile.threads.count < 3)
        return true;
    array_sort(queries, compare_queries);
    CLEANUP(recurrences_deinit) struct recurrences recurrences = {.model = model, .error = error};
    for (size_t next = 0; next < queries->count;) {
        interval_array ranges = {};
        size_t end = select_batch(model, queries, next, &ranges);
        CLEANUP(timeline_deinit) struct timeline timeline;
        if (!timeline_load(&timeline, model, ranges, &recurrences, error))
            return false;
        while (next < end)
            answer_query(&timeline, &queries->items[next++]);
    }
    return !recurrences.has_failed;
}

void critical_path_deinit(critical_path *path)
{
    array_for_each(link, path)
        free(link->stack.items);
    array_deinit(path);
}
