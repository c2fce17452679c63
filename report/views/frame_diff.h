/* --diff --frames, and its --fail-over. */
#ifndef CSAMP_REPORT_VIEWS_FRAME_DIFF_H
#define CSAMP_REPORT_VIEWS_FRAME_DIFF_H

#include "report/views/views.h"

void write_frame_diff(struct report *report);

/* Like report_regressions and report_inconclusive_result, for the median and p99 frame times. */
bool report_frame_regressions(const struct report *report);
bool report_inconclusive_frame_result(const struct report *report);

#endif
