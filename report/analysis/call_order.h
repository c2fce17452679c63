/* Orders instrumented calls by start time. */
#ifndef CSAMP_REPORT_ANALYSIS_CALL_ORDER_H
#define CSAMP_REPORT_ANALYSIS_CALL_ORDER_H

#include "report/model/model.h"

typedef ARRAY(struct call) call_array;

/* Fills the empty array `calls` with the selected calls, in order of start time. */
[[nodiscard]] bool collect_ordered_calls(const struct model *model, call_array *calls,
                                         struct error *error);

#endif
