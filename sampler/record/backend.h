/* The interface between the recording controller and a platform's sampler.
 *
 * A sampling interval lasts from `start` to `stop`. A recording has any number of them, and no
 * thread of the target is traced or suspended between two. A backend adds its samples to the
 * controller's profile builder. */
#ifndef CSAMP_SAMPLER_RECORD_BACKEND_H
#define CSAMP_SAMPLER_RECORD_BACKEND_H

#include <stdint.h>

struct backend;

struct backend_ops {
    /* Starts sampling process `pid` and its descendants. If `is_preexisting` is true, CPU time used
     * before the call is excluded. */
    void (*start)(struct backend *backend, int pid, bool is_preexisting);
    /* Does the work that is due at `now_ns`. Returns the time of the next call, or NEVER. */
    uint64_t (*poll)(struct backend *backend, uint64_t now_ns);
    /* Adds pending samples and CPU time to the builder, and calls builder_flush. With `is_final`,
     * no CPU time is deferred to a later flush. */
    void (*flush)(struct backend *backend, bool is_final);
    /* Calls builder_begin_epoch and discards cached profile IDs. Follows a flush. */
    void (*begin_epoch)(struct backend *backend);
    /* Releases all threads and does a final flush. */
    void (*stop)(struct backend *backend);
    /* Adds names to the finished profile at `path`, and logs any failure. */
    void (*symbolize)(struct backend *backend, const char *path);
    /* Takes over the finished --every window at `path`. May be nullptr on a platform without
     * --every. */
    void (*add_window)(struct backend *backend, const char *path);
};

/* Embedded in the platform's state. */
struct backend {
    const struct backend_ops *ops;
};

#endif
