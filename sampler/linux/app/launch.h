/* Launches the command. */
#ifndef CSAMP_SAMPLER_LINUX_APP_LAUNCH_H
#define CSAMP_SAMPLER_LINUX_APP_LAUNCH_H

#include "sampler/linux/control/server.h"
#include "sampler/linux/process/reaper.h"

#include <signal.h>

/* The signal state that csamp started with, which the command must inherit. */
struct signal_state {
    sigset_t blocked;
    bool is_sigchld_ignored;
};

struct launch {
    char **command;
    char **settings; /* NAME=VALUE environment entries, ending in nullptr; may be nullptr */
    const struct signal_state *signal_state;
    struct control_server *control_server; /* bound to its PID before the exec; may be nullptr */
};

/* Returns after the command's exec has completed, so that it is never traced during the exec. On
 * failure, sets *status to csamp's exit status. */
[[nodiscard]] bool command_launch(const struct launch *launch, pid_t *launched, int *status,
                                  struct error *error);

/* Redirects stdin and stdout to /dev/null, and closes every other inherited descriptor except
 * stderr, so that the peers of the command's pipes see it close them. */
void close_inherited_descriptors(void);

#endif
