/* Writers for the sections of the page's JSON data. page/report.js declares their types. */
#ifndef CSAMP_REPORT_HTML_PAGE_DATA_H
#define CSAMP_REPORT_HTML_PAGE_DATA_H

#include "report/analysis/critical_path.h"
#include "report/format/short_names.h"
#include "report/views/report.h"

/* The page's copy of a call tree, in depth-first order. In a very large tree, each low-weight path
 * keeps only its innermost function, and one node with label 0 replaces its intermediate
 * callers. */
struct page_tree {
    size_t source_count;
    uint32_t *page_index; /* by source node; valid for nodes with self time */
    id_array parents;     /* by page index */
};

/* Also writes the tree's structure to `json` as the member "tree". */
void page_tree_init(struct page_tree *tree, const struct tree *source, struct json *json);
void page_tree_deinit(struct page_tree *tree);

/* Writes each node's self and total time. `self_weights` is indexed by source node. */
void page_tree_write_times(const struct page_tree *tree, struct json *json, const char *key,
                           const double *self_weights);

/* Writes `text` from the profile, with control characters escaped as in the other views. */
void json_write_escaped_text(struct json *json, const char *key, const char *text);

constexpr size_t SHORT_NAME_COLUMNS = 56;

/* `short_names` must contain `name` at SHORT_NAME_COLUMNS. */
void json_write_function_name(struct json *json, struct short_names *short_names, uint32_t id,
                              const char *name, const char *module);

void write_page_lanes(struct json *json, const struct model *model, const struct page_tree *tree);

/* These set is_referenced[function] for each function that they refer to. */
void write_page_stack(struct json *json, const char *key, const id_array *stack,
                      bool *is_referenced); /* innermost first */
[[nodiscard]] bool write_page_stalls(struct report *report, bool *is_referenced,
                                     struct error *error);
void write_page_critical_path(struct json *json, const char *key, const struct model *model,
                              const critical_path *path, bool *is_referenced);
/* Also writes the stack chart's arrows, which a profile without frames can have. */
[[nodiscard]] bool write_page_frames(struct report *report, bool *is_referenced,
                                     struct error *error);
[[nodiscard]] bool write_page_zones(struct report *report, struct error *error);

/* The model must have a heap metric. */
void write_page_heap(struct json *json, const struct model *model);

/* `model` may have another metric than the report. */
void write_page_code(struct report *report, const struct model *model);

void write_page_comparison(struct json *json, const struct comparison *comparison);

#endif
