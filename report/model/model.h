/* The data model of all views. It does no output, and views reuse its totals.
 *
 *     model_load(&model, ...)      once
 *     model_apply_selection(&model, ...)    for each new selection
 *
 * The totals in struct model describe the current selection. See totals.h for other totals and
 * tree.h for the inverted tree. Names are unescaped input: escape them on output. */
#ifndef CSAMP_REPORT_MODEL_MODEL_H
#define CSAMP_REPORT_MODEL_MODEL_H

#include "common/profile/reader.h"
#include "report/model/groups.h"
#include "report/model/heap_history.h"
#include "report/model/ranking.h"
#include "report/model/sample_subset.h"
#include "report/model/selection.h"
#include "report/model/tree.h"
#include "symbolize/driver/symbolize.h"

struct function_total {
    struct cost self, total; /* total counts recursion once */
    string_id system_call;   /* with the most blocked self time */
};

/* The selected time of one stack in one wait state and system call. */
struct wait_total {
    stack_id stack;
    uint32_t state; /* enum sample_state */
    string_id system_call;
    uint64_t ns;
};

/* A part of the self cost of a stack. */
struct stack_cost {
    stack_id stack;
    struct cost cost;
};

/* Valid unless the metric is METRIC_TIME. */
struct memory_summary {
    uint64_t recorded_count; /* of allocation or fault samples, including unselected ones */
    /* For a heap metric: */
    uint64_t selected_count;           /* of allocation samples, including freed ones */
    uint64_t heap_bytes[METRIC_COUNT]; /* the selected total of each heap metric */
    struct heap_point peak;            /* --focus and --ignore do not affect it */
};

/* Receives every sample and wait, unfiltered, from the scan that applies a selection of time. This
 * saves an analysis its own scan. */
struct scan_observer {
    /* Called first, once the shown stacks are known. */
    bool (*begin)(void *context, const struct model *model, struct error *error);
    sample_visitor *visit;
    void *context;
};

struct model {
    struct profile profile; /* every location has a source location */
    bool has_clock;         /* false for classic files, whose seconds are unknown */
    bool has_stacks;
    uint64_t period_ns;                /* minimum over the recordings */
    uint64_t duration_ns;              /* maximum over the recordings */
    struct sample_index *sample_index; /* for profile_scan_indexed_samples */

    /* Set by model_apply_selection: */
    enum metric metric; /* the unit of every weight */
    bool has_variances; /* see model_derive_totals */
    struct memory_summary memory;
    bool inlines, wall;
    enum sort_order sort;
    bool hides_interpreter; /* the stacks lack an interpreter's internal frames */
    bool hides_libraries;   /* the stacks end at the program's own function */
    bool has_only_match;    /* false if no frame matches selection.only */
    size_t dormant_count;   /* of the threads that selection.omits_dormant_threads removed */
    struct cost total;
    struct cost *by_thread;               /* indexed by thread_id */
    ARRAY(struct stack_cost) stack_costs; /* nonzero; a stack can have several items */
    struct function_total *by_function;   /* indexed by function_id */
    ranking functions;                    /* with nonzero cost, by self and then total time */
    struct tree calls;                    /* top down; its labels are function IDs */
    node_id *node_of_stack;               /* in `calls`; 0 for a stack with nothing selected */
    struct {
        struct wait_total *items;
        size_t count;
    } waits;
    sample_group_array groups;    /* empty unless the selection has a grouping */
    struct sample_subset *subset; /* nullptr without selection.keeps_subset or a clock */

    /* Private: */
    function_id *canonical_functions;
    string_id *labels;
    stack_id unknown_stack;
    location_id interpreter_marker, other_marker;
    size_t recorded_stack_count; /* later stacks are shortened ones */
    stack_id *shown_stacks;      /* for each recorded stack; nullptr if no frame is removed */
    stack_id *site_stacks; /* like shown_stacks, for memory samples if hides_libraries is set */
    struct filter *filter;
    /* These depend only on the profile, and are filled by the first selection that needs them: */
    id_array dormant_threads;
    ARRAY(struct allocation) allocations;
    bool are_dormant_threads_known, are_allocations_loaded;
};

/* Optional progress callback for long operations. `total_count` is 0 if it is unknown. */
extern void (*model_progress_callback)(const char *operation, uint64_t completed_count,
                                       uint64_t total_count);

/* Loads and merges `paths`, and symbolizes unresolved addresses in memory. Call model_deinit even
 * after a failure. */
[[nodiscard]] bool model_load(struct model *model, const char *const *paths, size_t path_count,
                              const struct symbolize_options *names, struct error *error);
void model_deinit(struct model *model);

/* Returns true if any file was still being recorded when it was loaded. */
bool model_is_live(const struct model *model);

/* Scans the samples and rebuilds the totals. An empty result is not an error. An invalid regular
 * expression is an error, and keeps the previous selection. */
[[nodiscard]] bool model_apply_selection(struct model *model, const struct selection *selection,
                                         struct error *error);

/* Like model_apply_selection. `observer` may be nullptr. */
[[nodiscard]] bool model_apply_observed_selection(struct model *model,
                                                  const struct selection *selection,
                                                  const struct scan_observer *observer,
                                                  struct error *error);

/* Initializes `derived` as a read-only copy of `model` with the totals of `metric`. That must be
 * the model's memory metric, or both must be heap metrics. With `has_variances`, each sample's
 * variance is its weight; model_get_variance converts such a total. `derived` borrows from `model`:
 * pass it to model_deinit_totals, even after a failure, and never to model_deinit. */
[[nodiscard]] bool model_derive_totals(struct model *derived, const struct model *model,
                                       enum metric metric, bool has_variances, struct error *error);
void model_deinit_totals(struct model *model);

/* Returns the first recording that lacks the samples of `metric`, or nullptr. */
const struct recording *model_find_recording_without(const struct model *model, enum metric metric);

/* Adds every recorded wait to `selection`, which must be the current one and have no grouping. */
[[nodiscard]] bool model_include_waits(struct model *model, const struct selection *selection,
                                       struct error *error);

/* Returns true if every recording was made with --wall. */
bool model_has_all_waits(const struct model *model);

/* Passes the selected samples to `visit`, in the order that reader.h describes. Waits are clipped
 * to the selected time ranges. No sample has stack 0. */
[[nodiscard]] bool model_scan_samples(const struct model *model, sample_visitor *visit,
                                      void *context, struct error *error);

/* Returns true if the selection includes `thread` at `time_ns`. Used for frames and zones. */
bool model_selects_time(const struct model *model, thread_id thread, uint64_t time_ns);

/* Returns true if the selection includes `thread` at any time in [from_ns, to_ns). */
bool model_selects_interval(const struct model *model, thread_id thread, uint64_t from_ns,
                            uint64_t to_ns);

/* Returns true if the --thread argument `requested`, a name or TID, matches `thread`. */
bool model_thread_matches(const struct model *model, thread_id thread, const char *requested);

/* Stacks */

/* Returns `stack` without the frames that the selection removes. model_scan_samples and
 * model_get_stack_frames apply it already. */
static inline stack_id model_get_shown_stack(const struct model *model, stack_id stack)
{
    return model->shown_stacks && stack < model->recorded_stack_count ? model->shown_stacks[stack]
                                                                      : stack;
}

/* Returns the canonical function of `source_id`. Copies of a source function (inlined, or from
 * another build) share one canonical ID, and the model returns only canonical IDs. */
static inline function_id model_get_function_at(const struct model *model,
                                                source_location_id source_id)
{
    return model->canonical_functions[model->profile.source_locations.items[source_id].function];
}

/* Returns the source location of `location` in its physical (not inlined) function. */
source_location_id model_get_physical_source(const struct model *model, location_id location);

struct stack_frame {
    function_id function;
    source_location_id source_location; /* the file and line within that function */
    location_id location;
};

typedef ARRAY(struct stack_frame) stack_frame_array;

/* These replace the contents of `frames`, outermost frame first. A location has multiple frames
 * only if `model->inlines` is set. The stack or location need not be selected. */
void model_get_stack_frames(const struct model *model, stack_id stack, stack_frame_array *frames);
void model_get_recorded_frames(const struct model *model, stack_id stack,
                               stack_frame_array *frames); /* with removed frames */
void model_get_location_frames(const struct model *model, location_id location,
                               stack_frame_array *frames);

/* Names */

static inline const char *model_get_string(const struct model *model, string_id id)
{
    return profile_get_string(&model->profile, id);
}

static inline const char *model_get_function_name(const struct model *model, function_id function)
{
    return model_get_string(model, model->profile.functions.items[function].name);
}

/* Returns the name, followed by the file or address if the name is ambiguous in its module. */
static inline const char *model_get_function_label(const struct model *model, function_id function)
{
    return model_get_string(model, model->labels[function]);
}

/* These return the module's base name, or "" for a marker such as [truncated]. */
const char *model_get_module_name(const struct model *model, module_id module);
const char *model_get_function_module(const struct model *model, function_id function);

/* Returns the command of the first recording, or its path if it has no command. */
const char *model_get_title(const struct model *model);

/* Returns the title that the process of `thread` set for itself, or else its name. */
const char *model_get_process_label(const struct model *model, thread_id thread);

/* Returns the thread name, or the process name if that is unset, or "". */
const char *model_get_thread_name(const struct model *model, thread_id thread);

#endif
