/* Preloaded into csamp: adds random delays after ptrace and waitid, as a loaded machine does. */
#include "target.h"

#include <stdarg.h>
#include <sys/ptrace.h>

__attribute__((constructor)) static void unset_preload(void)
{
    unsetenv("LD_PRELOAD");
}

static long delay_result(long result)
{
    int saved_errno = errno;
    if (get_random_below(5) == 0)
        sleep_ns(get_random_below(3 * MS));
    errno = saved_errno;
    return result;
}

long ptrace(enum __ptrace_request request, ...)
{
    va_list arguments;
    va_start(arguments, request);
    pid_t tid = va_arg(arguments, pid_t);
    void *address = va_arg(arguments, void *), *data = va_arg(arguments, void *);
    va_end(arguments);
    return delay_result(syscall(SYS_ptrace, request, tid, address, data));
}

int waitid(idtype_t kind, id_t id, siginfo_t *event, int options)
{
    return (int)delay_result(syscall(SYS_waitid, kind, id, event, options, NULL));
}
