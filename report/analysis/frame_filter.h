/* Applies --focus and --ignore to frames. */
#ifndef CSAMP_REPORT_ANALYSIS_FRAME_FILTER_H
#define CSAMP_REPORT_ANALYSIS_FRAME_FILTER_H

#include "report/model/frame_times.h"

/* Deselects each frame unless its thread ran or waited in a function that matches --focus and in
 * none that matches --ignore. Scans the samples. */
[[nodiscard]] bool frame_times_apply_patterns(struct frame_times *times, const struct model *model,
                                              struct error *error);

#endif
