#include "sampler/linux/recording/preflight.h"

#include "common/os/os.h"
#include "sampler/linux/perf/events.h"
#include "sampler/linux/perf/permission.h"
#include "sampler/linux/process/address_space.h"
#include "sampler/linux/procfs/resource_limits.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/xattr.h>
#include <unistd.h>

constexpr long YAMA_ADMIN_ONLY = 2;
constexpr long YAMA_NOBODY = 3;

/* Reading memory needs the same permission as tracing. */
static bool can_read_memory(pid_t tid)
{
    uint8_t byte;
    return read_target_memory(tid, 0, &byte, 1) || errno == EFAULT;
}

/* The kernel fails this request with ESRCH, so any other error comes from a seccomp filter. */
static bool is_ptrace_filtered(void)
{
    return (ptrace(PTRACE_CONT, 0, nullptr, nullptr) != 0 && errno != ESRCH) ||
           !can_read_memory(getpid());
}

enum fallback_reason predict_fallback_reason(pid_t pid)
{
    if (!proc_test_live_thread(pid, can_read_memory))
        return errno == ESRCH ? FALLBACK_NONE : FALLBACK_PERMISSION;
    return is_ptrace_filtered() ? FALLBACK_PERMISSION : FALLBACK_NONE;
}

static const char *find_ptrace_restriction(bool is_launch)
{
    long scope = proc_read_kernel_setting("yama/ptrace_scope");
    if (is_ptrace_filtered())
        return "a seccomp filter forbids ptrace; in a container, add --cap-add SYS_PTRACE";
    if (scope >= YAMA_NOBODY)
        return "Yama (kernel.yama.ptrace_scope) forbids all tracing";
    if (scope == YAMA_ADMIN_ONLY && geteuid() != 0)
        return "Yama (kernel.yama.ptrace_scope) lets only root trace; use sudo";
    if (is_launch)
        return nullptr;
    return scope ? "Yama (kernel.yama.ptrace_scope) forbids attaching; use `csamp run`, or sudo"
                 : "a security module forbids it; see the system's audit log";
}

/* `subject` cannot be traced, and errno is that of a failed perf_event_open. */
static bool fail_both_engines(const char *subject, pid_t pid, struct error *error)
{
    struct error perf;
    perf_explain_refusal(pid, errno, &perf);
    const char *problem = find_credential_problem(pid);
    if (problem)
        return fail(error, "no permission to trace %s: %s", subject, problem);
    return fail(error, "no permission to trace %s: %s. Also, %s", subject,
                find_ptrace_restriction(!pid), perf.message);
}

static bool fail_perf_engine(pid_t pid, struct error *error)
{
    struct error perf;
    perf_explain_refusal(pid, errno, &perf);
    return fail(error, "%s%s", perf.message,
                find_credential_problem(pid) ? "" : ", or omit --engine");
}

/* Other recordings by this user may have used up its perf_event memory limit. */
static bool can_allocate_rings(struct error *error)
{
    struct perf_rings *rings = perf_rings_create(NS_PER_SECOND, error);
    if (!rings)
        return false;
    perf_rings_destroy(rings);
    return true;
}

static bool check_kernel(struct error *error)
{
    char text[80];
    struct schedstat schedstat;
    return (proc_read_path(text, sizeof text, "self/schedstat") &&
            parse_schedstat(text, &schedstat) && schedstat.timeslice_count) ||
           fail(error, "/proc/self/schedstat is missing or empty; csamp needs /proc, and a kernel "
                       "built with CONFIG_SCHED_INFO");
}

/* Completing an interrupted transfer requires telling a Unix stream socket from a datagram socket
 * by its protocol name, which is the newest kernel feature that a stop depends on. A vendor's
 * kernel may have it despite an older version number. */
static bool has_ambiguous_socket_names(void)
{
    char protocol[32] = "";
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;
    fgetxattr(fd, "system.sockprotoname", protocol, sizeof protocol - 1);
    close(fd);
    return strcmp(protocol, "UNIX") == 0;
}

bool select_engine_for_kernel(struct options *options, struct error *error)
{
    static const char requirement[] = "the ptrace engine needs Linux 5.15 or later";
    if (options->engine != ENGINE_PTRACE || !has_ambiguous_socket_names())
        return true;
    if (!perf_can_open_thread(0)) {
        struct error perf;
        perf_explain_refusal(0, errno, &perf);
        return fail(error, "%s, and %s", requirement, perf.message);
    }
    options->engine = ENGINE_PERF;
    log_message("sampling through perf_event: %s", requirement);
    return true;
}

bool check_launchable(const struct options *options, struct error *error)
{
    if (!check_kernel(error) || !limits_check_tasks(error))
        return false;
    if (options->engine == ENGINE_PERF)
        return perf_can_open_thread(0) ? can_allocate_rings(error) : fail_perf_engine(0, error);
    return !find_ptrace_restriction(true) || perf_can_open_thread(0) ||
           fail_both_engines(options->command[0], 0, error);
}

static bool check_engines(const struct options *options, const struct task_status *status,
                          struct error *error)
{
    pid_t pid = status->pid;
    AUTO_FREE char *subject = string_format("%s (%d)", status->name, pid);
    if (!proc_test_live_thread(pid, can_read_memory) && errno == ESRCH)
        return fail(error, "%s has exited or is a kernel thread; choose a running program",
                    subject);
    if (proc_test_live_thread(pid, has_unsupported_abi))
        return fail(error, "%s cannot be sampled: " UNSUPPORTED_ABI_MESSAGE, subject);
    if (options->engine == ENGINE_PERF)
        return perf_can_open_process(pid) ? can_allocate_rings(error)
                                          : fail_perf_engine(pid, error);
    return !predict_fallback_reason(pid) || perf_can_open_process(pid) ||
           fail_both_engines(subject, pid, error);
}

static bool check_process(const struct options *options, pid_t pid, struct error *error)
{
    struct task_status status;
    if (!proc_read_status(pid, &status))
        return fail(error, "no such process: %d; find the PID with ps or pgrep", pid);
    if (status.pid != pid)
        return fail(error, "%d is a thread of process %d; use -p %d --tid %d", pid, status.pid,
                    status.pid, pid);
    return check_kernel(error) && check_engines(options, &status, error);
}

static bool check_thread(const struct options *options, pid_t tid, struct error *error)
{
    struct task_status status;
    bool exists = proc_read_status(tid, &status);
    array_for_each(pid, &options->pids)
        if (exists && status.pid == (pid_t)*pid)
            return true;
    if (options->pids.count > 1)
        return fail(error, "no process of -p has thread %d; see /proc/PID/task", tid);
    return fail(error, "process %u has no thread %d; its threads are in /proc/%u/task",
                options->pid, tid, options->pid);
}

bool check_attachable(const struct options *options, struct error *error)
{
    array_for_each(pid, &options->pids)
        if (!check_process(options, (pid_t)*pid, error))
            return false;
    array_for_each(tid, &options->tids)
        if (!check_thread(options, (pid_t)*tid, error))
            return false;
    return limits_check_tasks(error);
}
