/* Infers which thread ended a wait. An unprivileged recorder is not told the waker, so it is the
 * thread that was in one activity throughout the wait and left it at the wake-up. Context-switch
 * records, if there are any, confirm or exclude each candidate. Internal to report/analysis. */
#ifndef CSAMP_REPORT_ANALYSIS_WAKER_INFERENCE_H
#define CSAMP_REPORT_ANALYSIS_WAKER_INFERENCE_H

#include "report/analysis/timeline.h"

struct inference_request {
    thread_id waiter;
    struct interval time;              /* of the wait */
    const struct timeline_event *wait; /* nullptr if the waiter was spinning or polling */
    /* Without `wait`: the limits on how much earlier the wait began, and how much later it ended.
     */
    uint64_t start_uncertainty_ns, end_uncertainty_ns;
    bool requires_common_start; /* the waker's activity must have begun with the wait */
    /* Optional. Returns false to exclude `thread`, which spent the wait in `activity`. */
    bool (*accepts_waker)(void *context, thread_id thread, struct dominant_activity activity);
    void *context;
};

/* Returns the waker, or 0 if the evidence for every thread is too weak. */
thread_id infer_waker(struct timeline *timeline, const struct inference_request *request);

#endif
