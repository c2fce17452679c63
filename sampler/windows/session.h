/* Runs a recording on Windows: launches or attaches, then drives the controller. */
#ifndef CSAMP_SAMPLER_WINDOWS_SESSION_H
#define CSAMP_SAMPLER_WINDOWS_SESSION_H

#include "sampler/record/config.h"

/* Returns the exit status. */
int session_run(const struct options *options);

#endif
