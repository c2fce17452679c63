/* Manages the finished windows of --every: symbolizes them, pushes them and removes the oldest. The
 * files are also the backlog of --push, so --max-files bounds both. */
#ifndef CSAMP_SAMPLER_LINUX_RECORDING_ROTATION_H
#define CSAMP_SAMPLER_LINUX_RECORDING_ROTATION_H

#include "sampler/linux/recording/job.h"
#include "sampler/record/config.h"

enum window_state : uint8_t {
    WINDOW_UNSYMBOLIZED,
    WINDOW_SYMBOLIZING,
    WINDOW_UNSENT,
    WINDOW_SENDING,
    WINDOW_DONE
};

/* Exponential backoff after consecutive failures. */
struct backoff {
    uint32_t failure_count;
    uint64_t retry_ns;
};

struct window {
    char *path;
    enum window_state state;
    uint32_t accepted_request_count;
    struct backoff backoff;
};

struct rotation {
    const struct options *options;
    const char *output_path;
    ARRAY(struct window) windows; /* oldest first */
    struct job symbolize_job, push_job;
    struct backoff backoff; /* shared by all retries; a window's first attempt ignores it */
    int push_state_fd;      /* holds a struct push_state; -1 before the first push */
    size_t sent, dropped_count;
    struct error push_error; /* of the latest push; empty on success */
};

/* Includes the windows that earlier runs left at `output_path`, so that --max-files holds across
 * restarts. */
void rotation_init(struct rotation *rotation, const struct options *options,
                   const char *output_path);
void rotation_deinit(struct rotation *rotation);

void rotation_add_window(struct rotation *rotation, const char *path);

/* Adds a file of --dump-over, which needs no job. Its explanation is removed together with it. */
void rotation_add_finished_window(struct rotation *rotation, const char *path);
#define EXPLANATION_SUFFIX ".txt"

/* Starts and collects jobs; call it also when a job ends. Returns the time of the next call, or
 * NEVER. */
uint64_t rotation_poll(struct rotation *rotation, struct binary_cache *binaries);

size_t rotation_count_backlog(const struct rotation *rotation);

/* Symbolizes every window, then pushes the backlog with a timeout of a few seconds. */
void rotation_finish(struct rotation *rotation, struct binary_cache *binaries);

#endif
