/* Pushes a profile by running csamp-report, so that csamp never loads libcurl. */
#ifndef CSAMP_SAMPLER_LINUX_RECORDING_PUSH_H
#define CSAMP_SAMPLER_LINUX_RECORDING_PUSH_H

#include "sampler/linux/recording/job.h"
#include "sampler/record/config.h"

/* Blocks and modifies the environment, so call it only in a job. `state_fd` holds a struct
 * push_state, which csamp-report updates after each request. */
[[nodiscard]] enum job_outcome send_profile(const struct options *options, const char *path,
                                            int state_fd, struct error *error);

#endif
