/* Finds where the CPU time of a slow frame grew. Internal to report/analysis. */
#ifndef CSAMP_REPORT_ANALYSIS_FRAME_GROWTH_H
#define CSAMP_REPORT_ANALYSIS_FRAME_GROWTH_H

#include "report/analysis/frame_baseline.h"

/* Fills slow_frame->grown from the `activities` of one frame of `thread`. No sample counts toward
 * two entries. Returns the root of the first entry if that is a subtree, and otherwise 0. */
node_id find_frame_growth(const struct frame_analysis *analysis, struct activity_span activities,
                          thread_id thread, struct slow_frame *slow_frame);

#endif
