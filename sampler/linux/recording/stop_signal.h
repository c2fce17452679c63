/* The signals that ask the worker to stop. They arrive directly, or from the supervisor through the
 * shutdown pipe. The first ends the recording; one that arrives while the profile is being finished
 * interrupts the slow steps. Only the main thread may call these functions. */
#ifndef CSAMP_SAMPLER_LINUX_RECORDING_STOP_SIGNAL_H
#define CSAMP_SAMPLER_LINUX_RECORDING_STOP_SIGNAL_H

#include <poll.h>
#include <stddef.h>
#include <stdint.h>

constexpr size_t MAX_POLL_FD_COUNT = 32;

bool is_signal_ignored(int signal);

/* Installs the handlers, which run only in stop_signal_poll. Call it after the command is launched,
 * so that the command inherits csamp's original dispositions. */
void stop_signal_init(int shutdown_pipe_fd);

/* For a daemon, which outlives its supervisor. */
void stop_signal_close_pipe(void);

/* Waits until `due_ns` (or NEVER), a stop signal, SIGCHLD, or an event on one of `poll_fds`, of
 * which there are at most MAX_POLL_FD_COUNT. Returns false on a timeout. */
bool stop_signal_poll(struct pollfd *poll_fds, size_t count, uint64_t due_ns);

/* Returns the signal that ended the recording, SIGKILL if the supervisor died, or 0. */
int stop_signal_get_number(void);

/* Returns whether the terminal has sent a signal such as Ctrl-C to the command's process group. It
 * is no stop signal, since the command decides whether to exit. */
bool stop_signal_was_sent_by_terminal(void);

/* From this call on, SIGINT, SIGTERM and SIGQUIT make stop_signal_is_interrupted true. */
void stop_signal_begin_shutdown(void);
bool stop_signal_is_interrupted(void);

/* Returns true if the supervisor has sent a request or died, and stop_signal_poll has not seen that
 * yet. */
bool stop_signal_is_pending(void);

#endif
