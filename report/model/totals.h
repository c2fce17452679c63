/* Totals of the current selection that are computed on demand. Each function fills an empty array,
 * which the caller frees. Rows are sorted by descending time, in the order of --sort, and every
 * `total` counts recursion once. */
#ifndef CSAMP_REPORT_MODEL_TOTALS_H
#define CSAMP_REPORT_MODEL_TOTALS_H

#include "report/model/model.h"

/* An inlined line has the self time, which its call-site line includes as total time. Unless
 * inlines are selected, both lines belong to the physical function. */
struct line_total {
    function_id function;
    string_id file; /* file and line are 0 without debug information */
    uint32_t line;
    struct cost self, total;
};

typedef ARRAY(struct line_total) line_total_array;

/* If `function` is 0, collects all lines by self time. Otherwise collects its lines by total time,
 * and attributes code inlined from other files, such as library templates, to the call-site
 * line. */
void model_collect_lines(const struct model *model, function_id function, line_total_array *lines);

/* The total cost of the calls between a function and one caller or callee. */
struct neighbour {
    function_id function;
    struct cost cost;
};

typedef ARRAY(struct neighbour) neighbour_array;

void model_collect_callers(const struct model *model, function_id function,
                           neighbour_array *callers);
void model_collect_callees(const struct model *model, function_id function,
                           neighbour_array *callees);

struct module_total {
    module_id module; /* builds that share a path are one row */
    struct cost self, total;
    uint64_t unnamed_weight; /* self time in functions without a symbol */
};

typedef ARRAY(struct module_total) module_total_array;

void model_collect_modules(const struct model *model, module_total_array *modules);
/* Like model_collect_modules, but leaves each `total` zero, which saves a pass over the tree. */
void model_collect_module_self_costs(const struct model *model, module_total_array *modules);

/* Ranks the functions with nonzero cost. */
void model_rank_functions(const struct model *model, ranking *functions);

/* Orders the roots of the finished tree `inverted` by the total time of their functions. */
void sort_roots_by_function_total(struct tree *inverted, const struct model *model);

/* Ranks the threads with nonzero cost. */
void model_rank_threads(const struct model *model, ranking *threads);

/* The histogram: self time by address, in order of module and address. */
struct address_total {
    location_id location;
    module_id module;
    uint64_t address;
    struct cost self;
};

typedef ARRAY(struct address_total) address_total_array;

void model_collect_addresses(const struct model *model, address_total_array *addresses);

/* Building blocks for other totals. */

/* Appends the labels of the frames of `location` to `labels`, innermost first. It must append at
 * least one. */
typedef void location_labeller(void *context, location_id location, id_array *labels);

/* Initializes `tree` as the finished top-down tree of the selected stacks. Returns the node IDs
 * indexed by stack_id, which the caller frees. */
node_id *model_build_tree(const struct model *model, struct tree *tree, location_labeller *label,
                          void *context);

/* Returns the self and total cost of each label below `label_count`, which the caller frees. Fills
 * `ranks` with the labels that have nonzero cost, by self time. */
struct function_total *compute_label_totals(const struct tree *tree, size_t label_count,
                                            ranking *ranks);

#endif
