/* Measures stays. A stay at a node of the call tree is a maximal sequence of one thread's samples
 * and waits whose stacks all contain that node. */
#ifndef CSAMP_REPORT_ANALYSIS_STAYS_H
#define CSAMP_REPORT_ANALYSIS_STAYS_H

#include "common/os/os.h"
#include "report/analysis/stay_tree.h"

static constexpr uint64_t MIN_STALL_NS = 10 * NS_PER_MS;
static constexpr int STAY_BUCKET_COUNT = 32;
/* Bounds the work for one stay or wait in a deep recursion. */
static constexpr int MAX_WALKED_NODES = 512;

/* Short waits are not recorded, so only a longer gap between two events ends a stay. */
static inline uint64_t get_max_gap_ns(const struct recording *recording)
{
    return 15 * NS_PER_MS + 4 * recording->period_ns;
}

/* A wait, with the rows that flushes have split joined again. */
struct stay_wait {
    uint64_t from_ns, to_ns;
    thread_id thread;
    node_id node;
    enum sample_state state;
    string_id system_call;
    bool has_lock_holder;
    bool is_lock, is_idle; /* set by classify_waits */
};

/* A stay of at least MIN_STALL_NS, at `inner` and at its ancestors below `boundary`. */
struct long_stay {
    uint64_t from_ns, to_ns;
    uint64_t observed_ns; /* the sum of the weights of its samples and waits */
    uint32_t event_count; /* of those samples and waits */
    thread_id thread;
    node_id inner, boundary;
};

struct stay_bucket {
    uint64_t count, ns;
};

/* The stays from MIN_STALL_NS / 2 on. Each bucket spans half a power of two. */
struct stay_histogram {
    uint32_t used_buckets;        /* bit mask of those that are stored; one can be empty */
    struct stay_bucket buckets[]; /* only those, in ascending order; most nodes have one */
};

struct stay_statistics {
    uint64_t count, observed_ns;      /* of all stays at the node */
    uint64_t cpu_ns;                  /* of its subtree */
    struct stay_histogram *histogram; /* can be nullptr if it is empty */
};

struct thread_activity {
    uint64_t from_ns, to_ns; /* of its first and last event */
    uint64_t observed_ns;
    size_t first_wait, end_wait; /* in stays.waits */
    /* In the order of their ends, so the stays that one contains directly precede it. */
    ARRAY(struct long_stay) long_stays;
};

struct stays {
    const struct model *model;
    struct stay_tree tree;
    struct stay_statistics *statistics; /* for each node */
    struct thread_activity *threads;    /* for each thread_id */
    ARRAY(struct stay_wait) waits;      /* by thread, then by time */
    struct thread_cursor *cursors;      /* private; for each thread_id */
};

/* Returns an observer that passes the model's scan to the zeroed `stays`. */
struct scan_observer stays_get_observer(struct stays *stays);

/* Completes `stays`. Unless its observer has been used, this scans all samples and waits, whatever
 * the selection. Call stays_deinit even after a failure. */
[[nodiscard]] bool stays_finish(struct stays *stays, const struct model *model,
                                struct error *error);
void stays_deinit(struct stays *stays);

#endif
