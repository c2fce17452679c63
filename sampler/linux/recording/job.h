/* Runs a slow function in a forked process, so that sampling continues. The function sees memory as
 * of the fork. Of the open descriptors, it inherits only the standard streams and regular files. */
#ifndef CSAMP_SAMPLER_LINUX_RECORDING_JOB_H
#define CSAMP_SAMPLER_LINUX_RECORDING_JOB_H

#include "sampler/linux/process/binary_cache.h"

#include <poll.h>

enum job_outcome : uint8_t {
    JOB_FAILED, /* a retry may succeed */
    JOB_DONE,
    JOB_FAILED_PERMANENTLY,
};

struct job_result {
    enum job_outcome outcome;
    struct error error;
};

/* A zeroed job is idle. */
struct job {
    pid_t pid;
    int result_fd;
};

typedef enum job_outcome job_function(void *context, struct error *error);

/* Calls `function` in a new process. It may use `binaries`, which may be nullptr. */
[[nodiscard]] bool job_start(struct job *job, job_function *function, void *context,
                             struct binary_cache *binaries, struct error *error);

/* Returns the pollfd that becomes ready when the job ends. */
struct pollfd job_get_poll_fd(const struct job *job);

/* If the job has ended, stores its result, makes it idle and returns true. */
bool job_collect_result(struct job *job, struct job_result *result);

/* Waits until the job has ended. Once the shutdown is interrupted, sends SIGINT to its process
 * group, which ends the csamp-symbolize that it runs. */
void job_wait_interruptibly(const struct job *job);

/* Kills the job's process group, if the job is running. */
void job_cancel(struct job *job);

#endif
