/* The supervisor is the process that the user starts. It forks the worker, and forwards stop
 * signals to it. If the supervisor is killed, the worker still restarts interrupted system calls,
 * detaches from the target and finishes the profile. */
#ifndef CSAMP_SAMPLER_LINUX_APP_SUPERVISOR_H
#define CSAMP_SAMPLER_LINUX_APP_SUPERVISOR_H

#include "sampler/record/config.h"

/* Returns the exit status, in both the supervisor and the worker. */
int supervisor_run(const struct options *options);

#endif
