/* Finds the threads that never ran. Internal to report/model. */
#ifndef CSAMP_REPORT_MODEL_DORMANT_THREADS_H
#define CSAMP_REPORT_MODEL_DORMANT_THREADS_H

#include "report/model/model.h"

struct thread_history;

/* Returns an empty history for each thread. The caller frees the array. */
struct thread_history *thread_histories_create(const struct profile *profile);

/* A sample_visitor whose `context` is the array of histories. */
void thread_histories_add_samples(void *context, const struct sample *samples, size_t count);

/* Fills the empty `threads` with those that have no sample, and were blocked in one stack for most
 * of the recording and until it ended. It stays empty if no thread has a sample. `histories` must
 * have received every sample and wait. */
void find_dormant_threads(const struct profile *profile, const struct thread_history *histories,
                          id_array *threads);

#endif
