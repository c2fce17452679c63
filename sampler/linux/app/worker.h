/* The worker (csamp-ticker) process: launches or attaches, records, then writes and symbolizes the
 * profile. */
#ifndef CSAMP_SAMPLER_LINUX_APP_WORKER_H
#define CSAMP_SAMPLER_LINUX_APP_WORKER_H

#include "sampler/linux/app/launch.h"
#include "sampler/record/config.h"

#define READY_SIGNAL SIGUSR1

/* Returns csamp's exit status. The recording ends early when a signal number arrives on
 * `shutdown_pipe_fd`, or the pipe closes because the supervisor died. The caller must block every
 * signal that could terminate or stop this process. With --daemon or `top`, the parent receives
 * READY_SIGNAL once csamp has attached and published its file. */
int worker_run(const struct options *options, const struct signal_state *signal_state,
               int shutdown_pipe_fd);

#endif
