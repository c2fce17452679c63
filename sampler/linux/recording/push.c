#include "sampler/linux/recording/push.h"

#include "common/os/os.h"
#include "common/protocol/push_settings.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* Sets `error` to the last line in `messages_fd`, without the program name prefix. */
static void read_error_message(int messages_fd, struct error *error)
{
    AUTO_FCLOSE FILE *messages = fdopen(messages_fd, "r");
    char line[sizeof error->message];
    if (!messages || fseek(messages, 0, SEEK_SET) != 0)
        return;
    while (fgets(line, sizeof line, messages)) {
        line[strcspn(line, "\n")] = '\0';
        const char *colon = strstr(line, ": ");
        error_set(error, "%s", colon ? colon + 2 : line);
    }
}

enum job_outcome send_profile(const struct options *options, const char *path, int state_fd,
                              struct error *error)
{
    AUTO_FREE char *program = resolve_program_relative_path("csamp-report");
    AUTO_ARRAY ARRAY(const char *) arguments = {};
    /* The URL may contain a password, and command lines are world-readable. */
    setenv(PUSH_URL_VARIABLE, options->push_url, 1);
    AUTO_FREE char *state_fd_text = string_format("%d", state_fd);
    setenv(PUSH_STATE_FD_VARIABLE, state_fd_text, 1);
    fcntl(state_fd, F_SETFD, 0);
    array_append(&arguments, ((const char *[]){program, "--push", "-"}), 3);
    array_for_each(label, &options->labels)
        array_append(&arguments, ((const char *[]){"--label", *label}), 2);
    array_append(&arguments, ((const char *[]){"--", path, nullptr}), 3);

    int messages_fd = memfd_create("messages", MFD_CLOEXEC), status = -1;
    dup2(messages_fd, STDERR_FILENO);
    pid_t pid;
    errno = posix_spawn(&pid, program, nullptr, nullptr, (char **)arguments.items, environ);
    error_set(error, "cannot push %s with %s: %s", path, program,
              errno ? strerror(errno) : "it was killed");
    if (errno || waitpid(pid, &status, 0) < 0 || !WIFEXITED(status))
        return JOB_FAILED;
    read_error_message(messages_fd, error);
    if (WEXITSTATUS(status) == 0)
        return JOB_DONE;
    return WEXITSTATUS(status) == EXIT_PUSH_RETRYABLE ? JOB_FAILED : JOB_FAILED_PERMANENTLY;
}
