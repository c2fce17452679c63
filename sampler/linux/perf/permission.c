#include "sampler/linux/perf/permission.h"

#include "sampler/linux/perf/events.h"

#include <errno.h>
#include <unistd.h>

/* Above this perf_event_paranoid, Debian's and Ubuntu's kernels refuse every event. */
constexpr long MAX_USABLE_PARANOID_LEVEL = 2;

bool perf_can_open_process(pid_t pid)
{
    return proc_test_live_thread(pid, perf_can_open_thread);
}

const char *find_credential_problem(pid_t pid)
{
    struct task_status status;
    int fd = pid ? proc_open("%d/auxv", pid) : -1;
    if (fd >= 0)
        close(fd);
    if (!pid || fd >= 0 || !proc_read_status(pid, &status))
        return nullptr;
    if (geteuid() == 0)
        return "csamp lacks CAP_SYS_PTRACE; in a container, add --cap-add SYS_PTRACE";
    if (status.uid != getuid())
        return "it belongs to another user; run csamp as that user or as root";
    return "it is privileged (set-user-ID) or not dumpable; run csamp as root";
}

bool perf_explain_refusal(pid_t pid, int error_number, struct error *error)
{
    const char *problem = find_credential_problem(pid);
    long paranoid_level = proc_read_kernel_setting("perf_event_paranoid");
    if (error_number == ESRCH)
        return fail(error, "it has exited");
    if (error_number == EMFILE || error_number == ENFILE)
        return fail(error,
                    "perf_event needs a descriptor for each thread and CPU; raise `ulimit -n`");
    if (error_number != EACCES && error_number != EPERM)
        return fail(error, "perf_event is not available (%s); it needs CONFIG_PERF_EVENTS",
                    strerror(error_number));
    if (problem)
        return fail(error, "perf_event is refused: %s", problem);
    if (paranoid_level > MAX_USABLE_PARANOID_LEVEL && geteuid() != 0)
        return fail(error,
                    "perf_event is refused: kernel.perf_event_paranoid is %ld; run `sudo sysctl "
                    "kernel.perf_event_paranoid=2`",
                    paranoid_level);
    return fail(error, "perf_event is refused, by seccomp or a security module and not by "
                       "kernel.perf_event_paranoid; in a container, add --cap-add PERFMON");
}
