/* A thread stays suspended if the process that suspended it is killed. The watchdog, a second csamp
 * process, waits for this one to exit and then resumes that thread. */
#ifndef CSAMP_SAMPLER_WINDOWS_WATCHDOG_H
#define CSAMP_SAMPLER_WINDOWS_WATCHDOG_H

#include "common/os/win32.h"

/* The watchdog's first command-line argument. */
#define WATCHDOG_ARGUMENT "--guard-threads"

[[nodiscard]] bool watchdog_start(struct error *error);
DWORD watchdog_get_pid(void);

/* Call it with the thread ID before suspending a thread, and with 0 after resuming it. */
void watchdog_set_suspended_thread(DWORD tid);

/* The watchdog's main function. `arguments` are the two that follow WATCHDOG_ARGUMENT. */
bool watchdog_run(char *const *arguments);

#endif
