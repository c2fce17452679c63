/* Executes the commands of control clients. */
#ifndef CSAMP_SAMPLER_LINUX_CONTROL_COMMANDS_H
#define CSAMP_SAMPLER_LINUX_CONTROL_COMMANDS_H

#include "sampler/linux/control/dump.h"

constexpr size_t DISPATCHER_POLL_FD_COUNT = CONTROL_SERVER_POLL_FD_COUNT + 1;

struct command_dispatcher {
    struct recording_controller *controller;
    struct control_server control_server;
    struct dump dump;
    bool is_quitting; /* no more commands are executed; dispatcher_finish_shutdown replies to the
                         waiting clients */
};

/* Fills `poll_fds` with the descriptors to poll, and returns their count. */
size_t dispatcher_get_poll_fds(const struct command_dispatcher *command_dispatcher,
                               struct pollfd poll_fds[DISPATCHER_POLL_FD_COUNT]);

/* Call this when a polled descriptor is ready, and at the time that dispatcher_get_deadline_ns
 * returns. */
void dispatcher_run_commands(struct command_dispatcher *command_dispatcher);
uint64_t dispatcher_get_deadline_ns(const struct command_dispatcher *command_dispatcher);

/* Stops listening, and waits for a dump in progress to finish. */
void dispatcher_begin_shutdown(struct command_dispatcher *command_dispatcher);

/* Sends the recording's result (`succeeded`, `outcome`) to the waiting clients, and disconnects
 * them. */
void dispatcher_finish_shutdown(struct command_dispatcher *command_dispatcher, bool succeeded,
                                const char *outcome);

#endif
