/* The samples and waits of each thread in time order, within given time ranges. Internal to
 * report/analysis. */
#ifndef CSAMP_REPORT_ANALYSIS_TIMELINE_H
#define CSAMP_REPORT_ANALYSIS_TIMELINE_H

#include "common/os/os.h"
#include "report/analysis/recurrences.h"
#include "report/analysis/window_activity.h"

/* The error of the times of a wait that has no wake-up record. */
static constexpr uint64_t POLLED_UNCERTAINTY_NS = NS_PER_MS;

struct interval {
    uint64_t from_ns, to_ns;
};

typedef ARRAY(struct interval) interval_array;

static inline uint64_t interval_get_length_ns(struct interval interval)
{
    return subtract_saturating(interval.to_ns, interval.from_ns);
}

static inline struct interval interval_intersect(struct interval left, struct interval right)
{
    uint64_t from_ns = MAX(left.from_ns, right.from_ns);
    return (struct interval){from_ns, MAX(from_ns, MIN(left.to_ns, right.to_ns))};
}

static inline uint64_t interval_get_overlap_ns(struct interval left, struct interval right)
{
    return interval_get_length_ns(interval_intersect(left, right));
}

/* A sample or a blocked wait. The events of a thread do not overlap. */
struct timeline_event {
    struct interval time;        /* empty for a sample */
    uint64_t cpu_ns;             /* of a sample */
    const struct wakeup *wakeup; /* that ended a wait, or nullptr */
    stack_id stack;
    node_id node; /* in timeline.index.paths */
    string_id system_call;
    thread_id lock_holder;
    bool is_wait;
};

struct event_span {
    const struct timeline_event *first, *end;
};

struct thread_timeline {
    ARRAY(struct timeline_event) events;
    ARRAY(struct wakeup) wakeups;
    interval_array queue_delays;
    uint64_t last_event_ns; /* the latest start of an event in the entire recording */
};

struct path_weight {
    uint64_t total_ns;
    node_id best_child;
};

struct subtree {
    uint32_t preorder_index, descendant_count;
};

struct timeline {
    const struct model *model;
    struct activity_index index;
    struct thread_timeline *threads; /* by thread_id */
    id_array observed_threads;       /* those with events */
    struct recurrences *recurrences; /* borrowed */
    /* Private: */
    interval_array ranges;
    struct subtree *subtrees;          /* by node_id */
    ARRAY(struct path_weight) weights; /* by node_id; zero between calls */
};

/* What a thread did for most of a time range. */
struct dominant_activity {
    node_id node; /* 0 if the thread has no event in the range */
    enum sample_state state;
    struct interval time;                      /* from its first event to its last, in the range */
    const struct timeline_event *longest_wait; /* in `node`, for STATE_BLOCKED */
};

/* Takes ownership of `ranges`, which may overlap. Call timeline_deinit even after a failure. */
[[nodiscard]] bool timeline_load(struct timeline *timeline, const struct model *model,
                                 interval_array ranges, struct recurrences *recurrences,
                                 struct error *error);
void timeline_deinit(struct timeline *timeline);

static inline const struct tree_node *timeline_get_node(const struct timeline *timeline,
                                                        node_id node)
{
    return &timeline->index.paths.nodes.items[node];
}

/* Returns the events of `thread` that intersect `range`. */
struct event_span timeline_find_events(const struct timeline *timeline, thread_id thread,
                                       struct interval range);

/* The waits of a thread around a time range. */
struct wait_counts {
    size_t before, after; /* in one node */
    size_t elsewhere;     /* in any other */
};

struct wait_counts timeline_count_surrounding_waits(const struct timeline *timeline,
                                                    thread_id thread, struct interval time,
                                                    node_id node);

/* Returns true if `node` is `ancestor` or one of its descendants. */
static inline bool timeline_is_within(const struct timeline *timeline, node_id node,
                                      node_id ancestor)
{
    struct subtree subtree = timeline->subtrees[ancestor];
    uint32_t index = timeline->subtrees[node].preorder_index;
    return index >= subtree.preorder_index &&
           index - subtree.preorder_index <= subtree.descendant_count;
}

uint64_t timeline_sum_queue_delays(const struct timeline *timeline, thread_id thread,
                                   struct interval range);

struct dominant_activity timeline_find_dominant_activity(struct timeline *timeline,
                                                         thread_id thread, struct interval range);

function_id timeline_find_responsible_function(const struct timeline *timeline, node_id node);

/* Returns what can have ended `wait`, from its wake-up record or else from its system call. */
enum wakeup_source timeline_get_wakeup_source(const struct timeline *timeline,
                                              const struct timeline_event *wait);

#endif
