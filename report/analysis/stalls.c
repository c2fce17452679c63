#include "report/analysis/stalls.h"

#include "common/base/search.h"
#include "report/analysis/idle_waits.h"
#include "report/analysis/responsible_function.h"
#include "report/model/filter.h"

#include <math.h>

static constexpr double MIN_BRIEF_STAYS = 3;
static constexpr double MIN_OUTLIER_RATIO = 4;
/* Consecutive samples hit a busy function by chance, so its stays have an exponential tail. The
 * longest of n exceeds the mean by (ln n + k) standard deviations with probability e^-k. */
static constexpr double TAIL_DEVIATIONS = 9;
/* From this many long waits on, a lock needs evidence that it is normally brief. */
static constexpr double HABITUAL_LOCK_WAITS = 8;
/* A thread with fewer idle waits than this is a batch job, except in a regular loop. */
static constexpr uint64_t MIN_IDLE_WAITS = 3;
/* A regular loop has at least this many brief stays, in total and for each long one. */
static constexpr double MIN_LOOP_STAYS = 20;
static constexpr double LOOP_STAYS_PER_STALL = 5;
/* A stay is the thread's entire life if the rest is shorter than this and than a quarter of it. */
static constexpr uint64_t MAX_STARTUP_NS = 50 * NS_PER_MS;

struct idle_summary {
    uint64_t count, first_ns, last_ns; /* of a thread's idle waits, and their start times */
    node_id last_node;
};

struct stall_finder {
    const struct stays *stays;
    struct idle_summary *idle; /* for each thread_id */
};

/* The stays at a node that took at most half as long as a given one. */
struct baseline {
    double count, mean_ns, deviation_ns;
    double long_count; /* of the other stays */
};

struct stall_candidate {
    const struct long_stay *stay;
    node_id brief_node;
    uint64_t typical_ns;
};

struct wait_summary {
    uint64_t spent_ns[CAUSE_COUNT];
    const struct stay_wait *longest[CAUSE_COUNT];
    bool has_idle_wait;
};

static enum cause get_wait_cause(const struct stay_wait *wait)
{
    if (wait->state == STATE_RUNQUEUE)
        return CAUSE_RUNQUEUE;
    return wait->is_lock ? CAUSE_LOCK : CAUSE_WAIT;
}

/* Stops at the first idle wait. */
static struct wait_summary summarize_waits(const struct stays *stays, const struct long_stay *stay)
{
    const struct thread_activity *thread = &stays->threads[stay->thread];
    const struct stay_wait *waits = stays->waits.items;
    struct wait_summary summary = {};
    size_t index = thread->first_wait +
                   find_partition_point(i, thread->end_wait - thread->first_wait,
                                        waits[thread->first_wait + i].from_ns < stay->from_ns);
    uint64_t waited_ns = 0;
    for (; index < thread->end_wait && waits[index].to_ns <= stay->to_ns && !summary.has_idle_wait;
         index++) {
        const struct stay_wait *wait = &waits[index];
        enum cause cause = get_wait_cause(wait);
        const struct stay_wait *longest = summary.longest[cause];
        if (!longest || wait->to_ns - wait->from_ns > longest->to_ns - longest->from_ns)
            summary.longest[cause] = wait;
        summary.spent_ns[cause] += wait->to_ns - wait->from_ns;
        waited_ns += wait->to_ns - wait->from_ns;
        summary.has_idle_wait = wait->is_idle;
    }
    /* The last sample's weight can overlap the wait that follows it. */
    uint64_t spent_ns = MIN(stay->observed_ns, stay->to_ns - stay->from_ns);
    summary.spent_ns[CAUSE_CPU] = subtract_saturating(spent_ns, waited_ns);
    return summary;
}

/* On a loaded machine, additional CPU time also increases run-queue time. So that is the cause only
 * if the rest would not be a stall, or is negligible. */
static enum cause find_dominant_cause(const uint64_t spent_ns[CAUSE_COUNT])
{
    constexpr uint64_t NEGLIGIBLE_RATIO = 16;
    enum cause cause = spent_ns[CAUSE_LOCK] > spent_ns[CAUSE_WAIT] ? CAUSE_LOCK : CAUSE_WAIT;
    if (spent_ns[CAUSE_CPU] >= spent_ns[cause])
        cause = CAUSE_CPU;
    uint64_t queued_ns = spent_ns[CAUSE_RUNQUEUE];
    bool is_minor = spent_ns[cause] < MAX(MIN_STALL_NS, queued_ns / NEGLIGIBLE_RATIO);
    return is_minor && queued_ns > spent_ns[cause] ? CAUSE_RUNQUEUE : cause;
}

/* A run-queue row is the sum of the delays between two polls, and has the stack of an earlier
 * sample. Several of them do not show that the thread stayed in one function. */
static bool has_single_queue_delay(const struct wait_summary *waits, const struct long_stay *stay)
{
    const struct stay_wait *longest = waits->longest[CAUSE_RUNQUEUE];
    return longest->to_ns - longest->from_ns >=
           MAX(MIN_STALL_NS, (stay->to_ns - stay->from_ns) / 2);
}

static struct baseline compute_baseline(const struct stay_statistics *node, uint64_t duration_ns)
{
    struct baseline baseline = {};
    double short_count = (double)node->count, short_ns = (double)node->observed_ns;
    double sum_ns = 0, sum_of_squares = 0;
    int bucket_count = node->histogram ? __builtin_popcount(node->histogram->used_buckets) : 0;
    for (int i = 0; i < bucket_count; i++) {
        const struct stay_bucket *bucket = &node->histogram->buckets[i];
        if (!bucket->count)
            continue;
        double count = (double)bucket->count, ns = (double)bucket->ns;
        short_count -= count;
        short_ns -= ns;
        if (ns > count * (double)duration_ns / 2) {
            baseline.long_count += count;
        } else {
            baseline.count += count;
            sum_ns += ns;
            sum_of_squares += ns * ns / count;
        }
    }
    /* Most stays were then split by gaps between samples, so the function was not left. */
    if (-short_count > (double)node->count)
        return (struct baseline){.long_count = baseline.long_count};
    if (short_count > 0 && short_ns > 0) {
        baseline.count += short_count;
        sum_ns += short_ns;
        sum_of_squares += short_ns * short_ns / short_count;
    }
    if (baseline.count > 0) {
        baseline.mean_ns = sum_ns / baseline.count;
        baseline.deviation_ns =
            sqrt(fmax(sum_of_squares / baseline.count - baseline.mean_ns * baseline.mean_ns, 0));
    }
    return baseline;
}

static bool is_ongoing(const struct stays *stays, const struct long_stay *stay)
{
    const struct profile *profile = &stays->model->profile;
    const struct recording *recording =
        &profile->recordings.items[profile->threads.items[stay->thread].recording];
    return stay->to_ns == stays->threads[stay->thread].to_ns &&
           stay->to_ns + get_max_gap_ns(recording) >= recording->duration_ns;
}

/* A thread that is seldom busy has few samples. Each of its idle waits then shows that a loop
 * iteration has ended. Returns their count if `stay` is within that loop. */
static double count_loop_iterations(const struct stall_finder *finder, const struct long_stay *stay)
{
    const struct idle_summary *idle = &finder->idle[stay->thread];
    bool is_in_loop = idle->first_ns < stay->from_ns &&
                      (idle->last_ns > stay->from_ns || is_ongoing(finder->stays, stay));
    return is_in_loop ? (double)idle->count : 0;
}

/* `resolution_ns` is the time that one observation within `stay` represents. */
static bool is_outlier(const struct stall_finder *finder, const struct long_stay *stay,
                       struct baseline baseline, uint64_t resolution_ns)
{
    const struct model *model = finder->stays->model;
    const struct thread_activity *thread = &finder->stays->threads[stay->thread];
    uint64_t rest_ns = (thread->to_ns - thread->from_ns) - (stay->to_ns - stay->from_ns);
    /* Each thread enters its main function once, which does not make that function brief. */
    if (rest_ns < MIN(MAX_STARTUP_NS, stay->observed_ns / 4) &&
        baseline.count < 2 * (double)model->profile.threads.count)
        return false;
    double count = fmax(baseline.count, count_loop_iterations(finder, stay) - baseline.long_count);
    double deviation_ns = fmax(baseline.deviation_ns, (double)resolution_ns);
    return count >= fmax(MIN_BRIEF_STAYS, 2 * baseline.long_count) &&
           (double)stay->observed_ns >=
               fmax(MIN_OUTLIER_RATIO * baseline.mean_ns,
                    baseline.mean_ns + deviation_ns * (log(count) + TAIL_DEVIATIONS));
}

/* A batch job, such as a compiler, has work items of all sizes, and nothing waits for one of them.
 * So a thread that is never idle stalls only in a regular loop that takes most of its time. */
static bool is_batch_work(const struct stall_finder *finder, const struct long_stay *stay,
                          node_id node, struct baseline baseline)
{
    const struct stays *stays = finder->stays;
    if (finder->idle[stay->thread].count >= MIN_IDLE_WAITS)
        return false;
    const struct stay_statistics *loop = &stays->statistics[stays->tree.nodes[node].parent];
    return loop->observed_ns < stays->threads[stay->thread].observed_ns / 2 ||
           baseline.count < fmax(MIN_LOOP_STAYS, LOOP_STAYS_PER_STALL * baseline.long_count);
}

/* Returns a candidate whose `stay` is nullptr unless `stay` is a stall. */
static struct stall_candidate evaluate_stay(const struct stall_finder *finder,
                                            const struct long_stay *stay)
{
    const struct stays *stays = finder->stays;
    struct wait_summary waits = summarize_waits(stays, stay);
    struct stall_candidate candidate = {};
    enum cause cause = find_dominant_cause(waits.spent_ns);
    if (waits.has_idle_wait || (cause == CAUSE_RUNQUEUE && !has_single_queue_delay(&waits, stay)))
        return candidate;
    bool is_blocked = cause == CAUSE_LOCK || cause == CAUSE_WAIT;
    /* Where ticks were lost, each sample represents several periods. */
    uint64_t resolution_ns =
        MAX(stays->model->period_ns,
            cause == CAUSE_CPU ? waits.spent_ns[CAUSE_CPU] / MAX(stay->event_count, 1) : 0);
    /* This is implied by is_outlier. At a low rate, it excludes a stay for almost every sample. */
    if (!waits.longest[CAUSE_LOCK] &&
        (double)stay->observed_ns < TAIL_DEVIATIONS * (double)resolution_ns)
        return candidate;
    /* A function that contains the idle wait is the thread's loop, and so are its callers. */
    node_id loop = stay_tree_find_common_ancestor(&stays->tree, stay->inner,
                                                  finder->idle[stay->thread].last_node);
    node_id id = stay->inner;
    for (int i = 0; i < MAX_WALKED_NODES && id > MAX(stay->boundary, loop); i++) {
        struct baseline baseline = compute_baseline(&stays->statistics[id], stay->observed_ns);
        /* An uncontended lock is too brief to be sampled, so it has no baseline. */
        bool is_lock_wait = waits.longest[CAUSE_LOCK] && waits.longest[CAUSE_LOCK]->node == id &&
                            baseline.long_count < HABITUAL_LOCK_WAITS;
        if (is_lock_wait || (is_outlier(finder, stay, baseline, resolution_ns) &&
                             (is_blocked || !is_batch_work(finder, stay, id, baseline))))
            candidate = (struct stall_candidate){stay, baseline.count > 0 ? id : 0,
                                                 (uint64_t)baseline.mean_ns};
        id = stays->tree.nodes[id].parent;
    }
    return candidate;
}

/* Returns the thread's long stay before `stay` if `outer` contains it, or nullptr. */
static const struct long_stay *get_next_nested_stay(const struct stays *stays,
                                                    const struct long_stay *outer,
                                                    const struct long_stay *stay)
{
    bool is_first = stay == stays->threads[stay->thread].long_stays.items;
    return !is_first && stay[-1].from_ns >= outer->from_ns ? stay - 1 : nullptr;
}

/* Returns the innermost stay within `outer` that has at least `min_ns`, which must exceed half of
 * `outer`. */
static const struct long_stay *find_innermost_stay(const struct stays *stays,
                                                   const struct long_stay *outer, uint64_t min_ns)
{
    const struct long_stay *innermost = outer;
    for (const struct long_stay *stay = outer; stay;
         stay = get_next_nested_stay(stays, outer, stay))
        if (stay->observed_ns >= min_ns)
            innermost = stay;
    return innermost;
}

/* Returns the responsible function of `stack` without the innermost frames that `other` has too.
 * Two different waits share only generic functions, such as PostgreSQL's WaitLatch. */
static function_id find_distinct_function(const struct model *model, const id_array *stack,
                                          const id_array *other)
{
    id_array callers = *stack;
    for (size_t index = other->count;
         index && callers.count && array_get_last(&callers) == other->items[index - 1]; index--)
        callers.count--;
    function_id function = find_responsible_function(model, &callers);
    return function && !is_runtime_function(model, function)
               ? function
               : find_responsible_function(model, stack);
}

/* Returns the function that takes the lock, or else that distinguishes `wait` from an idle one. */
static function_id find_waiting_function(const struct stall_finder *finder,
                                         const struct stay_wait *wait, const id_array *stack)
{
    const struct stays *stays = finder->stays;
    node_id lock = wait->is_lock ? find_lock_function(stays, wait->node, wait->system_call) : 0;
    AUTO_ARRAY id_array other = {};
    if (lock && stays->tree.nodes[lock].parent) {
        stay_tree_get_stack(&stays->tree, stays->tree.nodes[lock].parent, &other);
        return find_responsible_function(stays->model, &other);
    }
    stay_tree_get_stack(&stays->tree, finder->idle[wait->thread].last_node, &other);
    return find_distinct_function(stays->model, stack, &other);
}

static struct stall create_stall(const struct stall_finder *finder,
                                 struct stall_candidate candidate)
{
    const struct stays *stays = finder->stays;
    /* The stay may include samples of the normal calls before and after the slow one. */
    const struct long_stay *stay = candidate.stay;
    uint64_t margin_ns =
        MIN((uint64_t)MIN_OUTLIER_RATIO * candidate.typical_ns, stay->observed_ns / 4);
    stay = find_innermost_stay(stays, stay, stay->observed_ns - margin_ns);
    struct stall stall = {.thread = stay->thread,
                          .start_ns = stay->from_ns,
                          .duration_ns = stay->to_ns - stay->from_ns,
                          .is_ongoing = is_ongoing(stays, stay),
                          .brief_function = stays->tree.nodes[candidate.brief_node].function,
                          .typical_ns = candidate.typical_ns};
    struct wait_summary waits = summarize_waits(stays, stay);
    memcpy(stall.spent_ns, waits.spent_ns, sizeof stall.spent_ns);
    stall.cause = find_dominant_cause(stall.spent_ns);
    const struct stay_wait *wait = waits.longest[stall.cause];
    if (wait && wait->state == STATE_BLOCKED) {
        stall.system_call = wait->system_call;
        stay_tree_get_stack(&stays->tree, wait->node, &stall.stack);
        stall.function = find_waiting_function(finder, wait, &stall.stack);
        return stall;
    }
    node_id node = find_innermost_stay(stays, stay, stay->observed_ns / 2 + 1)->inner;
    stay_tree_get_stack(&stays->tree, node, &stall.stack);
    stall.function = find_responsible_function(stays->model, &stall.stack);
    return stall;
}

static void summarize_idle_waits(struct stall_finder *finder)
{
    array_for_each(wait, &finder->stays->waits) {
        struct idle_summary *idle = &finder->idle[wait->thread];
        if (!wait->is_idle)
            continue;
        if (!idle->count++)
            idle->first_ns = wait->from_ns;
        idle->last_ns = wait->from_ns;
        idle->last_node = wait->node;
    }
}

static bool is_stall_selected(const struct model *model, const uint8_t *function_flags,
                              const struct stall *stall)
{
    uint8_t match_flags = 0;
    array_for_each(function, &stall->stack)
        match_flags |= function_flags[*function];
    return filter_accepts_flags(model->filter, match_flags) &&
           model_selects_interval(model, stall->thread, stall->start_ns,
                                  stall->start_ns + stall->duration_ns);
}

static void collect_stalls(const struct stall_finder *finder, uint64_t min_ns,
                           struct stall_list *stalls)
{
    const struct stays *stays = finder->stays;
    const struct model *model = stays->model;
    AUTO_FREE uint8_t *function_flags = filter_match_functions(model->filter, model);
    for (thread_id thread = 0; thread < model->profile.threads.count; thread++) {
        const struct long_stay *enclosing = nullptr;
        for (size_t index = stays->threads[thread].long_stays.count; index--;) {
            const struct long_stay *stay = &stays->threads[thread].long_stays.items[index];
            if (enclosing && get_next_nested_stay(stays, enclosing, stay + 1))
                continue;
            struct stall_candidate candidate = evaluate_stay(finder, stay);
            enclosing = candidate.stay;
            if (!candidate.stay)
                continue;
            struct stall stall = create_stall(finder, candidate);
            if (stall.duration_ns >= min_ns && is_stall_selected(model, function_flags, &stall))
                array_push(&stalls->listed, stall);
            else
                free(stall.stack.items);
        }
    }
}

static int compare_stalls(const void *left, const void *right)
{
    const struct stall *a = left, *b = right;
    if (a->duration_ns != b->duration_ns)
        return COMPARE(b->duration_ns, a->duration_ns);
    return a->start_ns != b->start_ns ? COMPARE(a->start_ns, b->start_ns)
                                      : COMPARE(a->thread, b->thread);
}

bool find_stalls(const struct model *model, struct stays *stays, uint64_t min_ns, size_t limit,
                 struct stall_list *stalls, struct error *error)
{
    if (!model->has_clock || !model->has_stacks)
        return true;
    AUTO_FREE struct idle_summary *idle = allocate(model->profile.threads.count, sizeof *idle);
    struct stall_finder finder = {stays, idle};
    bool scanned = stays_finish(stays, model, error);
    if (scanned) {
        classify_waits(stays);
        summarize_idle_waits(&finder);
        collect_stalls(&finder, min_ns, stalls);
    }
    stays_deinit(stays);
    array_sort(&stalls->listed, compare_stalls);
    stalls->count = stalls->listed.count;
    while (stalls->listed.count > limit)
        free(stalls->listed.items[--stalls->listed.count].stack.items);

    AUTO_ARRAY critical_path_query_array queries = {};
    array_for_each(stall, &stalls->listed)
        if (stall->cause != CAUSE_RUNQUEUE)
            array_push(&queries,
                       (struct critical_path_query){
                           stall->thread, stall->start_ns, stall->start_ns + stall->duration_ns,
                           stall->cause == CAUSE_CPU ? STATE_RUNNING : STATE_BLOCKED,
                           &stall->waited_for});
    if (!scanned || !critical_path_find(model, &queries, error))
        return false;
    array_for_each(stall, &stalls->listed)
        array_for_each(link, &stall->waited_for)
            if (link->state == STATE_BLOCKED)
                link->function = find_distinct_function(model, &link->stack, &stall->stack);
    return true;
}

void stall_list_deinit(struct stall_list *stalls)
{
    array_for_each(stall, &stalls->listed) {
        free(stall->stack.items);
        critical_path_deinit(&stall->waited_for);
    }
    free(stalls->listed.items);
    *stalls = (struct stall_list){};
}
