/* Frame durations and budgets. report/analysis/slow_frame.h finds the causes of slow frames. */
#ifndef CSAMP_REPORT_MODEL_FRAME_TIMES_H
#define CSAMP_REPORT_MODEL_FRAME_TIMES_H

#include "report/model/model.h"

#define NO_FRAMES_MESSAGE                                                                          \
    "the profile has no frames; record with csamp run --frames or --frames-at FUNCTION, or mark "  \
    "them with CSAMP_FRAME()"

struct timed_frame {
    uint64_t start_ns;
    uint64_t duration_ns; /* 0 for a loop's first frame, whose start is not known */
    uint64_t typical_ns;  /* the median of its thread */
    uint64_t budget_ns;
    struct frame_usage usage;
    thread_id thread;
    bool slow;
    bool selected; /* passes the model's thread and time filters */
};

struct frame_times {
    /* All frames in time order. Frame number N has index N - 1. */
    ARRAY(struct timed_frame) all;
    /* Statistics of the selected frames; the times are 0 if no frame has a duration: */
    size_t count, slow_count;
    uint64_t median_ns, p99_ns, worst_ns;
    uint64_t budget_ns; /* of the thread with the most frames */
};

/* A frame is slow if its duration exceeds `budget_ns`. If that is 0, the budget is derived from the
 * median of the frame's thread. */
void frame_times_init(struct frame_times *times, const struct model *model, uint64_t budget_ns);
void frame_times_deinit(struct frame_times *times);

/* Fills the empty `longest_first` with the known durations of the selected frames. */
void frame_times_sort_durations(const struct frame_times *times, ranking *longest_first);

/* Recomputes the counts and percentiles after a change to any `selected` flag. */
void frame_times_update_statistics(struct frame_times *times);

/* Appends to `ranges` the time ranges of the frames that `selection` requests. Used by
 * model_apply_selection. */
[[nodiscard]] bool collect_frame_ranges(const struct model *model,
                                        const struct selection *selection, time_range_array *ranges,
                                        struct error *error);

#endif
