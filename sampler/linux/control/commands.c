#include "sampler/linux/control/commands.h"

#include "common/base/text.h"
#include "sampler/linux/recording/stop_signal.h"

#include <inttypes.h>
#include <unistd.h>

constexpr uint64_t FINAL_DUMP_TIMEOUT_NS = 30 * NS_PER_SECOND;

size_t dispatcher_get_poll_fds(const struct command_dispatcher *command_dispatcher,
                               struct pollfd poll_fds[DISPATCHER_POLL_FD_COUNT])
{
    poll_fds[0] = job_get_poll_fd(&command_dispatcher->dump.job);
    return 1 + control_server_get_poll_fds(&command_dispatcher->control_server, poll_fds + 1);
}

uint64_t dispatcher_get_deadline_ns(const struct command_dispatcher *command_dispatcher)
{
    return command_dispatcher->dump.deadline_ns ? command_dispatcher->dump.deadline_ns : NEVER;
}

static char *format_window_status(const struct rotation *rotation)
{
    if (!rotation->options->every_ns)
        return string_copy("");
    if (!rotation->options->push_url)
        return string_format("windows: %zu\n", rotation->windows.count);
    const char *push_error = rotation->push_error.message;
    return string_format("windows: %zu\npushed: %zu\nbacklog: %zu\ngiven up: %zu\nlast push: %s\n",
                         rotation->windows.count, rotation->sent, rotation_count_backlog(rotation),
                         rotation->dropped_count,
                         *push_error      ? push_error
                         : rotation->sent ? "ok"
                                          : "none");
}

static char *format_frame_status(const struct frame_function *function)
{
    if (!function->was_searched)
        return string_copy("");
    const char *problem = frame_function_get_problem(function);
    AUTO_FREE char *text = text_escape(problem ? problem : "ok");
    return string_format("frames: %s\n", text);
}

static void send_status(struct recording_controller *controller, const struct client *client)
{
    controller_flush(controller);
    struct health statistics = store_get_health(&controller->store);
    AUTO_FREE char *health = store_format_health(&controller->store);
    AUTO_FREE char *windows = format_window_status(controller_get_rotation(controller));
    AUTO_FREE char *frames = format_frame_status(controller_get_frame_function(controller));
    AUTO_FREE char *output = text_escape(store_get_display_path(&controller->store));
    client_send_reply(client, true,
                      "state: %s\ntarget: %d\nrecorder: %d\noutput: %s\nseconds: %.3f\n"
                      "samples: %" PRIu64 "\nhealth: %s\n%s%s",
                      controller->recording ? "recording" : "paused", controller->pid, getpid(),
                      output, (double)statistics.span_ns / NS_PER_SECOND, statistics.samples,
                      health, frames, windows);
}

/* Returns false if the reply is deferred and `client` stays connected. */
static bool execute_command(struct command_dispatcher *command_dispatcher, struct client *client)
{
    struct recording_controller *controller = command_dispatcher->controller;
    struct error error;
    bool succeeded = true;
    switch (client->request.command) {
    case COMMAND_STATUS:
        send_status(controller, client);
        return true;
    case COMMAND_STOP:
        controller_stop(controller);
        error = controller->failure;
        succeeded = !controller->failed;
        break;
    case COMMAND_START:
        if (command_dispatcher->dump.client)
            return false;
        succeeded = controller_restart(controller, &error);
        break;
    case COMMAND_DUMP:
        if (command_dispatcher->dump.client)
            return false;
        if (dump_start_job(&command_dispatcher->dump, controller, client, &error)) {
            client->state = CLIENT_EXECUTING;
            return false;
        }
        dump_deinit(&command_dispatcher->dump);
        succeeded = false;
        break;
    default:
        command_dispatcher->is_quitting = !client->is_unprivileged;
        if (command_dispatcher->is_quitting)
            return false;
        succeeded =
            fail(&error, "permission denied: only the recorder's user and root can send quit");
    }
    client_send_reply(client, succeeded, "%s", succeeded ? "" : error.message);
    return true;
}

static void end_dump(struct command_dispatcher *command_dispatcher)
{
    control_server_disconnect_client(&command_dispatcher->control_server,
                                     command_dispatcher->dump.client);
    dump_deinit(&command_dispatcher->dump);
}

void dispatcher_run_commands(struct command_dispatcher *command_dispatcher)
{
    struct control_server *server = &command_dispatcher->control_server;
    if (command_dispatcher->dump.client && dump_poll_completion(&command_dispatcher->dump))
        end_dump(command_dispatcher);
    control_server_receive_requests(server);
    for (size_t i = 0; i < server->clients.count && !command_dispatcher->is_quitting;) {
        struct client *client = server->clients.items[i];
        if (client->state == CLIENT_WAITING && execute_command(command_dispatcher, client))
            control_server_disconnect_client(server, client);
        else
            i++;
    }
}

void dispatcher_begin_shutdown(struct command_dispatcher *command_dispatcher)
{
    command_dispatcher->is_quitting = true;
    control_server_close_socket(&command_dispatcher->control_server);
    uint64_t deadline_ns = get_monotonic_ns() + FINAL_DUMP_TIMEOUT_NS;
    while (command_dispatcher->dump.client) {
        struct pollfd poll_fds[DISPATCHER_POLL_FD_COUNT];
        stop_signal_poll(poll_fds, dispatcher_get_poll_fds(command_dispatcher, poll_fds),
                         MIN(deadline_ns, dispatcher_get_deadline_ns(command_dispatcher)));
        dispatcher_run_commands(command_dispatcher);
        bool is_interrupted = stop_signal_is_interrupted();
        if (command_dispatcher->dump.client &&
            (is_interrupted || get_monotonic_ns() >= deadline_ns)) {
            dump_send_cancellation(&command_dispatcher->dump,
                                   is_interrupted ? "was interrupted by a signal to the recorder"
                                                  : "timed out at the end of the recording");
            end_dump(command_dispatcher);
        }
    }
}

void dispatcher_finish_shutdown(struct command_dispatcher *command_dispatcher, bool succeeded,
                                const char *outcome)
{
    array_for_each(item, &command_dispatcher->control_server.clients) {
        const struct client *client = *item;
        if (client->state == CLIENT_WAITING && client->request.command == COMMAND_QUIT)
            client_send_reply(client, succeeded, "%s", outcome);
        else
            client_send_reply(client, false, "the recording has ended: %s", outcome);
    }
    control_server_deinit(&command_dispatcher->control_server);
}
