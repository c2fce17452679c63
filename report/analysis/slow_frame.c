#include "report/analysis/slow_frame.h"

#include "report/analysis/frame_allocations.h"
#include "report/analysis/frame_growth.h"
#include "report/analysis/frame_parts.h"

/* The group of all frames within budget. Every other group is an index into the slow frames. */
static constexpr uint32_t TYPICAL_GROUP = UINT32_MAX;
/* A stack ends where its increase falls below the root's increase divided by this. */
static constexpr int PATH_SHARE_DIVISOR = 5;

/* Divides the run-queue increase of a frame whose CPU time alone exceeds the budget. */
static constexpr int RUNQUEUE_DIVISOR = 10;

/* Descends from the root through the children with the largest increase, using the activities with
 * states up to `last_state`. Stops where self time dominates or no child has a significant
 * share. */
static node_id find_dominant_path(struct frame_analysis *analysis, struct activity_span activities,
                                  enum sample_state last_state, uint64_t frames)
{
    struct path_statistics *paths = analysis->paths.items;
    analysis->touched.count = 0;
    for (const struct activity *activity = activities.first; activity < activities.end;
         activity++) {
        if (activity->state > last_state || !activity->ns ||
            get_path_node(analysis, activity->node)->depth < 2)
            continue;
        paths[activity->node].self_ns += activity->ns;
        for (node_id id = activity->node; id; id = get_path_node(analysis, id)->parent) {
            if (!paths[id].total_ns)
                array_push(&analysis->touched, id);
            paths[id].total_ns += activity->ns;
        }
    }
#define GET_TOTAL_INCREASE(id)                                                                     \
    compute_increase(paths[id].total_ns, paths[id].typical_cpu_ns, frames)
    array_for_each(id, &analysis->touched) {
        node_id *best = &paths[get_path_node(analysis, *id)->parent].best_child;
        if (!*best || GET_TOTAL_INCREASE(*id) > GET_TOTAL_INCREASE(*best))
            *best = *id;
    }
    node_id found = paths[0].best_child;
    int64_t min_ns = GET_TOTAL_INCREASE(found) / PATH_SHARE_DIVISOR;
    while (paths[found].best_child && GET_TOTAL_INCREASE(paths[found].best_child) >= min_ns &&
           (!paths[found].self_ns ||
            GET_TOTAL_INCREASE(paths[found].best_child) >
                compute_increase(paths[found].self_ns, paths[found].typical_self_ns, frames)))
        found = paths[found].best_child;
    array_for_each(id, &analysis->touched)
        paths[*id].total_ns = paths[*id].self_ns = paths[*id].best_child = 0;
    paths[0].best_child = 0;
    return found;
}

/* The increase in time for one cause, and the activity with the largest increase. */
struct cause_candidate {
    int64_t extra_ns, worst_ns;
    const struct activity *worst;
};

static void candidate_add_activity(struct cause_candidate *cause_candidate,
                                   const struct activity *activity, int64_t extra_ns)
{
    if (extra_ns <= 0)
        return;
    cause_candidate->extra_ns += extra_ns;
    if (extra_ns > cause_candidate->worst_ns) {
        cause_candidate->worst_ns = extra_ns;
        cause_candidate->worst = activity;
    }
}

static void score_candidates(const struct frame_analysis *analysis, const struct timed_frame *frame,
                             struct activity_span activities, struct slow_frame *slow_frame,
                             struct cause_candidate candidates[CAUSE_COUNT])
{
    const struct thread_baseline *typical = &analysis->threads[frame->thread];
    struct cause_candidate pacing = {};
    uint64_t pacing_ns = 0;
    for (const struct activity *activity = activities.first; activity < activities.end;
         activity++) {
        enum cause kind = classify_activity(analysis, activity);
        uint64_t baseline_ns = activity->state == STATE_BLOCKED
                                   ? analysis->paths.items[activity->node].typical_blocked_ns
                                   : 0;
        bool is_pacing = activity_is_pacing(analysis, typical, activity);
        slow_frame->spent_ns[kind] += activity->ns;
        pacing_ns += is_pacing ? activity->ns : 0;
        candidate_add_activity(is_pacing ? &pacing : &candidates[kind], activity,
                               compute_increase(activity->ns, baseline_ns, typical->frames));
    }
    reconcile_frame_parts(frame, typical, slow_frame);
    candidates[CAUSE_CPU].extra_ns =
        compute_increase(slow_frame->spent_ns[CAUSE_CPU], typical->cpu_ns, typical->frames);
    candidates[CAUSE_RUNQUEUE].extra_ns = compute_increase(slow_frame->spent_ns[CAUSE_RUNQUEUE],
                                                           typical->runqueue_ns, typical->frames);

    /* Extra work that consumes the idle time misses a vsync; the wait for the next vsync is then
     * not the cause. */
    int64_t work_ns = 0;
    for (int kind = 0; kind < CAUSE_COUNT; kind++)
        work_ns += MAX(candidates[kind].extra_ns, 0);
    if (compute_increase(2 * (uint64_t)work_ns, typical->pacing_ns, typical->frames) > 0)
        pacing.extra_ns = MIN(pacing.extra_ns, (int64_t)pacing_ns - (int64_t)frame->typical_ns);
    if (pacing.worst)
        candidate_add_activity(&candidates[CAUSE_WAIT], pacing.worst, pacing.extra_ns);
}

/* Fills `slow_frame` and returns the responsible activity, or nullptr for CPU time and unobserved
 * time. */
static const struct activity *classify_slow_frame(struct frame_analysis *analysis,
                                                  const struct timed_frame *frame,
                                                  struct activity_span activities,
                                                  struct slow_frame *slow_frame)
{
    const struct thread_baseline *typical = &analysis->threads[frame->thread];
    struct cause_candidate candidates[CAUSE_COUNT] = {};
    score_candidates(analysis, frame, activities, slow_frame, candidates);
    for (int kind = 0; kind < CAUSE_COUNT; kind++) {
        /* On a loaded machine, additional CPU time also increases run-queue time. */
        bool exceeds_cpu_budget =
            kind == CAUSE_RUNQUEUE && slow_frame->spent_ns[CAUSE_CPU] > frame->budget_ns;
        if (candidates[kind].extra_ns / (exceeds_cpu_budget ? RUNQUEUE_DIVISOR : 1) >
            candidates[slow_frame->cause].extra_ns)
            slow_frame->cause = (enum cause)kind;
    }
    const struct cause_candidate *dominant = &candidates[slow_frame->cause];
    slow_frame->extra_ns = (uint64_t)MAX(dominant->extra_ns, 0);

    /* Unobserved time counts as a wait. It must exceed the other cause by a factor of 4, to allow
     * for lost samples. */
    int64_t unobserved_ns = compute_increase(
        slow_frame->unobserved_ns, subtract_saturating(typical->duration_ns, typical->observed_ns),
        typical->frames);
    if (unobserved_ns / 4 > (int64_t)slow_frame->extra_ns) {
        slow_frame->cause = CAUSE_WAIT;
        slow_frame->extra_ns = (uint64_t)unobserved_ns;
        return nullptr;
    }
    if (slow_frame->cause == CAUSE_CPU) {
        slow_frame->cpu_kind = classify_cpu_time(slow_frame);
        node_id path = find_frame_growth(analysis, activities, frame->thread, slow_frame);
        if (!path)
            path = find_dominant_path(analysis, activities, STATE_RUNNING, typical->frames);
        activity_index_get_stack(&analysis->activity_index, path, &slow_frame->stack);
        return nullptr;
    }
    if (dominant->worst) {
        activity_index_get_stack(&analysis->activity_index, dominant->worst->node,
                                 &slow_frame->stack);
        slow_frame->system_call = dominant->worst->system_call;
        slow_frame->holder = dominant->worst->lock_holder;
    }
    return dominant->worst;
}

/* Removes the leading activities with `group` from `rest` and returns them. */
static struct activity_span pop_activity_group(struct activity_span *rest, uint32_t group)
{
    struct activity_span taken = {rest->first, rest->first};
    while (taken.end < rest->end && taken.end->group == group)
        taken.end++;
    rest->first = taken.end;
    return taken;
}

static struct activity_span get_activity_span(activity_array *array)
{
    array_reserve(array, 0);
    return (struct activity_span){array->items, array->items + array->count};
}

static bool find_holder_stacks(struct frame_analysis *analysis, window_array *holder_windows,
                               slow_frame_array *slow_frames, struct error *error)
{
    AUTO_ARRAY activity_array activities = {};
    if (!activity_index_collect(&analysis->activity_index, holder_windows, &activities, error))
        return false;
    analysis_extend_paths(analysis);
    for (struct activity_span rest = get_activity_span(&activities); rest.first < rest.end;) {
        struct slow_frame *slow_frame = &slow_frames->items[rest.first->group];
        node_id path = find_dominant_path(analysis, pop_activity_group(&rest, rest.first->group),
                                          STATE_RUNQUEUE, 0);
        activity_index_get_stack(&analysis->activity_index, path, &slow_frame->holder_stack);
    }
    return true;
}

static struct critical_path_query make_path_query(const struct timed_frame *frame,
                                                  const struct activity *dominant,
                                                  struct slow_frame *slow_frame)
{
    if (dominant && dominant->state == STATE_BLOCKED)
        return (struct critical_path_query){frame->thread, dominant->from_ns, dominant->to_ns,
                                            STATE_BLOCKED, &slow_frame->waited_for};
    return (struct critical_path_query){frame->thread, frame->start_ns,
                                        frame->start_ns + frame->duration_ns, STATE_RUNNING,
                                        &slow_frame->waited_for};
}

static bool run_analysis(struct frame_analysis *analysis, const struct frame_times *times,
                         slow_frame_array *slow_frames, struct error *error)
{
    AUTO_ARRAY window_array windows = {}, holder_windows = {};
    for (uint32_t i = 0; i < times->all.count; i++) {
        const struct timed_frame *frame = &times->all.items[i];
        struct window window = get_frame_window(frame, TYPICAL_GROUP);
        if (!frame->duration_ns || (frame->slow && !frame->selected))
            continue;
        if (frame->slow) {
            window.group = (uint32_t)slow_frames->count;
            array_push(slow_frames, (struct slow_frame){.frame = i});
        } else {
            baseline_add_frame(&analysis->threads[frame->thread], frame);
        }
        array_push(&windows, window);
    }
    AUTO_ARRAY activity_array activities = {};
    if (!activity_index_collect(&analysis->activity_index, &windows, &activities, error))
        return false;
    analysis_extend_paths(analysis);
    struct activity_span rest = get_activity_span(&activities), typical = rest;
    while (typical.first < typical.end && typical.first->group != TYPICAL_GROUP)
        typical.first++;
    analysis_compute_baseline(analysis, typical);

    AUTO_ARRAY critical_path_query_array queries = {};
    for (uint32_t group = 0; group < slow_frames->count; group++) {
        struct slow_frame *slow_frame = &slow_frames->items[group];
        const struct timed_frame *frame = &times->all.items[slow_frame->frame];
        const struct activity *dominant =
            classify_slow_frame(analysis, frame, pop_activity_group(&rest, group), slow_frame);
        array_push(&queries, make_path_query(frame, dominant, slow_frame));
        if (dominant && slow_frame->holder)
            array_push(&holder_windows, (struct window){dominant->from_ns, dominant->to_ns,
                                                        slow_frame->holder, group});
    }
    return find_holder_stacks(analysis, &holder_windows, slow_frames, error) &&
           critical_path_find(analysis->model, &queries, error);
}

bool analyze_slow_frames(const struct model *model, const struct frame_times *times,
                         slow_frame_array *slow_frames, struct error *error)
{
    if (!times->slow_count)
        return true;
    struct frame_analysis analysis = {
        .model = model,
        .threads = allocate(model->profile.threads.count, sizeof *analysis.threads)};
    activity_index_init(&analysis.activity_index, model);
    bool succeeded = run_analysis(&analysis, times, slow_frames, error) &&
                     find_frame_allocations(model, times, slow_frames, error);
    activity_index_deinit(&analysis.activity_index);
    table_deinit(&analysis.typical_functions);
    table_deinit(&analysis.typical_modules);
    free(analysis.paths.items);
    free(analysis.touched.items);
    free(analysis.threads);
    return succeeded;
}

void slow_frames_deinit(slow_frame_array *slow_frames)
{
    array_for_each(slow_frame, slow_frames) {
        free(slow_frame->stack.items);
        free(slow_frame->holder_stack.items);
        critical_path_deinit(&slow_frame->waited_for);
    }
    array_deinit(slow_frames);
}
