/* Aggregates thread activity within time windows. Internal to report/analysis. */
#ifndef CSAMP_REPORT_ANALYSIS_WINDOW_ACTIVITY_H
#define CSAMP_REPORT_ANALYSIS_WINDOW_ACTIVITY_H

#include "report/model/frame_times.h"

struct window {
    uint64_t from_ns, to_ns;
    thread_id thread;
    uint32_t group; /* caller-defined; windows with the same group are summed */
};

typedef ARRAY(struct window) window_array;

static inline struct window get_frame_window(const struct timed_frame *frame, uint32_t group)
{
    return (struct window){frame->start_ns, frame->start_ns + frame->duration_ns, frame->thread,
                           group};
}

/* The time of one thread in one stack and state, within a group. */
struct activity {
    uint32_t group;
    node_id node;   /* in activity_index.paths */
    uint32_t state; /* enum sample_state */
    string_id system_call;
    thread_id lock_holder;
    /* Not part of the key: */
    uint32_t count; /* of samples, or of wait segments */
    uint64_t ns;
    uint64_t from_ns, to_ns; /* the earliest and latest timestamps */
};

typedef ARRAY(struct activity) activity_array;

struct activity_index {
    const struct model *model;
    bool has_removed_frames; /* set it to keep the frames that the selection removes */
    /* The root's children are labelled with thread IDs, and deeper nodes with function IDs. */
    struct tree paths;
    TABLE(struct cached_path, sizeof(thread_id) + sizeof(stack_id)) cached_paths;
    stack_frame_array frames; /* temporary */
};

struct cached_path {
    thread_id thread;
    stack_id stack;
    node_id node;
};

void activity_index_init(struct activity_index *activity_index, const struct model *model);
void activity_index_deinit(struct activity_index *activity_index);

/* Returns the node in `paths` of the sample's thread and stack. */
node_id activity_index_intern_path(struct activity_index *activity_index,
                                   const struct sample *sample);

/* Scans the samples and fills the empty array `activities`, sorted by group. Reorders `windows`. If
 * two windows of a thread overlap, one may be undercounted. */
[[nodiscard]] bool activity_index_collect(struct activity_index *activity_index,
                                          window_array *windows, activity_array *activities,
                                          struct error *error);

/* Fills the empty array `functions` with the path to `node`, outermost first. */
void activity_index_get_stack(const struct activity_index *activity_index, node_id node,
                              id_array *functions);

#endif
