/* sandboxed SECONDS CALL: installs a seccomp filter that kills the process on restart_syscall, and
 * on a sendto with flags. It then alternates computation with the system call CALL: "poll",
 * "nanosleep", "futex" or "send". */
#include "interruptions.h"
#include "sockets.h"

#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>

#define LOAD_FIELD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))

static int socket_fds[2];
static char bytes[1 << 20];

static void install_filter(void)
{
    struct sock_filter instructions[] = {
        LOAD_FIELD(nr),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_restart_syscall, 3, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_sendto, 0, 3),
        LOAD_FIELD(args[3]),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {COUNT_OF(instructions), instructions};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

/* A process, because a thread would make glibc install a signal handler. */
static void start_reader(void)
{
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, socket_fds) == 0);
    if (fork() != 0)
        return;
    close(socket_fds[0]);
    while (read(socket_fds[1], bytes, sizeof bytes) > 0)
        continue;
    _exit(0);
}

static bool is_result_expected(const char *call)
{
    long timeout[2] = {0, MS};
    int word = 0;
    if (strcmp(call, "poll") == 0)
        return poll(NULL, 0, 1) == 0;
    if (strcmp(call, "nanosleep") == 0)
        return invoke_syscall(SYS_nanosleep, (long)timeout, 0, 0, 0) == 0;
    if (strcmp(call, "futex") == 0)
        return invoke_syscall(SYS_futex, (long)&word, FUTEX_WAIT, 0, (long)timeout) == -1 &&
               errno == ETIMEDOUT;
    CHECK(strcmp(call, "send") == 0);
    return send(socket_fds[0], bytes, sizeof bytes, 0) == sizeof bytes;
}

int main(int argc, char **argv)
{
    CHECK(argc > 2);
    start_reader();
    install_filter();
    wait_for_start(argc, argv);
    long rounds = 0;
    for (; should_keep_calling(); rounds++) {
        spin_for_ns(get_random_below(4 * MS));
        disturbances += !is_result_expected(argv[2]);
    }
    report_interruptions(rounds);
}
