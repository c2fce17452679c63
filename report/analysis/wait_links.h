/* The critical paths that a view with a time axis draws as arrows. */
#ifndef CSAMP_REPORT_ANALYSIS_WAIT_LINKS_H
#define CSAMP_REPORT_ANALYSIS_WAIT_LINKS_H

#include "report/analysis/critical_path.h"
#include "report/analysis/slow_frame.h"

/* Fills the empty array `links` with the links of the paths of `slow_frames` and of the longest
 * selected waits, each once, by `to_ns`. They do not form one path. Free them with
 * critical_path_deinit, even after a failure. */
[[nodiscard]] bool collect_wait_links(const struct model *model,
                                      const slow_frame_array *slow_frames, critical_path *links,
                                      struct error *error);

/* Returns the text of critical_path_format for `link` alone. The caller frees it. */
char *critical_link_format(const struct model *model, const struct critical_link *link);

#endif
