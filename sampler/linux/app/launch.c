#include "sampler/linux/app/launch.h"

#include "sampler/linux/procfs/command_path.h"
#include "sampler/linux/procfs/proc.h"
#include "sampler/linux/procfs/resource_limits.h"
#include "sampler/record/config.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* posix_spawn can neither set a signal to SIG_IGN nor run a script without a #! line. */
[[noreturn]] static void exec_command(const struct launch *launch, int errno_fd)
{
    if (launch->control_server)
        control_server_bind(launch->control_server, getpid());
    for (char **setting = launch->settings; setting && *setting; setting++)
        putenv(*setting);
    if (launch->signal_state->is_sigchld_ignored)
        signal(SIGCHLD, SIG_IGN);
    sigprocmask(SIG_SETMASK, &launch->signal_state->blocked, nullptr);
    limits_restore();
    execvp(launch->command[0], launch->command);
    int exec_errno = errno;
    _exit(write(errno_fd, &exec_errno, sizeof exec_errno) < 0 ? EXIT_OWN_FAILURE : EXIT_NOT_FOUND);
}

bool command_launch(const struct launch *launch, pid_t *launched, int *status, struct error *error)
{
    char **command = launch->command;
    int errno_pipe[2], exec_errno = 0;
    pid_t pid = pipe2(errno_pipe, O_CLOEXEC) == 0 ? fork() : -1;
    *status = EXIT_OWN_FAILURE;
    if (pid < 0)
        return fail(error, "cannot start %s: %s; %s", command[0], strerror(errno),
                    limits_get_advice(errno));
    if (pid == 0)
        exec_command(launch, errno_pipe[1]);
    close(errno_pipe[1]);
    bool started = read(errno_pipe[0], &exec_errno, sizeof exec_errno) <= 0;
    close(errno_pipe[0]);
    if (started) {
        *launched = pid;
        command_set_pid(pid);
        return true;
    }
    waitpid(pid, nullptr, 0);
    /* execvp also fails with EACCES if PATH has a directory that this user cannot search. */
    AUTO_FREE char *path = find_command_path(command[0]);
    if (exec_errno == EACCES && !path)
        exec_errno = ENOENT;
    *status = exec_errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;
    if (exec_errno == ENOENT && !strchr(command[0], '/'))
        return fail(error, "%s: command not found; check PATH, or specify its path, as in ./%s",
                    command[0], command[0]);
    return fail(error, "cannot run %s: %s; check its path, permissions and interpreter", command[0],
                strerror(exec_errno));
}

void close_inherited_descriptors(void)
{
    int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null_fd >= 0) {
        dup2(null_fd, STDIN_FILENO);
        dup2(null_fd, STDOUT_FILENO);
        close(null_fd);
    }
    AUTO_ARRAY id_array fds = {0};
    proc_list_ids("/proc/self/fd", &fds);
    /* Every descriptor that csamp opens has FD_CLOEXEC. */
    array_for_each(fd, &fds)
        if (*fd > STDERR_FILENO && fcntl((int)*fd, F_GETFD) == 0)
            close((int)*fd);
}
