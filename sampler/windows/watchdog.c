#include "sampler/windows/watchdog.h"

#include "sampler/windows/launch.h"

static volatile DWORD *suspended_tid;
static PROCESS_INFORMATION watchdog;

bool watchdog_start(struct error *error)
{
    SECURITY_ATTRIBUTES inherited = {sizeof inherited, nullptr, TRUE};
    AUTO_CLOSE HANDLE self = OpenProcess(SYNCHRONIZE, TRUE, GetCurrentProcessId());
    AUTO_CLOSE HANDLE shared =
        CreateFileMappingW(INVALID_HANDLE_VALUE, // NOLINT(*-int-to-ptr)
                           &inherited, PAGE_READWRITE, 0, sizeof(DWORD), nullptr);
    suspended_tid = shared ? MapViewOfFile(shared, FILE_MAP_WRITE, 0, 0, 0) : nullptr;
    AUTO_FREE char *program = get_program_path();
    AUTO_FREE char *self_argument = string_format("%lu", HandleToULong(self));
    AUTO_FREE char *shared_argument = string_format("%lu", HandleToULong(shared));
    char *arguments[] = {program, WATCHDOG_ARGUMENT, self_argument, shared_argument, nullptr};
    /* Detach from the console, so that console events do not terminate the watchdog too. */
    return (self && suspended_tid && start_process(arguments, DETACHED_PROCESS, &watchdog)) ||
           fail(error, "cannot start the watchdog process %s: %s; allow csamp to start it", program,
                get_last_error_text());
}

DWORD watchdog_get_pid(void)
{
    return watchdog.dwProcessId;
}

void watchdog_set_suspended_thread(DWORD tid)
{
    *suspended_tid = tid;
}

bool watchdog_run(char *const *arguments)
{
    HANDLE recorder = ULongToHandle(strtoul(arguments[0], nullptr, 10));
    HANDLE shared = ULongToHandle(strtoul(arguments[1], nullptr, 10));
    suspended_tid = MapViewOfFile(shared, FILE_MAP_READ, 0, 0, 0);
    if (!suspended_tid || WaitForSingleObject(recorder, INFINITE) != WAIT_OBJECT_0)
        return false;
    /* ResumeThread has no effect on a running thread. */
    AUTO_CLOSE HANDLE thread =
        *suspended_tid ? OpenThread(THREAD_SUSPEND_RESUME, FALSE, *suspended_tid) : nullptr;
    if (thread)
        ResumeThread(thread);
    return true;
}
