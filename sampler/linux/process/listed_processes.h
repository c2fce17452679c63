/* The processes of a -p list. Each is held by a pidfd, so that a process that reuses the ID of one
 * that has exited is not sampled. */
#ifndef CSAMP_SAMPLER_LINUX_PROCESS_LISTED_PROCESSES_H
#define CSAMP_SAMPLER_LINUX_PROCESS_LISTED_PROCESSES_H

#include "common/base/array.h"

#include <sys/types.h>

/* Call it once, before sampling starts. The descriptors stay open until csamp exits. */
void listed_processes_open(const id_array *pids);

bool listed_processes_is_running(pid_t pid);

/* Returns a new pidfd of a listed process that is running, or -1 if there is none. */
int listed_processes_dup_running(void);

#endif
