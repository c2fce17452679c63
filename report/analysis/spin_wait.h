/* Finds the thread that another one waited for in a loop that spins or sleeps briefly. The kernel
 * sees no wake-up then. Internal to report/analysis. */
#ifndef CSAMP_REPORT_ANALYSIS_SPIN_WAIT_H
#define CSAMP_REPORT_ANALYSIS_SPIN_WAIT_H

#include "report/analysis/timeline.h"

/* Returns the thread that `waiter` waited for during `activity`, or 0 if that is not a wait loop or
 * no thread fits. */
thread_id find_polled_thread(struct timeline *timeline, thread_id waiter,
                             struct dominant_activity activity);

#endif
