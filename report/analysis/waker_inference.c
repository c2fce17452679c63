#include "report/analysis/waker_inference.h"

/* A candidate's score is the share of the wait that its activity covers, from 0 to 1, reduced if
 * that activity does not end at the wake-up, plus these terms. */
static constexpr double STARTED_WITH_WAIT_SCORE = 0.2;
static constexpr double WAS_RUNNING_SCORE = 0.3;
static constexpr double BLOCKED_AFTERWARDS_SCORE = 0.2;
static constexpr double WAS_NOT_RUNNING_SCORE = -0.3;
/* For a thread that was itself woken just before. Its own waker also fits, but is more distant. */
static constexpr double RELAY_SCORE = 0.6;
/* Scales the share of a thread that ran until the wake-up and then blocked only briefly. */
static constexpr double BRIEF_BLOCK_FACTOR = 0.8;
/* Scales the share of an activity that is shorter than CHANCE_RATIO times the error of its end. */
static constexpr double CHANCE_FACTOR = 0.8;
static constexpr uint64_t CHANCE_RATIO = 20;
/* Scales the score of a thread that sleeps in one loop before, during and after the wait. */
static constexpr double PERIODIC_FACTOR = 0.5;
/* The share of an activity is also reduced if less than this part of it was observed. */
static constexpr double MIN_OCCUPANCY = 0.4;

/* The minimum score if some thread of the process must have been the waker, and otherwise. */
static constexpr double MIN_OWN_PROCESS_SCORE = 0.5;
static constexpr double MIN_SCORE = 0.95;
/* If the waker may be external, the activity alone must also reach this score. */
static constexpr double MIN_ACTIVITY_SCORE = 0.81;

/* The spacing of samples is estimated from at least this many gaps. */
static constexpr ptrdiff_t MIN_SPACING_GAPS = 4;
/* The events of an activity that is not sparse are at most this many periods apart on average. */
static constexpr uint64_t MAX_SPACING_PERIODS = 10;
/* An activity is sought among this many of the innermost callers of the dominant one. */
static constexpr int MAX_CALLER_COUNT = 64;
/* The time from a wake-up until the recorder lists its candidates is usually below this. */
static constexpr uint64_t MAX_LISTING_DELAY_NS = 20 * NS_PER_MS;

struct inference {
    struct timeline *timeline;
    const struct inference_request *request;
    const struct wakeup *wakeup; /* or nullptr */
    struct interval wake_time;   /* contains the wake-up */
    double length_ns;
    bool is_own_process; /* the waker is certainly a thread of the waiter's process */
};

static uint64_t get_uncertainty_ns(const struct timeline_event *wait)
{
    return wait->wakeup ? wait->wakeup->uncertainty_ns : POLLED_UNCERTAINTY_NS;
}

/* Returns the interval in which `event` ended. */
static struct interval get_end_time(const struct timeline_event *event)
{
    struct interval time = {event->time.to_ns, event->time.to_ns};
    if (event->wakeup)
        time =
            (struct interval){subtract_saturating(event->wakeup->time_ns, event->wakeup->queued_ns),
                              event->wakeup->time_ns};
    uint64_t uncertainty_ns = event->is_wait ? get_uncertainty_ns(event) : 0;
    return (struct interval){subtract_saturating(time.from_ns, uncertainty_ns),
                             time.to_ns + uncertainty_ns};
}

/* `node` 0 stands for running, in any function. */
static bool is_in_activity(const struct inference *inference, const struct timeline_event *event,
                           node_id node)
{
    return node ? timeline_is_within(inference->timeline, event->node, node) : !event->is_wait;
}

/* Returns the consecutive events in `node` that include the last such event of `window`. The result
 * can extend past the end of `window`, by as much as shows that the activity continued. */
static struct event_span find_last_episode(const struct inference *inference, thread_id thread,
                                           struct event_span window, node_id node)
{
    const struct timeline_event *all_end =
        &array_get_last(&inference->timeline->threads[thread].events) + 1;
    struct event_span episode = {.end = window.end};
    while (episode.end != window.first && !is_in_activity(inference, episode.end - 1, node))
        episode.end--;
    episode.first = episode.end;
    while (episode.first != window.first) {
        const struct timeline_event *previous = episode.first - 1;
        /* A single sample among samples may have an incomplete stack. */
        bool is_outlier = previous != window.first && episode.first != episode.end &&
                          !previous[-1].is_wait && !previous->is_wait && !previous[1].is_wait &&
                          is_in_activity(inference, previous - 1, node);
        if (!is_outlier && !is_in_activity(inference, previous, node))
            break;
        episode.first--;
    }
    if (episode.end != window.end)
        return episode;
    uint64_t limit_ns = inference->wake_time.to_ns + inference->timeline->model->period_ns;
    while (episode.end != all_end && get_end_time(episode.end - 1).from_ns <= limit_ns &&
           is_in_activity(inference, episode.end, node))
        episode.end++;
    return episode;
}

/* Returns how far an episode can extend beyond its first and last events. The samples of a thread
 * that shares its CPU are more than a period apart. */
static uint64_t estimate_edge_ns(const struct inference *inference, struct event_span episode)
{
    uint64_t period_ns = inference->timeline->model->period_ns;
    ptrdiff_t gap_count = episode.end - episode.first - 1;
    if (episode.end[-1].is_wait)
        return period_ns + 2 * get_uncertainty_ns(episode.end - 1);
    if (gap_count < MIN_SPACING_GAPS)
        return period_ns;
    uint64_t spacing_ns =
        (episode.end[-1].time.from_ns - episode.first->time.from_ns) / (uint64_t)gap_count;
    return MAX(period_ns, MIN(2 * spacing_ns, (uint64_t)inference->length_ns / 4));
}

/* Returns the interval that `episode` certainly covers, extended to an adjacent wait or an earlier
 * sample in `node` if its thread was runnable until then. A thread on a crowded CPU can have long
 * gaps between its samples. */
static struct interval find_episode_time(const struct inference *inference, thread_id thread,
                                         struct event_span episode, node_id node)
{
    const struct thread_timeline *timeline = &inference->timeline->threads[thread];
    struct interval time = {episode.first->time.from_ns, episode.end[-1].time.to_ns};
    struct interval extended = time;
    if (episode.first != timeline->events.items &&
        (episode.first[-1].is_wait || is_in_activity(inference, episode.first - 1, node)))
        extended.from_ns = episode.first[-1].time.to_ns;
    if (episode.end <= &array_get_last(&timeline->events) && episode.end->is_wait)
        extended.to_ns = episode.end->time.from_ns;
    uint64_t runnable_ns = timeline_sum_queue_delays(inference->timeline, thread, extended);
    for (const struct timeline_event *event = episode.first; event != episode.end; event++) {
        if (event->is_wait)
            return time;
        runnable_ns += event->cpu_ns;
    }
    return (double)runnable_ns >= MIN_OCCUPANCY * (double)interval_get_length_ns(extended)
               ? extended
               : time;
}

/* Returns 1 if `end` is at the wake-up, less if it is earlier, and 0 if it is later. */
static double score_end_time(const struct inference *inference, struct interval end,
                             uint64_t edge_ns)
{
    uint64_t period_ns = inference->timeline->model->period_ns;
    if (end.from_ns > inference->wake_time.to_ns + period_ns)
        return 0;
    uint64_t gap_ns =
        subtract_saturating(inference->wake_time.from_ns, end.to_ns + edge_ns + period_ns);
    return MAX(1 - 2 * (double)gap_ns / inference->length_ns, 0);
}

/* A few samples of a thread that alternates between functions can all be in one by chance. */
static bool is_sparse(const struct inference *inference, thread_id thread,
                      struct event_span episode)
{
    struct interval time = {episode.first->time.from_ns, episode.end[-1].time.to_ns};
    uint64_t unblocked_ns = interval_get_length_ns(time);
    for (const struct timeline_event *event = episode.first; event != episode.end; event++)
        unblocked_ns -= interval_get_length_ns(event->time);
    uint64_t running_ns = subtract_saturating(
        unblocked_ns, timeline_sum_queue_delays(inference->timeline, thread, time));
    return running_ns / (uint64_t)(episode.end - episode.first) / MAX_SPACING_PERIODS >
           inference->timeline->model->period_ns;
}

/* Returns less than 1 if most of `episode` is unobserved, as for a thread that sleeps briefly and
 * often. */
static double score_occupancy(const struct inference *inference, thread_id thread,
                              struct event_span episode)
{
    struct interval time = {episode.first->time.from_ns, episode.end[-1].time.to_ns};
    double observed_ns = (double)timeline_sum_queue_delays(inference->timeline, thread, time);
    for (const struct timeline_event *event = episode.first; event != episode.end; event++)
        observed_ns += (double)(event->cpu_ns + interval_get_length_ns(event->time));
    return MIN(observed_ns / (MIN_OCCUPANCY * (double)(interval_get_length_ns(time) + 1)), 1);
}

/* `first` is the first event of an episode in `node` that intersects the wait. The episode
 * may have begun as early as `from_ns`. */
static bool has_started_with_wait(const struct inference *inference, thread_id thread,
                                  const struct timeline_event *first, node_id node,
                                  uint64_t from_ns)
{
    const struct inference_request *request = inference->request;
    uint64_t margin_ns = interval_get_length_ns(request->time) / 4 +
                         inference->timeline->model->period_ns +
                         (first->is_wait ? 2 * get_uncertainty_ns(first) : 0);
    uint64_t earliest_ns =
        subtract_saturating(request->time.from_ns, margin_ns + request->start_uncertainty_ns);
    while (first != inference->timeline->threads[thread].events.items &&
           first->time.from_ns >= earliest_ns && is_in_activity(inference, first - 1, node))
        first--;
    return first->time.from_ns >= earliest_ns &&
           MIN(first->time.from_ns, from_ns) <= request->time.from_ns + margin_ns;
}

/* Returns true if the event after `episode` is outside the timeline, because samples are sparse. */
static bool may_have_continued(const struct inference *inference, thread_id thread,
                               struct event_span episode)
{
    const struct thread_timeline *timeline = &inference->timeline->threads[thread];
    const struct timeline_event *last = episode.end - 1;
    return last == &array_get_last(&timeline->events) && !last->wakeup &&
           last->time.to_ns < timeline->last_event_ns;
}

static double score_episode(const struct inference *inference, thread_id thread,
                            struct event_span episode, node_id node, uint32_t evidence)
{
    if (episode.first == episode.end)
        return 0;
    uint64_t edge_ns = estimate_edge_ns(inference, episode);
    struct interval covered = find_episode_time(inference, thread, episode, node);
    struct interval time = {
        MIN(subtract_saturating(episode.first->time.from_ns, edge_ns), covered.from_ns),
        MAX(episode.end[-1].time.to_ns + edge_ns, covered.to_ns)};
    bool follows_wait = covered.from_ns < episode.first->time.from_ns && episode.first[-1].is_wait;
    struct interval end = get_end_time(episode.end - 1);
    end.to_ns = MAX(end.to_ns, subtract_saturating(covered.to_ns, edge_ns));
    double share =
        (double)interval_get_overlap_ns(time, inference->request->time) / inference->length_ns;
    if (!inference->is_own_process && !follows_wait && is_sparse(inference, thread, episode))
        return 0;
    share *= score_occupancy(inference, thread, episode);
    double end_score = may_have_continued(inference, thread, episode)
                           ? 0
                           : score_end_time(inference, end, edge_ns);
    if (!node && evidence & WAKER_BLOCKED)
        end_score = MAX(end_score, BRIEF_BLOCK_FACTOR);
    if (has_started_with_wait(inference, thread, episode.first, node, covered.from_ns))
        return (share + STARTED_WITH_WAIT_SCORE) * end_score;
    if (inference->request->requires_common_start)
        return 0;
    /* Only the common end is evidence then. The longer the activity, the less likely it is chance.
     */
    uint64_t tolerance_ns = interval_get_length_ns(inference->wake_time) +
                            interval_get_length_ns(get_end_time(episode.end - 1)) + edge_ns;
    bool may_be_chance = interval_get_length_ns(time) / CHANCE_RATIO < tolerance_ns;
    return share * end_score * (may_be_chance ? CHANCE_FACTOR : 1);
}

static double score_activity(const struct inference *inference, thread_id thread,
                             struct event_span window, node_id node, uint32_t evidence)
{
    return score_episode(inference, thread, find_last_episode(inference, thread, window, node),
                         node, evidence);
}

/* Returns the index of `thread` in the recorded candidates, or MAX_WAKERS. */
static int find_waker_index(const struct inference *inference, thread_id thread)
{
    int index = inference->wakeup ? 0 : MAX_WAKERS;
    while (index < MAX_WAKERS && inference->wakeup->wakers[index] != thread)
        index++;
    return index;
}

static bool has_exact_times(const struct wakeup *wakeup)
{
    return wakeup && !wakeup->uncertainty_ns;
}

/* Without exact times, a relay and an idle worker both seem to wake together with the waiter. The
 * relay has left its usual wait, and entered `wait` when the waiter blocked. */
static bool is_probable_relay(const struct inference *inference, thread_id thread,
                              const struct timeline_event *wait)
{
    if (has_exact_times(inference->wakeup) && has_exact_times(wait->wakeup))
        return false;
    struct wait_counts counts =
        timeline_count_surrounding_waits(inference->timeline, thread, wait->time, wait->node);
    return counts.elsewhere && !counts.before && !counts.after &&
           get_end_time(wait).from_ns <= inference->wake_time.to_ns &&
           has_started_with_wait(inference, thread, wait, wait->node, wait->time.from_ns);
}

/* A sequence of such a thread's sleeps can begin and end with the wait by chance. */
static bool is_periodic(const struct inference *inference, thread_id thread,
                        const struct timeline_event *sleep)
{
    struct interval time = inference->request->time;
    if (2 * interval_get_length_ns(sleep->time) > interval_get_length_ns(time))
        return false;
    struct wait_counts counts =
        timeline_count_surrounding_waits(inference->timeline, thread, time, sleep->node);
    return counts.before && counts.after && !counts.elsewhere;
}

/* The recorder lists the candidates at its next scan, and omits those that have exited by then. */
static bool may_have_exited(const struct inference *inference, thread_id thread)
{
    const struct thread_timeline *timeline = &inference->timeline->threads[thread];
    return MAX(timeline->last_event_ns, array_get_last(&timeline->events).time.to_ns) <
           inference->wake_time.to_ns + MAX_LISTING_DELAY_NS;
}

/* A thread that waited for another one can be the waker only if it resumed first. Otherwise it is
 * more likely to have been woken along with the waiter, or by it. */
static bool has_resumed_before_waiter(const struct inference *inference, thread_id thread,
                                      const struct timeline_event *wait)
{
    const struct wakeup *own = inference->wakeup, *other = wait->wakeup;
    if (own && other && own->resource && own->resource == other->resource)
        return false;
    if (has_exact_times(own) && has_exact_times(other))
        return other->time_ns < own->time_ns && (find_waker_index(inference, thread) < MAX_WAKERS ||
                                                 may_have_exited(inference, thread));
    return get_end_time(wait).to_ns < inference->wake_time.from_ns ||
           is_probable_relay(inference, thread, wait);
}

static bool is_blocked_throughout(const struct inference *inference, struct event_span window)
{
    const struct timeline_event *last = window.end - 1;
    return last->is_wait &&
           last->time.from_ns + get_uncertainty_ns(last) + POLLED_UNCERTAINTY_NS <
               inference->wake_time.from_ns &&
           get_end_time(last).from_ns > inference->wake_time.to_ns;
}

static double score_switch_evidence(const struct inference *inference, thread_id thread,
                                    bool is_listed, uint32_t evidence)
{
    if (!is_listed)
        return has_exact_times(inference->wakeup) && !inference->wakeup->wakers[MAX_WAKERS - 1] &&
                       !may_have_exited(inference, thread)
                   ? WAS_NOT_RUNNING_SCORE
                   : 0;
    return (evidence & WAKER_WAS_RUNNING ? WAS_RUNNING_SCORE : 0) +
           (evidence & WAKER_BLOCKED ? BLOCKED_AFTERWARDS_SCORE : 0);
}

static double score_thread(const struct inference *inference, thread_id thread)
{
    struct timeline *timeline = inference->timeline;
    const struct inference_request *request = inference->request;
    struct event_span window = timeline_find_events(
        timeline, thread, (struct interval){request->time.from_ns, inference->wake_time.to_ns});
    if (window.first == window.end || is_blocked_throughout(inference, window))
        return 0;
    struct dominant_activity activity =
        timeline_find_dominant_activity(timeline, thread, request->time);
    if (!activity.node ||
        (request->accepts_waker && !request->accepts_waker(request->context, thread, activity)))
        return 0;
    const struct timeline_event *wait = activity.longest_wait;
    enum wakeup_source source = wait ? timeline_get_wakeup_source(timeline, wait) : WAKEUP_TIMER;
    bool is_relay = source != WAKEUP_TIMER && source != WAKEUP_DEVICE;
    if (is_relay && !has_resumed_before_waiter(inference, thread, wait))
        return 0;

    int index = find_waker_index(inference, thread);
    uint32_t evidence = index < MAX_WAKERS ? inference->wakeup->evidence[index] : 0;
    double score = 0;
    /* The next wait may have the same stack, with no sample in between. */
    if (wait && wait->wakeup)
        score = score_episode(inference, thread, (struct event_span){wait, wait + 1}, wait->node,
                              evidence);
    /* Having run until it blocked also fits any thread of a busy server, so it only helps to choose
     * among threads of which one must be the waker. */
    if (inference->is_own_process && evidence & WAKER_WAS_RUNNING)
        score = MAX(score, score_activity(inference, thread, window, 0, evidence));
    node_id node = activity.node;
    for (int i = 0; node && i < MAX_CALLER_COUNT; i++) {
        score = MAX(score, score_activity(inference, thread, window, node, evidence));
        node = timeline_get_node(timeline, node)->parent;
    }
    if (wait && source == WAKEUP_TIMER && is_periodic(inference, thread, wait))
        score *= PERIODIC_FACTOR;
    if (!inference->is_own_process && score < MIN_ACTIVITY_SCORE)
        return 0;
    /* Being on a CPU is no evidence by itself, since a busy thread always is. */
    double bonus = score_switch_evidence(inference, thread, index < MAX_WAKERS, evidence);
    if (is_relay && (evidence & WAKER_WAS_RUNNING || is_probable_relay(inference, thread, wait)))
        bonus += RELAY_SCORE;
    return score + bonus * MIN(2 * score, 1);
}

thread_id infer_waker(struct timeline *timeline, const struct inference_request *request)
{
    const struct timeline_event *wait = request->wait;
    uint64_t end_ns = request->time.to_ns;
    struct inference inference = {
        .timeline = timeline,
        .request = request,
        .wakeup = wait ? wait->wakeup : nullptr,
        .wake_time = wait ? get_end_time(wait)
                          : (struct interval){end_ns, end_ns + request->end_uncertainty_ns},
        .length_ns = (double)MAX(interval_get_length_ns(request->time), 1)};
    const struct wakeup *wakeup = inference.wakeup;
    bool is_own_process = wakeup && wakeup->source == WAKEUP_OWN_PROCESS;
    inference.is_own_process = is_own_process;
    const struct thread *threads = timeline->model->profile.threads.items;
    const struct thread *waiter = &threads[request->waiter];
    double best_score = is_own_process ? MIN_OWN_PROCESS_SCORE : MIN_SCORE;
    thread_id best = 0;
    array_for_each(thread, &timeline->observed_threads) {
        if (*thread == request->waiter || threads[*thread].recording != waiter->recording ||
            (is_own_process && threads[*thread].pid != waiter->pid))
            continue;
        double score = score_thread(&inference, *thread);
        if (score > best_score) {
            best_score = score;
            best = *thread;
        }
    }
    /* A producer that never pauses is the waker if no other thread of the process ran. */
    if (!best && is_own_process && !wakeup->wakers[1] && wakeup->evidence[0] & WAKER_WAS_RUNNING)
        return wakeup->wakers[0];
    return best;
}
