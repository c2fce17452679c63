/* The selected samples aggregated by thread, stack and state, for exports that distinguish threads.
 * model_apply_selection fills model.groups if selection.grouping is set. */
#ifndef CSAMP_REPORT_MODEL_GROUPS_H
#define CSAMP_REPORT_MODEL_GROUPS_H

#include "common/profile/profile.h"

enum grouping {
    GROUP_NOTHING,
    GROUP_BY_THREAD,
    GROUP_BY_THREAD_NAME, /* the first thread with each name represents the group */
};

struct sample_group {
    thread_id thread;
    stack_id stack;
    uint32_t state; /* enum sample_state */
    string_id system_call;
    /* Not part of the key: */
    uint64_t weight, samples;
};

typedef ARRAY(struct sample_group) sample_group_array;

struct model;
struct grouper *grouper_create(const struct model *model, enum grouping grouping);
void grouper_add_samples(struct grouper *grouper, const struct sample *samples, size_t count);

/* Destroys `grouper` and returns its groups, sorted by stack ID. The caller frees them. */
sample_group_array grouper_finish(struct grouper *grouper);

#endif
