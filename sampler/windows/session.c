#include "sampler/windows/session.h"

#include "sampler/record/controller.h"
#include "sampler/windows/activity.h"
#include "sampler/windows/backend.h"
#include "sampler/windows/launch.h"
#include "sampler/windows/watchdog.h"

#include <inttypes.h>

constexpr DWORD HIGH_RESOLUTION_TIMER = 2; /* CREATE_WAITABLE_TIMER_HIGH_RESOLUTION */

struct session {
    const struct options *options;
    HANDLE process, timer;
    struct windows_backend backend;
    struct recording_controller controller;
};

/* Shared with the thread on which Windows delivers console events. */
static HANDLE stop_event, finished_event;
static bool command_has_console;

static BOOL WINAPI handle_console_event(DWORD event)
{
    bool from_keyboard = event == CTRL_C_EVENT || event == CTRL_BREAK_EVENT;
    /* The command also received the event, and decides whether to exit. */
    if (from_keyboard && command_has_console)
        return TRUE;
    SetEvent(stop_event);
    /* For any other event, Windows terminates the process when this handler returns. */
    if (!from_keyboard)
        WaitForSingleObject(finished_event, INFINITE);
    return TRUE;
}

/* Administrators hold SeDebugPrivilege, but it is disabled by default. Failure for other users is
 * expected. */
static void enable_debug_privilege(void)
{
    AUTO_CLOSE HANDLE token = nullptr;
    TOKEN_PRIVILEGES privileges = {.PrivilegeCount = 1,
                                   .Privileges[0].Attributes = SE_PRIVILEGE_ENABLED};
    if (OpenProcessToken(GetCurrentProcess(), TOKEN_ADJUST_PRIVILEGES, &token) &&
        LookupPrivilegeValueW(nullptr, L"SeDebugPrivilege", &privileges.Privileges[0].Luid))
        AdjustTokenPrivileges(token, FALSE, &privileges, 0, nullptr, nullptr);
}

static bool init_session(struct session *session, struct error *error)
{
    stop_event = CreateEventW(nullptr, TRUE, FALSE, nullptr);
    finished_event = CreateEventW(nullptr, TRUE, FALSE, nullptr);
    session->timer =
        CreateWaitableTimerExW(nullptr, nullptr, HIGH_RESOLUTION_TIMER, TIMER_ALL_ACCESS);
    if (!stop_event || !finished_event || !session->timer)
        return fail(error,
                    "cannot create a timer: %s; csamp needs Windows 10 version 1803 or later",
                    get_last_error_text());
    command_has_console = session->options->command != nullptr;
    SetConsoleCtrlHandler(handle_console_event, TRUE);
    activity_init();
    /* A launched command would inherit the privilege. */
    if (!session->options->command)
        enable_debug_privilege();
    return watchdog_start(error);
}

static bool attach_target(struct session *session, struct error *error)
{
    const struct options *options = session->options;
    session->process = process_open(options->pid, error);
    if (!session->process)
        return false;
    array_for_each(tid, &options->tids) {
        AUTO_CLOSE HANDLE thread = OpenThread(THREAD_QUERY_LIMITED_INFORMATION, FALSE, *tid);
        if (!thread || GetProcessIdOfThread(thread) != options->pid)
            return fail(error,
                        "process %" PRIu32 " has no thread %" PRIu32 "; record without --tid, and "
                        "csamp-report --threads lists the IDs",
                        options->pid, *tid);
    }
    return true;
}

/* Waits until `due_ns`. Returns false if the target has exited or a stop was requested. */
static bool wait_until(struct session *session, uint64_t due_ns)
{
    uint64_t now_ns = get_monotonic_ns(), remaining_ns = MAX(due_ns, now_ns) - now_ns;
    /* Negative for a relative time, in units of 100 ns. */
    LARGE_INTEGER due = {.QuadPart = -(int64_t)(remaining_ns / 100 + 1)};
    HANDLE handles[] = {stop_event, session->process, session->timer};
    return SetWaitableTimer(session->timer, &due, 0, nullptr, nullptr, FALSE) &&
           WaitForMultipleObjects(COUNT_OF(handles), handles, FALSE, INFINITE) == WAIT_OBJECT_0 + 2;
}

static bool init_controller(struct session *session, struct error *error)
{
    const struct options *options = session->options;
    AUTO_FREE char *command = options->command ? format_command_line(options->command)
                                               : process_get_name(session->process);
    struct store_settings settings = {
        .output_path = options->output_path, .command = command, .engine_name = "windows"};
    windows_backend_init(&session->backend, options, &session->controller.builder);
    return controller_init(&session->controller, options, &session->backend.base, settings, error);
}

/* Sets `outcome` as controller_finish does. */
static bool record_target(struct session *session, struct error *outcome)
{
    const struct options *options = session->options;
    struct recording_controller *controller = &session->controller;
    session->backend.root_process = session->process;
    SetThreadPriority(GetCurrentThread(), THREAD_PRIORITY_TIME_CRITICAL);
    if (!controller_begin(controller, (int)GetProcessId(session->process), outcome))
        return false;
    if (!options->command && !options->quiet && !options->duration_ns)
        log_message("sampling process %" PRIu32 "; Ctrl-C ends the recording", options->pid);
    uint64_t due_ns = controller_poll(controller);
    while (!controller->is_finished && wait_until(session, due_ns))
        due_ns = controller_poll(controller);
    return controller_finish(controller, outcome);
}

int session_run(const struct options *options)
{
    struct session session = {.options = options};
    struct error outcome;
    int status = EXIT_OWN_FAILURE;
    bool ready = init_session(&session, &outcome) &&
                 (options->command || attach_target(&session, &outcome)) &&
                 init_controller(&session, &outcome);
    if (ready && options->command)
        session.process = command_launch(options->command, &status, &outcome);
    bool recorded = ready && session.process && record_target(&session, &outcome);
    if (!recorded || !options->quiet)
        log_message("%s", outcome.message);
    controller_deinit(&session.controller);
    windows_backend_deinit(&session.backend);
    SetEvent(finished_event);
    int command_status = options->command && session.process ? process_wait(session.process) : 0;
    close_handle_indirect(&session.process);
    close_handle_indirect(&session.timer);
    return recorded ? command_status : status;
}
