/* Matches the frees and unmapped ranges of one process with its sampled allocations, and adds them
 * to the profile. It belongs to the main thread. */
#ifndef CSAMP_SAMPLER_LINUX_MEMORY_HEAP_TRACKER_H
#define CSAMP_SAMPLER_LINUX_MEMORY_HEAP_TRACKER_H

#include "common/protocol/heap.h"
#include "sampler/record/profile_builder.h"

struct tracked_block {
    uint64_t key, id;
};

/* The latest sample of a call site. */
struct tracked_site {
    uint32_t index;
    uint64_t template_id, size;
};

struct tracked_mapping {
    uint64_t start, end;
    uint64_t id, time_ns, weight_bytes;
};

/* Zero all but `builder`. */
struct heap_tracker {
    struct profile_builder *builder;
    TABLE_KEYED_BEFORE(struct tracked_block, id) blocks;
    TABLE(struct tracked_site, sizeof(uint32_t)) sites;
    ARRAY(struct tracked_mapping) mappings; /* disjoint, from the highest address down */
};

void heap_tracker_deinit(struct heap_tracker *tracker);

/* `record` has passed heap_ring_read. `thread` and `stack` are used for a sample only. */
void heap_tracker_add_record(struct heap_tracker *tracker, const struct heap_record *record,
                             thread_id thread, stack_id stack);

/* Ends every allocation, because the process has exited or called exec. */
void heap_tracker_end_process(struct heap_tracker *tracker, uint64_t time_ns);

#endif
