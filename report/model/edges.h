/* The caller-callee edges of the call graph. */
#ifndef CSAMP_REPORT_MODEL_EDGES_H
#define CSAMP_REPORT_MODEL_EDGES_H

#include "report/model/model.h"

struct call_edge {
    function_id caller, callee;
    uint64_t weight; /* total of these calls; recursion counts once */
    uint64_t cpu_ns; /* the part of `weight` that is not waits */
};

typedef ARRAY(struct call_edge) call_edge_array;

/* Fills the empty array `edges`, in unspecified order. */
void model_collect_call_edges(const struct model *model, call_edge_array *edges);

#endif
