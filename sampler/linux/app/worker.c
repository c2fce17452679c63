#include "sampler/linux/app/worker.h"

#include "sampler/linux/app/orphans.h"
#include "sampler/linux/app/preload.h"
#include "sampler/linux/control/commands.h"
#include "sampler/linux/process/listed_processes.h"
#include "sampler/linux/process/sched_policy.h"
#include "sampler/linux/recording/preflight.h"
#include "sampler/linux/recording/stop_signal.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* How long to wait for the command to exit after a stop signal, which it has often received too. */
constexpr uint64_t EXIT_TIMEOUT_NS = 20 * NS_PER_MS;

enum {
    POLL_TARGET,
    POLL_ZONES,
    POLL_SYMBOLIZE_JOB,
    POLL_PUSH_JOB,
    POLL_CONTROL, /* the first of the control descriptors */
};

static_assert(POLL_CONTROL + DISPATCHER_POLL_FD_COUNT <= MAX_POLL_FD_COUNT);

struct worker {
    const struct options *options;
    pid_t pid;
    struct pollfd poll_fds[POLL_CONTROL + DISPATCHER_POLL_FD_COUNT];
    bool has_target_exited, has_recording_ended;
    bool is_following_orphans; /* the recording continues after the command has exited */
    struct recorder recorder;
    struct command_dispatcher command_dispatcher;
};

static bool is_stop_requested(const struct worker *worker)
{
    return (worker->has_target_exited && !worker->is_following_orphans) || stop_signal_get_number();
}

/* Waits until `due_ns`, a signal, or an event on one of the first `count` descriptors. */
static void wait_for_events(struct worker *worker, size_t count, uint64_t due_ns)
{
    if (!stop_signal_poll(worker->poll_fds, count, due_ns))
        return;
    children_reap_orphans();
    bool is_signaled = stop_signal_get_number() || stop_signal_was_sent_by_terminal();
    if (worker->poll_fds[POLL_TARGET].revents) {
        close(worker->poll_fds[POLL_TARGET].fd);
        worker->poll_fds[POLL_TARGET].fd = listed_processes_dup_running();
        worker->has_target_exited = worker->poll_fds[POLL_TARGET].fd < 0;
        worker->is_following_orphans = worker->options->command && !is_signaled &&
                                       !worker->has_recording_ended &&
                                       orphans_begin_following(worker->options);
    } else if (worker->is_following_orphans) {
        worker->is_following_orphans = !is_signaled && orphans_are_running();
    }
}

/* Returns the time of the next call. */
static uint64_t poll_zones(struct worker *worker)
{
    return zone_provider_poll(worker->recorder.zone_provider, worker->poll_fds[POLL_ZONES].revents);
}

static void process_events(struct worker *worker, uint64_t due_ns)
{
    struct pollfd *poll_fds = worker->poll_fds;
    struct command_dispatcher *command_dispatcher = &worker->command_dispatcher;
    uint64_t zones_due_ns = poll_zones(worker),
             control_due_ns = dispatcher_get_deadline_ns(command_dispatcher);
    poll_fds[POLL_SYMBOLIZE_JOB] = job_get_poll_fd(&worker->recorder.rotation.symbolize_job);
    poll_fds[POLL_PUSH_JOB] = job_get_poll_fd(&worker->recorder.rotation.push_job);
    size_t count =
        POLL_CONTROL + dispatcher_get_poll_fds(command_dispatcher, poll_fds + POLL_CONTROL);
    wait_for_events(worker, count, MIN(due_ns, MIN(zones_due_ns, control_due_ns)));
    bool has_control_event = control_due_ns != NEVER && get_monotonic_ns() >= control_due_ns;
    for (size_t i = POLL_CONTROL; i < count; i++)
        has_control_event |= poll_fds[i].revents != 0;
    if (has_control_event && !is_stop_requested(worker))
        dispatcher_run_commands(command_dispatcher);
}

/* Keeps stderr only if it is a regular file, so that a reader of a pipe sees EOF. */
static void detach_daemon(struct worker *worker)
{
    if (!worker->options->quiet)
        log_message("%s process %d in the background; `csamp ctl %d %s",
                    worker->options->paused ? "attached to" : "recording", worker->pid, worker->pid,
                    worker->options->paused ? "start` begins recording"
                                            : "quit` stops the recorder");
    setsid();
    stop_signal_close_pipe();
    struct stat status;
    if (fstat(STDERR_FILENO, &status) != 0 || !S_ISREG(status.st_mode))
        dup2(STDOUT_FILENO, STDERR_FILENO);
}

static void run_event_loop(struct worker *worker, pid_t supervisor_pid)
{
    const struct options *options = worker->options;
    struct recorder *recorder = &worker->recorder;
    if (stop_signal_is_pending())
        return;
    uint64_t due_ns = recorder_poll(recorder);
    if (options->daemon)
        detach_daemon(worker);
    if ((options->daemon || options->action == ACTION_TOP) && getppid() == supervisor_pid)
        kill(supervisor_pid, READY_SIGNAL);
    for (; !recorder->controller.is_finished; due_ns = recorder_poll(recorder)) {
        process_events(worker, due_ns);
        if (is_stop_requested(worker) || worker->command_dispatcher.is_quitting)
            break;
    }
}

static bool finish_recording(struct worker *worker)
{
    struct error outcome;
    controller_stop(&worker->recorder.controller);
    stop_signal_begin_shutdown();
    dispatcher_begin_shutdown(&worker->command_dispatcher);
    bool written = recorder_finish(&worker->recorder, &outcome);
    if (!written || !worker->options->quiet)
        log_message("%s", outcome.message);
    bool was_watched = frame_function_report_outcome(&worker->recorder.frame_function);
    recorder_deinit(&worker->recorder);
    dispatcher_finish_shutdown(&worker->command_dispatcher, written, outcome.message);
    return written && was_watched;
}

static bool init_event_sources(struct worker *worker, struct error *error)
{
    if (worker->options->pids.count > 1)
        listed_processes_open(&worker->options->pids);
    int pidfd = listed_processes_dup_running();
    worker->poll_fds[POLL_TARGET].fd =
        pidfd >= 0 ? pidfd : (int)syscall(SYS_pidfd_open, worker->pid, 0);
    worker->poll_fds[POLL_ZONES].fd = zone_provider_get_fd(worker->recorder.zone_provider);
    for (size_t i = 0; i < POLL_CONTROL; i++)
        worker->poll_fds[i].events = POLLIN;
    return worker->poll_fds[POLL_TARGET].fd >= 0 ||
           fail(error,
                "cannot monitor process %d: pidfd_open failed: %s; csamp needs Linux 5.3 or later",
                worker->pid, strerror(errno));
}

/* A missing control socket is an error only if the options depend on it. */
static bool check_control_socket(struct worker *worker, struct error *error)
{
    const struct options *options = worker->options;
    pid_t pid = worker->pid;
    if (control_server_check_listening(&worker->command_dispatcher.control_server, pid))
        return true;
    int connection = control_connect(pid);
    if (connection >= 0)
        close(connection);
    if (connection >= 0 && (options->daemon || options->paused))
        return fail(error,
                    "process %d already has a recorder; use it, or end it with `csamp ctl %d quit`",
                    pid, pid);
    if (options->paused)
        return fail(error,
                    "cannot listen for `csamp ctl %d start`: the socket belongs to another user "
                    "or is not permitted; omit --paused",
                    pid);
    if (!options->quiet)
        log_message(
            "`csamp ctl %d` will not reach this recorder: its socket is in use or not permitted",
            pid);
    return true;
}

static bool attach_target(struct worker *worker, struct error *error)
{
    if (!check_attachable(worker->options, error))
        return false;
    control_server_bind(&worker->command_dispatcher.control_server, worker->pid);
    return check_control_socket(worker, error) &&
           recorder_init(&worker->recorder, worker->options, error);
}

static bool launch_target(struct worker *worker, const struct signal_state *signal_state,
                          int *status, struct error *error)
{
    const struct options *options = worker->options;
    CLEANUP(environment_deinit) environment_array settings = {};
    if (!preload_build_environment(options, &settings, error) ||
        !check_launchable(options, error) || !recorder_init(&worker->recorder, options, error))
        return false;
    if (options->heap)
        array_push(&settings, heap_server_format_variable(worker->recorder.heap_server));
    array_push(&settings, nullptr);
    struct launch launch = {options->command, settings.items, signal_state,
                            &worker->command_dispatcher.control_server};
    return command_launch(&launch, &worker->pid, status, error);
}

/* `csamp run` waits for its command after the recording ends. Returns the exit status. */
static int wait_for_command_exit(struct worker *worker)
{
    worker->has_recording_ended = true;
    if (worker->poll_fds[POLL_TARGET].fd < 0) /* it has exited, or cannot be monitored */
        return command_wait();
    while (!is_stop_requested(worker))
        wait_for_events(worker, POLL_ZONES, NEVER);
    if (!worker->has_target_exited)
        wait_for_events(worker, POLL_ZONES, get_monotonic_ns() + EXIT_TIMEOUT_NS);
    return worker->has_target_exited ? command_wait() : 128 + stop_signal_get_number();
}

static void worker_deinit(struct worker *worker)
{
    control_server_deinit(&worker->command_dispatcher.control_server);
    recorder_deinit(&worker->recorder);
}

int worker_run(const struct options *options, const struct signal_state *signal_state,
               int shutdown_pipe_fd)
{
    struct worker worker = {.options = options, .pid = (pid_t)options->pid};
    struct error error;
    int status = EXIT_OWN_FAILURE;
    pid_t supervisor_pid = getppid();
    worker.command_dispatcher.controller = &worker.recorder.controller;
    control_server_init(&worker.command_dispatcher.control_server);
    /* Yama allows only an ancestor to trace, so orphans must be reparented to this process. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (!(options->command ? launch_target(&worker, signal_state, &status, &error)
                           : attach_target(&worker, &error))) {
        log_message("%s", error.message);
        worker_deinit(&worker);
        return status;
    }
    close_inherited_descriptors();
    stop_signal_init(shutdown_pipe_fd);
    request_short_slice(MAIN_THREAD_SLICE_NS);
    if (!options->command && !options->quiet && !options->duration_ns && !options->daemon &&
        isatty(STDERR_FILENO))
        log_message("%s process %d%s; Ctrl-C ends the recording",
                    options->paused ? "attached to" : "sampling", worker.pid,
                    options->pids.count > 1 ? " and the others listed" : "");
    bool started = init_event_sources(&worker, &error) &&
                   (!options->command || check_control_socket(&worker, &error)) &&
                   controller_begin(&worker.recorder.controller, worker.pid, &error);
    if (started)
        run_event_loop(&worker, supervisor_pid);
    else
        log_message("%s", error.message);
    bool recorded = started && finish_recording(&worker);
    worker_deinit(&worker);
    status = options->command && !options->daemon ? wait_for_command_exit(&worker) : 0;
    return recorded ? status : EXIT_OWN_FAILURE;
}
