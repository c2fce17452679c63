#include "report/analysis/frame_baseline.h"

/* A wait is classified as frame pacing if it occurs at least once per this many typical frames. */
static constexpr int PACING_FRAME_INTERVAL = 4;

static bool contains_any_substring(const char *name, const char *const *parts, size_t count)
{
    while (count--)
        if (strstr(name, parts[count]))
            return true;
    return false;
}

bool is_lock_function_name(const char *name)
{
    static const char *const locks[] = {"pthread_mutex_lock", "pthread_mutex_timedlock",
                                        "pthread_mutex_clocklock", "pthread_rwlock_",
                                        "lll_lock_wait"};
    return contains_any_substring(name, locks, COUNT_OF(locks));
}

void analysis_extend_paths(struct frame_analysis *analysis)
{
    static const char *const presents[] = {"SwapBuffers",       "SDL_GL_SwapWindow",
                                           "SDL_RenderPresent", "QueuePresent",
                                           "AcquireNextImage",  "csamp_hooked_present"};
    const struct tree *tree = &analysis->activity_index.paths;
    for (node_id id = (node_id)analysis->paths.count; id < tree->nodes.count; id++) {
        const struct tree_node *node = &tree->nodes.items[id];
        struct path_statistics path = {};
        if (node->depth > 1) {
            const char *name = model_get_function_name(analysis->model, node->label);
            const struct path_statistics *parent = &analysis->paths.items[node->parent];
            path.in_lock = parent->in_lock || is_lock_function_name(name);
            path.in_present =
                parent->in_present || contains_any_substring(name, presents, COUNT_OF(presents));
        }
        array_push(&analysis->paths, path);
    }
}

static thread_id find_node_thread(const struct frame_analysis *analysis, node_id id)
{
    while (get_path_node(analysis, id)->parent)
        id = get_path_node(analysis, id)->parent;
    return get_path_node(analysis, id)->label;
}

enum cause classify_activity(const struct frame_analysis *analysis, const struct activity *activity)
{
    if (activity->state != STATE_BLOCKED)
        return activity->state == STATE_RUNNING ? CAUSE_CPU : CAUSE_RUNQUEUE;
    return activity->lock_holder || analysis->paths.items[activity->node].in_lock ? CAUSE_LOCK
                                                                                  : CAUSE_WAIT;
}

bool activity_is_pacing(const struct frame_analysis *analysis,
                        const struct thread_baseline *typical, const struct activity *activity)
{
    const struct path_statistics *path = &analysis->paths.items[activity->node];
    if (classify_activity(analysis, activity) != CAUSE_WAIT)
        return false;
    if (typical->frames)
        return path->in_present || path->typical_waits * PACING_FRAME_INTERVAL >= typical->frames;
    return path->in_present ||
           strstr(model_get_string(analysis->model, activity->system_call), "sleep");
}

void baseline_add_frame(struct thread_baseline *typical, const struct timed_frame *frame)
{
    typical->frames++;
    typical->duration_ns += frame->duration_ns;
    if (!frame->usage.is_measured)
        return;
    typical->usage_frames++;
    typical->usage.cpu_ns += frame->usage.cpu_ns;
    typical->usage.kernel_ns += frame->usage.kernel_ns;
    typical->usage.page_faults += frame->usage.page_faults;
}

static void add_typical_self_time(struct frame_analysis *analysis, thread_id thread,
                                  const struct activity *activity)
{
    const struct tree_node *node = get_path_node(analysis, activity->node);
    if (node->depth < 2)
        return;
    struct self_time key = {thread, node->label, 0};
    table_intern_row(&analysis->typical_functions, &key)->ns += activity->ns;
    key.id = analysis->model->profile.functions.items[node->label].module;
    table_intern_row(&analysis->typical_modules, &key)->ns += activity->ns;
}

/* Counts unobserved time as CPU time, as far as the measured CPU time exceeds the sampled. */
static void add_unsampled_cpu_time(struct thread_baseline *typical)
{
    uint64_t measured_ns =
        compute_mean(typical->usage.cpu_ns, typical->usage_frames) * typical->frames;
    uint64_t unsampled_ns = MIN(subtract_saturating(measured_ns, typical->sampled_cpu_ns),
                                subtract_saturating(typical->duration_ns, typical->observed_ns));
    typical->cpu_ns = typical->sampled_cpu_ns + unsampled_ns;
    typical->observed_ns += unsampled_ns;
}

void analysis_compute_baseline(struct frame_analysis *analysis, struct activity_span activities)
{
    for (const struct activity *activity = activities.first; activity < activities.end;
         activity++) {
        thread_id thread = find_node_thread(analysis, activity->node);
        struct path_statistics *path = &analysis->paths.items[activity->node];
        analysis->threads[thread].observed_ns += activity->ns;
        if (activity->state == STATE_RUNNING) {
            add_typical_self_time(analysis, thread, activity);
            analysis->threads[thread].sampled_cpu_ns += activity->ns;
            path->typical_cpu_ns = path->typical_self_ns += activity->ns;
        } else if (activity->state == STATE_BLOCKED) {
            path->typical_blocked_ns += activity->ns;
            path->typical_waits += activity->count;
        } else {
            analysis->threads[thread].runqueue_ns += activity->ns;
        }
    }
    for (const struct activity *activity = activities.first; activity < activities.end;
         activity++) {
        struct thread_baseline *typical =
            &analysis->threads[find_node_thread(analysis, activity->node)];
        if (activity_is_pacing(analysis, typical, activity))
            typical->pacing_ns += activity->ns;
    }
    for (thread_id thread = 0; thread < analysis->model->profile.threads.count; thread++)
        add_unsampled_cpu_time(&analysis->threads[thread]);
    for (node_id id = (node_id)analysis->paths.count; --id;)
        analysis->paths.items[get_path_node(analysis, id)->parent].typical_cpu_ns +=
            analysis->paths.items[id].typical_cpu_ns;
}
