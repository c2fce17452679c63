/* Converts each thread's samples and waits to disjoint time spans. report/html/page/spans.js
 * applies the same rule to the page's data. */
#ifndef CSAMP_REPORT_ANALYSIS_THREAD_SPANS_H
#define CSAMP_REPORT_ANALYSIS_THREAD_SPANS_H

#include "report/model/model.h"

struct thread_span {
    uint64_t from_ns, to_ns;
    node_id node; /* in model.calls */
    zone_id zone;
    enum sample_state state;
    string_id system_call;
};

/* In time order. */
typedef ARRAY(struct thread_span) thread_span_array;

/* Returns the selected spans, indexed by thread_id, or nullptr on failure. */
[[nodiscard]] thread_span_array *thread_spans_create(const struct model *model,
                                                     struct error *error);
void thread_spans_destroy(thread_span_array *spans, const struct model *model);

#endif
