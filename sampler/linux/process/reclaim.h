/* Deferred freeing, which lets sampling threads use threads, address spaces and binaries without
 * reference counts. They do so only under reclaim_read_lock. An object that becomes unreachable is
 * retired, and is freed once no reader remains and the queued samples have been drained. */
#ifndef CSAMP_SAMPLER_LINUX_PROCESS_RECLAIM_H
#define CSAMP_SAMPLER_LINUX_PROCESS_RECLAIM_H

#include "common/base/array.h"

#include <pthread.h>
#include <stdatomic.h>

struct retired {
    void (*destroy)(void *object);
    void *object;
};

struct reclaimer {
    /* Readers count themselves in the current phase. The objects that were retired before a change
     * of phase expire when the previous phase has no reader left. */
    _Atomic unsigned phase, reader_counts[2];
    size_t expiring_count; /* the oldest retired objects; for the main thread */
    pthread_mutex_t lock;
    ARRAY(struct retired) retired;
};

void reclaim_init(struct reclaimer *reclaimer);
void reclaim_deinit(struct reclaimer *reclaimer);

/* It never blocks, and may be nested. The main thread does not need it. */
void reclaim_read_lock(struct reclaimer *reclaimer);
void reclaim_read_unlock(struct reclaimer *reclaimer);

void reclaim_retire(struct reclaimer *reclaimer, void (*destroy)(void *object), void *object);

/* For the main thread: count the expired objects, drain the sample queues, then free that many. */
size_t reclaim_count_expired(struct reclaimer *reclaimer);
void reclaim_free_expired(struct reclaimer *reclaimer, size_t expired);

/* Holds a mutex to the end of the scope. */
#define LOCK_SCOPE(mutex)                                                                          \
    CLEANUP(unlock_indirect)                                                                       \
    __attribute__((unused)) pthread_mutex_t *scope_lock_ = (pthread_mutex_lock(mutex), (mutex))

static inline void unlock_indirect(pthread_mutex_t **mutex)
{
    pthread_mutex_unlock(*mutex);
}

#endif
