/* Whether this user may open perf events on a process, and why not. */
#ifndef CSAMP_SAMPLER_LINUX_PERF_PERMISSION_H
#define CSAMP_SAMPLER_LINUX_PERF_PERMISSION_H

#include "common/base/error.h"

#include <sys/types.h>

/* Sets errno if it returns false. */
bool perf_can_open_process(pid_t pid);

/* Returns why this user may not inspect process `pid` with any engine, or nullptr. */
const char *find_credential_problem(pid_t pid);

/* Fills `error` and returns false. `error_number` is the errno of perf_event_open, and `pid` is 0
 * for csamp itself. */
bool perf_explain_refusal(pid_t pid, int error_number, struct error *error);

#endif
