#include "report/analysis/spin_wait.h"

#include "report/analysis/waker_inference.h"

/* A loop has at least this many samples or sleeps. */
static constexpr ptrdiff_t MIN_LOOP_EVENTS = 3;
/* Three quarters of the samples of a tight loop are at most this far from their median address. */
static constexpr uint64_t MAX_LOOP_BYTES = 48;

struct spin_search {
    struct timeline *timeline;
    function_id function; /* of the waiter's loop */
    bool is_wait_loop;    /* known from its names or its sleeps; otherwise it is only tight */
};

/* Tests the innermost function of the program, and the library functions that it called. */
static bool has_wait_name(const struct timeline *timeline, node_id node)
{
    static const char *const parts[] = {"wait",     "Wait",  "yield",     "Yield",
                                        "idle",     "Idle",  "spin_lock", "spinlock",
                                        "SpinLock", "relax", "backoff"};
    function_id outermost = timeline_find_responsible_function(timeline, node), function = 0;
    for (; function != outermost; node = timeline_get_node(timeline, node)->parent) {
        function = timeline_get_node(timeline, node)->label;
        const char *name = model_get_function_name(timeline->model, function);
        for (size_t i = 0; i < COUNT_OF(parts); i++)
            if (strstr(name, parts[i]))
                return true;
    }
    return false;
}

static int compare_addresses(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

static bool is_tight_loop(const struct timeline *timeline, struct event_span events)
{
    const struct profile *profile = &timeline->model->profile;
    AUTO_ARRAY ARRAY(uint64_t) addresses = {};
    for (const struct timeline_event *event = events.first; event != events.end; event++)
        array_push(&addresses,
                   profile->locations.items[profile->stacks.items[event->stack].location].address);
    array_sort(&addresses, compare_addresses);
    size_t near_count = 0;
    array_for_each(address, &addresses) {
        uint64_t median = addresses.items[addresses.count / 2];
        near_count += MAX(*address, median) - MIN(*address, median) <= MAX_LOOP_BYTES;
    }
    return 4 * near_count >= 3 * addresses.count;
}

/* When two threads are in tight loops for the same interval, either could be waiting for the other.
 * A wait loop also runs briefly at other times, so it is the one that recurs more often. */
static bool accepts_polled_thread(void *context, thread_id, struct dominant_activity activity)
{
    const struct spin_search *search = context;
    const struct timeline *timeline = search->timeline;
    function_id function = timeline_find_responsible_function(timeline, activity.node);
    if (function == search->function || has_wait_name(timeline, activity.node))
        return false;
    return search->is_wait_loop ||
           recurrences_get_count(timeline->recurrences, search->function) >
               recurrences_get_count(timeline->recurrences, function) * 3 / 2;
}

/* Returns how much of `gap`, in which `thread` has no event, can belong to an adjacent loop: its
 * time in the run queue, and up to `max_unobserved_ns` more. */
static uint64_t bound_gap_ns(const struct timeline *timeline, thread_id thread, struct interval gap,
                             uint64_t max_unobserved_ns)
{
    return MIN(interval_get_length_ns(gap),
               timeline_sum_queue_delays(timeline, thread, gap) + max_unobserved_ns);
}

thread_id find_polled_thread(struct timeline *timeline, thread_id waiter,
                             struct dominant_activity activity)
{
    struct event_span events = timeline_find_events(timeline, waiter, activity.time);
    if (!activity.node || events.end - events.first < MIN_LOOP_EVENTS)
        return 0;
    struct spin_search search = {timeline,
                                 timeline_find_responsible_function(timeline, activity.node),
                                 activity.longest_wait || has_wait_name(timeline, activity.node)};
    if (!search.is_wait_loop && !is_tight_loop(timeline, events))
        return 0;
    /* The loop began after the thread's previous event, and ended before its next one. */
    const struct thread_timeline *thread = &timeline->threads[waiter];
    uint64_t period_ns = timeline->model->period_ns;
    uint64_t max_gap_ns = interval_get_length_ns(activity.time) / 2 + period_ns;
    struct inference_request request = {.waiter = waiter,
                                        .time = activity.time,
                                        .end_uncertainty_ns = period_ns,
                                        .requires_common_start = !search.is_wait_loop,
                                        .accepts_waker = accepts_polled_thread,
                                        .context = &search};
    if (events.first != thread->events.items)
        request.start_uncertainty_ns = bound_gap_ns(
            timeline, waiter, (struct interval){events.first[-1].time.to_ns, activity.time.from_ns},
            max_gap_ns);
    if (events.end != thread->events.items + thread->events.count)
        request.end_uncertainty_ns += bound_gap_ns(
            timeline, waiter, (struct interval){activity.time.to_ns, events.end->time.from_ns},
            max_gap_ns);
    /* A sleeping thread sees the result only when it next wakes. */
    if (activity.longest_wait) {
        uint64_t sleep_ns = MIN(interval_get_length_ns(activity.longest_wait->time), max_gap_ns);
        request.time.to_ns -= MIN(sleep_ns, interval_get_length_ns(activity.time));
        request.end_uncertainty_ns += activity.time.to_ns - request.time.to_ns;
    }
    return infer_waker(timeline, &request);
}
