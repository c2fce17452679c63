/* Removes frames from the recorded stacks: an interpreter's internals, and those that do not match
 * --only. Internal to report/model. */
#ifndef CSAMP_REPORT_MODEL_SHOWN_STACKS_H
#define CSAMP_REPORT_MODEL_SHOWN_STACKS_H

#include "report/model/model.h"

/* Sets model->shown_stacks and the members that describe it, for `selection` and model->filter. It
 * adds the shortened stacks to the profile. */
void model_build_shown_stacks(struct model *model, const struct selection *selection);

/* Returns a location with the address of location `id` and the inline chain `source`, or 0 if
 * `source` is 0. */
location_id model_derive_location(struct model *model, location_id id, source_location_id source);

/* Like profile_add_stack, but saves the lookup if the result is the stack `id`. */
stack_id derive_stack(struct profile *profile, stack_id id, stack_id parent, location_id location);

#endif
