/* The kernel withholds a program's set-user-ID or file capabilities if it is traced during exec. */
#ifndef CSAMP_SAMPLER_LINUX_RESTART_EXEC_PRIVILEGE_H
#define CSAMP_SAMPLER_LINUX_RESTART_EXEC_PRIVILEGE_H

#include "sampler/linux/restart/syscall_restart.h"

/* For a stop at the end of an exec. None of the program's code has run, so if it lacks its
 * privilege, this has it executed again after the detach. Logs a warning if that is impossible. */
void restore_exec_privilege(const struct stop *stop);

#endif
