/* One continuous interval of sampling a Linux target into a profile builder. Between intervals,
 * no thread runs and nothing of the target is open but its binaries. */
#ifndef CSAMP_SAMPLER_LINUX_RECORDING_BACKEND_H
#define CSAMP_SAMPLER_LINUX_RECORDING_BACKEND_H

#include "sampler/linux/memory/heap_server.h"
#include "sampler/linux/process/process_scan.h"
#include "sampler/linux/zones/frame_function.h"
#include "sampler/linux/zones/zone_provider.h"

struct sampling {
    struct target target;
    struct process_scan scan;
    struct profile_builder *builder;
    observer_array observers;
    uint64_t observers_due_ns;
    bool has_scanned; /* since the observers were last polled */
    struct observer *perf;
    unsigned reported_fallbacks; /* a bit for each enum fallback_reason that has had its note */
};

/* Unless it is `is_preexisting`, the root process has just started and all of its time counts. */
void sampling_init(struct sampling *sampling, const struct options *options,
                   struct profile_builder *builder, struct zone_provider *zone_provider,
                   struct frame_function *frame_function, struct heap_server *heap_server,
                   pid_t root_pid, bool is_preexisting);

/* Does the work that is due, and returns the time of the next call. */
uint64_t sampling_poll(struct sampling *sampling, uint64_t now_ns);

/* Adds all buffered data to the builder and flushes it. With `is_final`, no CPU time is kept for a
 * later span. */
void sampling_flush(struct sampling *sampling, bool is_final);

/* Begins an epoch in the builder. Flush first. */
void sampling_begin_epoch(struct sampling *sampling);

/* Detaches from every thread and flushes. The binaries stay open until sampling_deinit. */
void sampling_stop(struct sampling *sampling);
void sampling_deinit(struct sampling *sampling);

#endif
