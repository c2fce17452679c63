/* Forks a child, which prints its PID and runs short-lived threads in sequence. When a thread
 * exits, a process that is not a descendant of that child reuses its TID. Needs root. */
#include "interruptions.h"

#include <linux/sched.h>

TIMED_FUNCTION(spin_in_target)
TIMED_FUNCTION(spin_in_unrelated_process)

static void *run_target_thread(void *tid)
{
    *(pid_t *)tid = gettid();
    spin_in_target(10 * MS);
    return NULL;
}

static bool run_process_with_pid(pid_t tid)
{
    struct clone_args arguments = {
        .exit_signal = SIGCHLD, .set_tid = (uintptr_t)&tid, .set_tid_size = 1};
    long child = -1;
    for (int attempt = 0; child < 0 && attempt < 10000; attempt++) {
        child = syscall(SYS_clone3, &arguments, sizeof arguments);
        REQUIRE_OR_SKIP(child >= 0 || errno == EEXIST);
    }
    if (child == 0) {
        spin_in_unrelated_process(10 * MS);
        _exit(0);
    }
    if (child > 0)
        expect_exit(tid, 0);
    return child > 0;
}

int main(int argc, char **argv)
{
    int exited_tids[2], reuses = 0;
    pid_t tid = 0;
    CHECK(pipe(exited_tids) == 0);
    calibrate_steps();
    pid_t child = fork();
    if (child == 0) {
        for (wait_for_start(argc, argv); should_continue(); sleep_ns(10 * MS)) {
            join_thread(start_thread(run_target_thread, &tid));
            CHECK(write(exited_tids[1], &tid, sizeof tid) == sizeof tid);
        }
        return 0;
    }
    close(exited_tids[1]);
    while (read(exited_tids[0], &tid, sizeof tid) == sizeof tid)
        reuses += run_process_with_pid(tid);
    expect_exit(child, 0);
    print_metric("reuses", reuses);
}
