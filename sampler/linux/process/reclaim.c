#include "sampler/linux/process/reclaim.h"

static thread_local unsigned own_phase, lock_depth;

void reclaim_init(struct reclaimer *reclaimer)
{
    *reclaimer = (struct reclaimer){.lock = PTHREAD_MUTEX_INITIALIZER};
}

void reclaim_deinit(struct reclaimer *reclaimer)
{
    while (reclaimer->retired.count)
        reclaim_free_expired(reclaimer, reclaimer->retired.count);
    array_deinit(&reclaimer->retired);
}

void reclaim_read_lock(struct reclaimer *reclaimer)
{
    if (lock_depth++)
        return;
    for (;;) {
        own_phase = reclaimer->phase;
        reclaimer->reader_counts[own_phase]++;
        if (own_phase == reclaimer->phase)
            return;
        reclaimer->reader_counts[own_phase]--;
    }
}

void reclaim_read_unlock(struct reclaimer *reclaimer)
{
    if (!--lock_depth)
        reclaimer->reader_counts[own_phase]--;
}

void reclaim_retire(struct reclaimer *reclaimer, void (*destroy)(void *object), void *object)
{
    LOCK_SCOPE(&reclaimer->lock);
    array_push(&reclaimer->retired, (struct retired){destroy, object});
}

size_t reclaim_count_expired(struct reclaimer *reclaimer)
{
    if (!reclaimer->expiring_count) {
        LOCK_SCOPE(&reclaimer->lock);
        reclaimer->expiring_count = reclaimer->retired.count;
        reclaimer->phase ^= reclaimer->expiring_count > 0;
    }
    size_t count = reclaimer->reader_counts[!reclaimer->phase] ? 0 : reclaimer->expiring_count;
    reclaimer->expiring_count -= count;
    return count;
}

void reclaim_free_expired(struct reclaimer *reclaimer, size_t expired)
{
    AUTO_ARRAY ARRAY(struct retired) expired_objects = {};
    if (!expired)
        return;
    pthread_mutex_lock(&reclaimer->lock);
    array_append(&expired_objects, reclaimer->retired.items, expired);
    reclaimer->retired.count -= expired;
    memmove(reclaimer->retired.items, reclaimer->retired.items + expired,
            reclaimer->retired.count * sizeof *reclaimer->retired.items);
    pthread_mutex_unlock(&reclaimer->lock);
    array_for_each(retired, &expired_objects)
        retired->destroy(retired->object);
}
