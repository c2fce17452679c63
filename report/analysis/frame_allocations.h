/* Compares the heap allocations of slow frames with those of the frames within budget. Internal to
 * report/analysis. */
#ifndef CSAMP_REPORT_ANALYSIS_FRAME_ALLOCATIONS_H
#define CSAMP_REPORT_ANALYSIS_FRAME_ALLOCATIONS_H

#include "report/analysis/slow_frame.h"

/* Sets the member `allocations` of each slow frame. */
[[nodiscard]] bool find_frame_allocations(const struct model *model,
                                          const struct frame_times *times,
                                          slow_frame_array *slow_frames, struct error *error);

#endif
