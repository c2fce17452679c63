/* A source of data for the profile: an engine, the off-CPU recorder or the zone provider.
 * An observer is the first member of its owner's state. Every operation may be nullptr. All but
 * read_zone_token are called on the main thread. */
#ifndef CSAMP_SAMPLER_LINUX_PROCESS_OBSERVER_H
#define CSAMP_SAMPLER_LINUX_PROCESS_OBSERVER_H

#include "sampler/linux/process/registry.h"

struct observer;

struct observer_ops {
    /* The process is new or has a new address space, after a library load or an exec. */
    void (*process_changed)(struct observer *, struct target_process *);
    /* The scan has read the thread, which has used `run_ns` since the previous reading. `schedstat`
     * is zeroed if the thread is gone. */
    void (*thread_scanned)(struct observer *, struct target_thread *,
                           const struct schedstat *schedstat, uint64_t run_ns, uint64_t now_ns);
    /* Called after each scan, about every 10 ms, and at the time that it last returned.
     * `has_scanned` is true if a scan has run since the previous call. */
    uint64_t (*poll)(struct observer *, uint64_t now_ns, bool has_scanned);
    /* Adds all buffered data to the profile. */
    void (*before_flush)(struct observer *, uint64_t now_ns);
    /* Detaches from the target. One more flush follows, and then `destroy`. */
    void (*stop)(struct observer *);
    void (*destroy)(struct observer *);

    /* Only the zone provider has the rest. read_zone_token is called on any thread while a sample
     * is taken, and must not block. A nonzero token is later passed to resolve_zone_token. */
    uint64_t (*read_zone_token)(struct observer *, struct target_thread *);
    zone_id (*resolve_zone_token)(struct observer *, struct target_thread *, uint64_t token);
    /* For a sample that is processed after the thread has run on. `time_ns` must not decrease. */
    zone_id (*find_zone_at)(struct observer *, struct target_thread *, uint64_t time_ns);
};

struct observer {
    const struct observer_ops *ops;
};

typedef ARRAY(struct observer *) observer_array;

#define NOTIFY_OBSERVERS(observers, operation, ...)                                                \
    array_for_each(observer_, observers)                                                           \
        if ((*observer_)->ops->operation)                                                          \
    (*observer_)->ops->operation(*observer_ __VA_OPT__(, ) __VA_ARGS__)

#endif
