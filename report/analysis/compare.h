/* Compares old and new profiles. Each profile is one run. Functions are matched by name, so the
 * executable can be rebuilt, moved or renamed between runs. Unnamed functions are matched by
 * address if their module was not rebuilt. */
#ifndef CSAMP_REPORT_ANALYSIS_COMPARE_H
#define CSAMP_REPORT_ANALYSIS_COMPARE_H

#include "report/analysis/builds.h"
#include "report/analysis/compare_details.h"
#include "report/analysis/frame_comparison.h"

struct function_change {
    string_id module;          /* of its last occurrence, in comparison.modules */
    struct change self, total; /* a function's verdict is that of its self time */
    /* Private: */
    struct series self_series[SIDE_COUNT], total_series[SIDE_COUNT];
};

/* The mean total time of a node of the tree, in one run of each side. */
struct node_change {
    double weight[SIDE_COUNT];
};

struct comparison {
    struct string_pool names, modules;       /* a function's ID is its ID in `names` */
    ARRAY(struct function_change) functions; /* indexed by ID; index 0 is not a function */
    ranking order; /* significant changes first, then by absolute change */
    struct change overall;
    struct noise noise; /* includes the run count of each side */
    enum metric metric;
    bool has_clock, wall;
    bool compares_frames; /* --frames; otherwise `frames` is zeroed */
    struct frame_comparison frames;
    struct comparison_details details;
    struct build_index builds;
    struct string_pool modules_matched_by_address; /* private */
    bool has_selected_samples;                     /* private */

    /* The stacks of both sides, labelled by function ID. Its costs are sums over all runs. It is
     * empty without detail_request.has_unfolded_tree. */
    struct tree calls;
    ARRAY(struct node_change) nodes; /* indexed by node_id */
};

/* Loads the profiles one at a time and applies `selection` to each. An incomplete profile or an
 * empty selection is an error, because it would be mistaken for a fast run. `model` must be zeroed;
 * it retains the last profile, so the caller must call model_deinit. */
[[nodiscard]] struct comparison *
comparison_create(const text_array *old_paths, const text_array *new_paths,
                  const struct symbolize_options *names, const struct selection *selection,
                  bool compares_frames, struct detail_request details, struct model *model,
                  struct error *error);
void comparison_destroy(struct comparison *comparison);

static inline const char *comparison_get_name(const struct comparison *comparison, uint32_t id)
{
    return string_pool_get(&comparison->names, id);
}

static inline const char *comparison_get_verdict_name(const struct comparison *comparison,
                                                      const struct change *change)
{
    return get_verdict_name(comparison->metric, change->verdict);
}

bool comparison_has_different_commands(const struct comparison *comparison);

/* Prepares for --fail-over. An overall slowdown above `fraction` that is within the noise becomes
 * VERDICT_INCONCLUSIVE. Fails if a side mixes builds, whose difference would count as noise. */
[[nodiscard]] bool comparison_apply_threshold(struct comparison *comparison, double fraction,
                                              struct error *error);

/* The checks of --fail-over. `fraction` is 0.1 for --fail-over 10%. */
bool change_exceeds_threshold(const struct change *change, double fraction);
bool has_function_regressed(const struct comparison *comparison, uint32_t id, double fraction);

#endif
