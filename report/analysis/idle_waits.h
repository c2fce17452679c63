/* Distinguishes a thread that waits for work from one that waits during its work. Internal to
 * report/analysis. */
#ifndef CSAMP_REPORT_ANALYSIS_IDLE_WAITS_H
#define CSAMP_REPORT_ANALYSIS_IDLE_WAITS_H

#include "report/analysis/stays.h"

/* Sets `is_lock` and `is_idle` in each of stays->waits. */
void classify_waits(struct stays *stays);

/* Returns the outermost lock function among the innermost frames of a wait at `node`, or 0. */
node_id find_lock_function(const struct stays *stays, node_id node, string_id system_call);

#endif
