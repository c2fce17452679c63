/* A bounded random subset of the selected samples, for an export that shows them over time.
 * model_apply_selection fills model.subset if selection.keeps_subset is set.
 *
 * This is priority sampling. A sample's priority is its weight divided by a random fraction. Those
 * below a threshold are dropped, and the others weigh at least the threshold, so every expected
 * total is unchanged. Waits have a threshold of their own, so that they do not displace the samples
 * of running threads. */
#ifndef CSAMP_REPORT_MODEL_SAMPLE_SUBSET_H
#define CSAMP_REPORT_MODEL_SAMPLE_SUBSET_H

#include "common/profile/profile.h"

constexpr size_t SAMPLE_STATE_COUNT = STATE_RUNQUEUE + 1;

struct timed_sample {
    uint64_t time_ns, weight;
    stack_id stack;
    zone_id zone;
};

typedef ARRAY(struct timed_sample) timed_sample_array;

struct sample_subset *sample_subset_create(size_t thread_count);
void sample_subset_destroy(struct sample_subset *subset); /* accepts nullptr */

void sample_subset_add(struct sample_subset *subset, const struct sample *samples, size_t count);

/* Returns the samples of `thread` in `state`, in time order and with their adjusted weights. No
 * sample may be added afterwards. */
const timed_sample_array *sample_subset_finish_lane(struct sample_subset *subset, thread_id thread,
                                                    enum sample_state state);

/* Returns true if any sample was dropped. */
bool sample_subset_is_thinned(const struct sample_subset *subset);

#endif
