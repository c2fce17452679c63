/* Zones and counted functions: a tree for each thread, and totals for each name. */
#ifndef CSAMP_REPORT_ANALYSIS_ZONES_H
#define CSAMP_REPORT_ANALYSIS_ZONES_H

#include "report/model/model.h"

/* The durations are of single calls, and are 0 if no call ended. */
struct call_times {
    uint64_t calls;
    uint64_t sum_ns; /* of all calls, including recursive ones */
    uint64_t first_ns, min_ns, max_ns;
    uint64_t first_order; /* private */
};

struct zone_name {
    const char *name;
    struct call_times times;
    uint64_t self_ns, total_ns; /* total counts recursion once */
};

struct zone_tree {
    /* The root's children are labelled with thread IDs, and deeper nodes with indexes into `names`.
     * Only the `ns` member of each cost is used. Direct recursion is merged into one node. */
    struct tree tree;
    struct call_times *times; /* by node */
    node_id *node_of_zone;    /* by zone_id; 0 for a zone with nothing selected */
    ARRAY(struct zone_name) names;
    ranking ranks; /* of the names, by total time */
    /* Counts are stored once per second and without stacks. If the selection filters by frame or
     * stack, the times are estimated from samples and there are no counts. */
    bool sampled;
};

/* Call zone_tree_deinit even after a failure. `selection` must be the model's current selection. */
[[nodiscard]] bool zone_tree_init(struct zone_tree *zones, const struct model *model,
                                  const struct selection *selection, struct error *error);
void zone_tree_deinit(struct zone_tree *zones);

/* Returns the name of `zone`, or the label of its function. */
const char *get_zone_label(const struct model *model, zone_id zone);

/* The calls from one zone name directly to another. */
struct zone_edge {
    uint32_t caller, callee; /* indexes into `names`; NOT_FOUND for no caller */
    uint64_t calls, total_ns;
};

typedef ARRAY(struct zone_edge) zone_edge_array;

/* Fills the empty array `edges` with all edges, by descending total time. */
void collect_zone_edges(const struct zone_tree *zones, zone_edge_array *edges);

/* The self cost of a sampled function while `name` was the innermost open zone. */
struct zone_function {
    uint32_t name;
    function_id function;
    struct cost cost;
};

typedef ARRAY(struct zone_function) zone_function_array;

/* Fills the empty array `functions`, sorted by name index and then by descending time. Scans the
 * samples. */
[[nodiscard]] bool collect_zone_functions(const struct zone_tree *zones, const struct model *model,
                                          zone_function_array *functions, struct error *error);

#endif
