/* Copies rows from one profile to another, with the rows that they refer to. */
#ifndef CSAMP_COMMON_PROFILE_COPY_H
#define CSAMP_COMMON_PROFILE_COPY_H

#include "common/profile/profile.h"

struct profile_copier {
    struct profile *to;
    const struct profile *from;
    /* The ID in `to` of each row of `from`, or 0 until it has been copied. */
    module_id *modules;
    stack_id *stacks;
};

void profile_copier_init(struct profile_copier *copier, struct profile *to,
                         const struct profile *from);
void profile_copier_deinit(struct profile_copier *copier);

/* Each takes an ID in `from`, and returns the ID in `to`. */
module_id profile_copy_module(struct profile_copier *copier, module_id id);
source_location_id profile_copy_source_location(struct profile_copier *copier,
                                                source_location_id id);
stack_id profile_copy_stack(struct profile_copier *copier, stack_id id);
thread_id profile_copy_thread(struct profile_copier *copier, thread_id id);

#endif
