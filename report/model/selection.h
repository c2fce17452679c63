/* The criteria that select the samples of a report. */
#ifndef CSAMP_REPORT_MODEL_SELECTION_H
#define CSAMP_REPORT_MODEL_SELECTION_H

#include "report/model/clock_time.h"
#include "report/model/groups.h"
#include "report/model/metric.h"
#include "report/model/ranking.h"

typedef ARRAY(const char *) text_array;

/* The half-open interval [from_ns, to_ns), relative to the start of the recording. */
struct time_range {
    uint64_t from_ns, to_ns;
    uint32_t recording; /* index in profile.recordings */
};

typedef ARRAY(struct time_range) time_range_array;

enum time_kind {
    TIME_AS_RECORDED, /* wall time if every recording has RECORDED_WALL, else CPU time */
    TIME_CPU,
    TIME_WALL, /* CPU time and all recorded waits */
};

/* A zeroed selection selects all samples, and each member restricts it. Its strings and arrays are
 * borrowed, so a shallow copy can be modified and passed to model_apply_selection. */
struct selection {
    text_array threads;         /* --thread: names or TIDs, of which one must match */
    id_array pids;              /* --pid: one must match */
    bool omits_dormant_threads; /* from wall time, unless a thread or process is requested */
    thread_id only_thread;      /* if nonzero, selects only this thread */
    uint64_t from_ns, to_ns;    /* to_ns 0 means no upper bound */
    struct clock_time from_clock, to_clock;
    uint64_t last_ns; /* if nonzero, selects only this much before the end of the profile */
    bool use_ranges;  /* select only `ranges`, which may overlap and be unsorted */
    time_range_array ranges;
    const char *focus, *ignore; /* one function must match `focus`, and none `ignore` */
    const char *only;           /* other frames are removed */
    bool interpreter_frames;    /* an interpreter's internals are not removed */
    bool library_frames;        /* a memory metric keeps the frames of the allocator */
    enum metric metric;
    enum sort_order sort;
    bool inlines; /* inlined functions are separate frames */
    enum time_kind time;
    enum grouping grouping;
    bool keeps_subset; /* see sample_subset.h */
    /* `slow_frames` or `frame_number` replaces `ranges`. See frame_times.h. */
    bool slow_frames;
    uint32_t frame_number; /* 1-based; 0 for all frames */
    uint64_t budget_ns;    /* 0 to derive it from the median */
};

static inline bool selection_has_ranges(const struct selection *selection)
{
    return selection->use_ranges || selection->slow_frames || selection->frame_number;
}

static inline bool selection_has_time_bounds(const struct selection *selection)
{
    return selection->from_ns || selection->to_ns || selection->from_clock.is_set ||
           selection->to_clock.is_set || selection->last_ns;
}

static inline bool selection_has_filters(const struct selection *selection)
{
    return selection->threads.count || selection->pids.count ||
           selection_has_time_bounds(selection) || selection->focus || selection->ignore ||
           selection_has_ranges(selection);
}

#endif
