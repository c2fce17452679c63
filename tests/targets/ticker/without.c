/* without FEATURE[,FEATURE] COMMAND...: runs COMMAND under a seccomp filter that removes features.
 * "slice" makes sched_setattr a no-op, like the short time slice before Linux 6.12. "perf" and
 * "ptrace" fail those calls, as a container does. "memory" fails process_vm_readv, as Yama does. */
#include "target.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>

static void override_syscall(unsigned call, unsigned error)
{
    struct sock_filter instructions[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {COUNT_OF(instructions), instructions};
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

int main(int argc, char **argv)
{
    CHECK(argc > 2 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    if (strstr(argv[1], "slice"))
        override_syscall(SYS_sched_setattr, 0);
    if (strstr(argv[1], "perf"))
        override_syscall(SYS_perf_event_open, EACCES);
    if (strstr(argv[1], "ptrace"))
        override_syscall(SYS_ptrace, EPERM);
    if (strstr(argv[1], "memory"))
        override_syscall(SYS_process_vm_readv, EPERM);
    CHECK(execvp(argv[2], argv + 2) == 0);
}
