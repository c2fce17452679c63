/* Starts programs with csamp's console, standard streams and environment. */
#ifndef CSAMP_SAMPLER_WINDOWS_LAUNCH_H
#define CSAMP_SAMPLER_WINDOWS_LAUNCH_H

#include "common/os/win32.h"

/* Returns the command line that a C runtime parses back into `arguments`, which ends with nullptr.
 * The caller frees it. */
char *format_command_line(char *const *arguments);

/* Sets GetLastError on failure. */
[[nodiscard]] bool start_process(char *const *arguments, DWORD flags, PROCESS_INFORMATION *process);

/* Starts the user's command if csamp can sample it. Otherwise returns nullptr and sets *status to
 * the exit status. */
HANDLE command_launch(char *const *arguments, int *status, struct error *error);

/* Waits for `process` to exit, and returns its exit status. */
int process_wait(HANDLE process);

/* Runs csamp-symbolize on the profile at `path`. On failure the profile stays valid, without names.
 */
void run_symbolizer(const char *path);

#endif
