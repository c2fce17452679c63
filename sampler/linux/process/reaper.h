/* The only place where children and dead tracees are reaped. */
#ifndef CSAMP_SAMPLER_LINUX_PROCESS_REAPER_H
#define CSAMP_SAMPLER_LINUX_PROCESS_REAPER_H

#include "common/base/array.h"

#include <signal.h>
#include <sys/wait.h>

/* Shared between the supervisor and the worker, so that either can wait for the command. */
struct command_state {
    _Atomic pid_t pid;
    _Atomic int status; /* as a shell reports it; -1 while the command runs */
};

/* Call it before the worker is forked. Returns nullptr on failure. */
struct command_state *command_state_create(void);

void command_set_pid(pid_t pid);

/* Returns whether a child called `name` is a job or helper of csamp, and so no orphan. */
bool is_own_program(const char *name);

/* Reaps the task that a waitid with WNOWAIT reported as dead. Async-signal-safe. */
void child_reap(const siginfo_t *event);

/* Reaps exited orphans. It leaves the command, whose CPU clock must stay readable. */
void children_reap_orphans(void);

/* Stores in `pids` the live orphans of the command, and reaps the dead ones. Unlike
 * children_reap_orphans, it also works once the command is a zombie. */
void children_list_orphans(id_array *pids);

/* Waits for the command, reaping orphans meanwhile, and returns its status. */
int command_wait(void);

#endif
