#include "sampler/linux/app/supervisor.h"

#include "sampler/linux/app/top.h"
#include "sampler/linux/app/worker.h"
#include "sampler/linux/procfs/resource_limits.h"
#include "sampler/linux/recording/preflight.h"
#include "sampler/linux/recording/stop_signal.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

/* Opens /dev/null on each closed standard descriptor, so that no other file gets its number. */
static void reserve_standard_fds(void)
{
    int fd;
    while ((fd = open("/dev/null", O_RDWR | O_CLOEXEC)) >= 0 && fd <= STDERR_FILENO) {
    }
    close(fd);
}

static bool is_stop_signal(const struct options *options, const siginfo_t *signal)
{
    int number = signal->si_signo;
    /* The terminal also sent the signal to the command, which decides whether to exit. */
    if (options->command && signal->si_code == SI_KERNEL)
        return false;
    return number == SIGINT || number == SIGTERM || number == SIGQUIT ||
           (number == SIGHUP && !is_signal_ignored(SIGHUP));
}

static int handle_worker_killed(pid_t command, int status, const sigset_t *blocked)
{
    log_message("the ticker process was killed (%s); the profile lacks at most its last second",
                WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "out of memory");
    if (!command)
        return EXIT_OWN_FAILURE;
    sigprocmask(SIG_SETMASK, blocked, nullptr);
    command_wait();
    return EXIT_OWN_FAILURE;
}

struct supervisor {
    struct options options;
    struct signal_state signal_state;
    struct viewer viewer;
    pid_t worker_pid; /* 0 once it has been reaped */
    int shutdown_pipe_fd;
    int worker_status;
    bool has_requested_stop;
};

static void request_stop(struct supervisor *supervisor, int signal)
{
    uint8_t number = (uint8_t)signal;
    supervisor->has_requested_stop = true;
    if (write(supervisor->shutdown_pipe_fd, &number, 1) < 0)
        return; /* the worker has already exited */
}

/* Returns false if the worker has become a daemon and is still running. */
static bool wait_for_children(struct supervisor *supervisor, const sigset_t *signals)
{
    const struct options *options = &supervisor->options;
    bool was_viewer_started = false;
    for (;;) {
        bool is_viewer_running = viewer_is_running(&supervisor->viewer);
        /* A second request would interrupt symbolization. */
        if (was_viewer_started && !is_viewer_running && !supervisor->has_requested_stop)
            request_stop(supervisor, SIGINT);
        if (supervisor->worker_pid &&
            waitpid(supervisor->worker_pid, &supervisor->worker_status, WNOHANG) != 0)
            supervisor->worker_pid = 0;
        if (!supervisor->worker_pid && !is_viewer_running)
            return true;
        siginfo_t received;
        if (sigwaitinfo(signals, &received) < 0)
            continue;
        bool is_ready =
            received.si_signo == READY_SIGNAL && received.si_pid == supervisor->worker_pid;
        if (is_ready && options->daemon)
            return false;
        if (is_ready && options->action == ACTION_TOP) {
            viewer_start(&supervisor->viewer, options, &supervisor->signal_state);
            was_viewer_started = true;
        } else if (is_stop_signal(options, &received)) {
            request_stop(supervisor, received.si_signo);
            if (is_viewer_running)
                kill(supervisor->viewer.pid, received.si_signo);
        }
    }
}

static int run_worker_process(struct supervisor *supervisor, int shutdown_pipe_fd)
{
    const struct options *options = &supervisor->options;
    prctl(PR_SET_NAME, "csamp-ticker");
    /* A launched command must stay in the shell's process group. Otherwise leave the group, so that
     * a signal to the group does not kill the worker. A daemon calls setsid later, which fails for
     * a group leader. */
    if (!options->command && !options->daemon)
        setpgid(0, 0);
    if (supervisor->viewer.messages)
        dup2(fileno(supervisor->viewer.messages), STDERR_FILENO);
    int status = worker_run(options, &supervisor->signal_state, shutdown_pipe_fd);
    temp_directory_release(&supervisor->viewer.temporary);
    return status;
}

int supervisor_run(const struct options *options)
{
    struct supervisor supervisor = {.options = *options,
                                    .signal_state.is_sigchld_ignored = is_signal_ignored(SIGCHLD)};
    struct error error;
    sigset_t signals;
    sigfillset(&signals);
    sigprocmask(SIG_BLOCK, &signals, &supervisor.signal_state.blocked);
    signal(SIGCHLD, SIG_DFL);
    reserve_standard_fds();
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    bool is_top = options->action == ACTION_TOP;
    if (!limits_init(&error) || !select_engine_for_kernel(&supervisor.options, &error) ||
        (is_top && !viewer_init(&supervisor.viewer, &supervisor.options, &error))) {
        log_message("%s", error.message);
        return EXIT_OWN_FAILURE;
    }

    int shutdown_pipe[2];
    struct command_state *command = command_state_create();
    supervisor.worker_pid = command && pipe2(shutdown_pipe, O_CLOEXEC) == 0 ? fork() : -1;
    if (supervisor.worker_pid < 0) {
        log_message("cannot start the ticker process: %s; %s", strerror(errno),
                    limits_get_advice(errno));
        viewer_deinit(&supervisor.viewer);
        return EXIT_OWN_FAILURE;
    }
    close(shutdown_pipe[supervisor.worker_pid == 0]);
    if (supervisor.worker_pid == 0)
        return run_worker_process(&supervisor, shutdown_pipe[0]);

    supervisor.shutdown_pipe_fd = shutdown_pipe[1];
    if (!is_top)
        close_inherited_descriptors();
    /* Stop with the process group, so that the shell detects Ctrl-Z. */
    sigdelset(&signals, SIGTSTP);
    sigdelset(&signals, SIGTTIN);
    sigdelset(&signals, SIGTTOU);
    sigprocmask(SIG_SETMASK, &signals, nullptr);
    if (!wait_for_children(&supervisor, &signals))
        return 0;
    viewer_deinit(&supervisor.viewer);
    /* The worker otherwise exits with the status of the command. */
    bool is_out_of_memory = WIFEXITED(supervisor.worker_status) &&
                            WEXITSTATUS(supervisor.worker_status) == EXIT_OUT_OF_MEMORY &&
                            command->status != EXIT_OUT_OF_MEMORY;
    if (WIFSIGNALED(supervisor.worker_status) || is_out_of_memory)
        return handle_worker_killed(options->command ? command->pid : 0, supervisor.worker_status,
                                    &supervisor.signal_state.blocked);
    return supervisor.viewer.failed ? EXIT_OWN_FAILURE : WEXITSTATUS(supervisor.worker_status);
}
