/* The recorder's state for one process's region, and its association with the sampled target. */
#ifndef CSAMP_SAMPLER_LINUX_ZONES_SOURCE_H
#define CSAMP_SAMPLER_LINUX_ZONES_SOURCE_H

#include "sampler/linux/process/registry.h"
#include "sampler/linux/zones/reader.h"

struct zone_source {
    struct zone_reader reader; /* first member, so that a reader pointer converts to its source */
    uint32_t serial, heartbeat;
    atomic_bool ended;
    uint64_t ended_ns;
    uint64_t polled_ns;    /* by zone_source_find_zone_at */
    int maps_fd;           /* /proc/PID/maps; reads as empty after exit or exec */
    struct target *target; /* nullptr between sampling intervals */
    bool map_is_fresh, is_stopping;
    ARRAY(struct binary *) binaries; /* references that keep counted functions' modules valid */
};

/* Call it before a source is attached to `target`. */
void zone_source_register_slot(struct target *target);

/* Returns the source that is attached to `process`, or nullptr. Thread-safe. */
struct zone_source *get_process_source(const struct target_process *process);

/* Takes ownership of reader.region. */
struct zone_source *zone_source_create(struct zone_reader reader, uint32_t serial);
/* Signals the process to stop counting, and frees `source`, which must be detached. */
void zone_source_destroy(void *source);

/* Start and end recording for one sampling interval. After a detach, sampling threads may still
 * hold a pointer to `source`. */
void zone_source_attach(struct zone_source *source, struct target *target, bool from_now);
void zone_source_detach(struct zone_source *source);

/* Polls the region. If the process has exited, reads all remaining data and sets `ended`. */
void zone_source_poll(struct zone_source *source);
void zone_source_finish(struct zone_source *source);

/* Refreshes the process's mappings, while the process waits for a sync. */
void zone_source_refresh_mappings(struct zone_source *source);

/* Thread-safe. Returns (source serial << 32 | open zone index) for `thread`, or 0. */
uint64_t zone_source_get_token(struct target_thread *thread);

/* Returns the zone that `thread` had open at the recent `time_ns`, or 0. Successive calls must have
 * increasing `time_ns`. */
zone_id zone_source_find_zone_at(struct target_thread *thread, uint64_t time_ns);

#endif
