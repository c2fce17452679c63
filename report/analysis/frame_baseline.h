/* Statistics of the typical frames (those within budget), with which slow_frame.c compares slow
 * frames. Internal to report/analysis. */
#ifndef CSAMP_REPORT_ANALYSIS_FRAME_BASELINE_H
#define CSAMP_REPORT_ANALYSIS_FRAME_BASELINE_H

#include "report/analysis/slow_frame.h"
#include "report/analysis/window_activity.h"

/* Statistics for one node of activity_index.paths. The typical_* members are sums over the typical
 * frames. */
struct path_statistics {
    uint64_t typical_cpu_ns, typical_self_ns, typical_blocked_ns;
    uint32_t typical_waits;
    bool in_lock, in_present;
    /* Temporary values for one frame: */
    uint64_t total_ns, self_ns;
    node_id best_child;
};

/* Sums over the typical frames of one thread. */
struct thread_baseline {
    uint64_t frames, duration_ns, observed_ns, runqueue_ns, pacing_ns;
    uint64_t sampled_cpu_ns, cpu_ns; /* cpu_ns adds the measured time that has no samples */
    uint64_t usage_frames;           /* the number of frames in `usage` */
    struct frame_usage usage;
};

struct self_time {
    thread_id thread;
    uint32_t id; /* of a function or a module */
    uint64_t ns;
};

typedef TABLE_KEYED_BEFORE(struct self_time, ns) self_time_table;

struct frame_analysis {
    const struct model *model;
    struct activity_index activity_index;
    ARRAY(struct path_statistics) paths;
    struct thread_baseline *threads; /* by thread_id */
    self_time_table typical_functions, typical_modules;
    id_array touched;
};

struct activity_span {
    const struct activity *first, *end;
};

static inline const struct tree_node *get_path_node(const struct frame_analysis *analysis,
                                                    node_id id)
{
    return &analysis->activity_index.paths.nodes.items[id];
}

/* Returns 0 if `count` is 0. */
static inline uint64_t compute_mean(uint64_t sum, uint64_t count)
{
    return count ? sum / count : 0;
}

/* Returns `ns` minus the mean of `typical_sum_ns` over `frames` frames. */
static inline int64_t compute_increase(uint64_t ns, uint64_t typical_sum_ns, uint64_t frames)
{
    return (int64_t)(ns - compute_mean(typical_sum_ns, frames));
}

/* Adds the duration and the counters of `frame`, which is within budget. */
void baseline_add_frame(struct thread_baseline *typical, const struct timed_frame *frame);

/* Extends `analysis->paths` to cover new nodes. Call it after each activity_index_collect. */
void analysis_extend_paths(struct frame_analysis *analysis);

/* Computes the baseline from `activities`, which must cover all frames within budget. */
void analysis_compute_baseline(struct frame_analysis *analysis, struct activity_span activities);

enum cause classify_activity(const struct frame_analysis *analysis,
                             const struct activity *activity);

/* Returns true if `activity` is a wait that limits the frame rate: for vsync, a timer or the
 * GPU. */
bool activity_is_pacing(const struct frame_analysis *analysis,
                        const struct thread_baseline *typical, const struct activity *activity);

/* Returns true if `name` is one of the C library's functions that wait for a lock. */
bool is_lock_function_name(const char *name);

#endif
