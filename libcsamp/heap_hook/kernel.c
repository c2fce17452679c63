/* System calls that bypass the program's and the sanitizers' wrappers of libc. */
#include "libcsamp/heap_hook/hook.h"

#include <errno.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define SIGNAL_BIT(signal) (UINT64_C(1) << ((signal) - 1))

long call_kernel(long number, long a, long b, long c, long d, long e, long f)
{
    int saved_errno = errno;
    long result = syscall(number, a, b, c, d, e, f);
    result = result == -1 ? -errno : result;
    errno = saved_errno;
    return result;
}

uint64_t read_clock_ns(void)
{
    struct timespec now = {};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1'000'000'000 + (uint64_t)now.tv_nsec;
}

uint64_t block_signals(void)
{
    /* A fault that raises a blocked signal kills the process. */
    uint64_t mask = ~(SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGSYS) |
                      SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGFPE));
    uint64_t saved_mask = 0;
    call_kernel(SYS_rt_sigprocmask, SIG_BLOCK, (long)&mask, (long)&saved_mask, sizeof mask, 0, 0);
    return saved_mask;
}

void restore_signals(uint64_t saved_mask)
{
    call_kernel(SYS_rt_sigprocmask, SIG_SETMASK, (long)&saved_mask, 0, sizeof saved_mask, 0, 0);
}
