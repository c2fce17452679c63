#include "sampler/linux/control/client.h"

#include "common/base/text.h"
#include "common/protocol/control.h"
#include "sampler/record/output_file.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

/* Does not apply to dump and quit, which wait for symbolization. */
constexpr int REPLY_TIMEOUT_MS = 30000;

static bool set_connect_error(pid_t pid, struct error *error)
{
    switch (errno) {
    case ESRCH:
        return fail(error, "no such process: %d; a recorder exits when its target exits", pid);
    case ECONNREFUSED:
        return fail(error,
                    "process %d has no recorder; pass the target's PID, not csamp's, or start "
                    "one with `csamp -p %d --daemon`",
                    pid, pid);
    case EPERM:
        return fail(error,
                    "permission denied: the recorder of process %d belongs to another user; "
                    "run `csamp ctl` as that user",
                    pid);
    default:
        return fail(error, "cannot connect to the recorder of process %d: %s", pid,
                    strerror(errno));
    }
}

/* A recorder that follows the background processes of a command outlives it. The start time in the
 * socket's name is then available only from the kernel's list of sockets. */
static int connect_without_target(pid_t pid)
{
    AUTO_FCLOSE FILE *sockets = fopen("/proc/net/unix", "re");
    AUTO_FREE char *pattern = string_format(" @" CONTROL_NAME_PREFIX "%d/", pid);
    for (char line[256]; sockets && fgets(line, sizeof line, sockets);) {
        const char *match = strstr(line, pattern), *name = match ? match + strlen(" @") : "";
        struct sockaddr_un address = {.sun_family = AF_UNIX};
        size_t length = MIN(strcspn(name, "\n"), sizeof address.sun_path - 1);
        memcpy(address.sun_path + 1, name, length);
        socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
        int connection = match ? control_connect_to_address(&address, size, pid) : -1;
        if (connection >= 0)
            return connection;
    }
    errno = ESRCH;
    return -1;
}

static bool send_command(int connection, enum control_command command, int fd,
                         struct control_reply *reply, struct error *error)
{
    int timeout_ms = command == COMMAND_DUMP || command == COMMAND_QUIT ? -1 : REPLY_TIMEOUT_MS;
    if (!control_execute_request(connection, &(struct control_request){.command = command}, fd,
                                 timeout_ms, reply))
        return fail(error, "no reply from the recorder: %s; check that it is running",
                    strerror(errno));
    return reply->succeeded || fail(error, "%s", reply->text);
}

static const char *partial_dump_path;

static void handle_termination_signal(int number)
{
    unlink(partial_dump_path);
    raise(number);
}

static void set_termination_handler(void (*handler)(int))
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESETHAND}, old_action;
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (sigaction(numbers[i], nullptr, &old_action) == 0 && old_action.sa_handler != SIG_IGN)
            sigaction(numbers[i], &action, nullptr);
}

/* The client opens `path`, so the file is created with the client's permissions. */
static bool dump_to_path(int connection, const char *path, bool quiet, struct error *error)
{
    CLEANUP(output_file_deinit) struct output output;
    struct control_reply reply;
    if (!output_file_init(&output, path, PATH_FROM_DUMP_COMMAND, error))
        return false;
    partial_dump_path = output.atomic_file.temporary_path;
    set_termination_handler(handle_termination_signal);
    bool written =
        send_command(connection, COMMAND_DUMP, fileno(output.atomic_file.file), &reply, error);
    set_termination_handler(SIG_DFL);
    if (!written || !output_file_publish(&output, error))
        return false;
    send(connection, &(char){DUMP_ACK}, 1, MSG_NOSIGNAL);
    poll(&(struct pollfd){.fd = connection}, 1, REPLY_TIMEOUT_MS);
    if (!quiet)
        log_message("wrote %s: %s", path, reply.text);
    return true;
}

static void print_lines(char *text)
{
    for (char *rest, *line = strtok_r(text, "\n", &rest); line;
         line = strtok_r(nullptr, "\n", &rest)) {
        AUTO_FREE char *printable = text_escape(line);
        puts(printable);
    }
}

static bool run_command(int connection, enum control_command command, const struct options *options,
                        struct error *error)
{
    struct control_reply reply;
    if (options->ctl_path)
        return dump_to_path(connection, options->ctl_path, options->quiet, error);
    if (!send_command(connection, command, -1, &reply, error))
        return false;
    if (command == COMMAND_STATUS)
        print_lines(reply.text);
    else if (*reply.text && !options->quiet)
        log_message("%s", reply.text);
    return true;
}

bool control_client_run_command(const struct options *options, struct error *error)
{
    enum control_command command = control_find_command(options->ctl_command);
    if (command == COMMAND_COUNT)
        return fail(error, "unknown command '%s'; choose from: start stop dump status quit",
                    options->ctl_command);
    if (options->ctl_path && command != COMMAND_DUMP)
        return fail(error, "unexpected '%s'; only dump takes a file", options->ctl_path);
    int connection = control_connect((pid_t)options->pid);
    if (connection < 0 && errno == ESRCH)
        connection = connect_without_target((pid_t)options->pid);
    if (connection < 0)
        return set_connect_error((pid_t)options->pid, error);
    bool succeeded = run_command(connection, command, options, error);
    close(connection);
    return succeeded;
}
