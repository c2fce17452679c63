/* Preloaded into csamp: presents registers as a kernel with FRED does, where the `syscall`
 * instruction does not copy rip to rcx. */
#include "target.h"

#include <stdarg.h>
#include <sys/ptrace.h>
#include <sys/user.h>

__attribute__((constructor)) static void unset_preload(void)
{
    unsetenv("LD_PRELOAD");
}

long ptrace(enum __ptrace_request request, ...)
{
    va_list arguments;
    va_start(arguments, request);
    pid_t tid = va_arg(arguments, pid_t);
    void *address = va_arg(arguments, void *), *data = va_arg(arguments, void *);
    va_end(arguments);
    long result = syscall(SYS_ptrace, request, tid, address, data);
#ifdef __x86_64__
    struct user_regs_struct *registers = data;
    if (request == PTRACE_GETREGS && result == 0 && (long)registers->orig_rax >= 0 &&
        registers->rcx == registers->rip)
        registers->rcx = 1;
#endif
    return result;
}
