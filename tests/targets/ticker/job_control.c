/* Stops and continues a busy child, and checks the child's progress and each wait status. */
#include "target.h"

#include <sys/prctl.h>

static atomic_uint *progress;

static void *increment_progress(void *unused)
{
    for (;; ++*progress)
        spin_for_ns(US);
    return unused;
}

static void expect_progress(void)
{
    unsigned before = *progress;
    for (int64_t limit = get_monotonic_ns() + 10 * SECOND; *progress == before; sleep_ns(100 * US))
        CHECK(get_monotonic_ns() < limit);
}

int main(int argc, char **argv)
{
    progress = map_shared_memory(sizeof *progress);
    wait_for_start(argc, argv);
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        signal(SIGTSTP, SIG_DFL);
        setpgid(0, 0); /* An orphaned group would discard SIGTSTP. */
        start_thread(increment_progress, NULL);
        increment_progress(NULL);
    }
    int status, rounds = 0;
    for (; should_continue(); rounds++) {
        expect_progress();
        sleep_ns(get_random_below(2 * MS));
        int stop = rounds % 2 ? SIGSTOP : SIGTSTP;
        CHECK(kill(child, stop) == 0 && waitpid(child, &status, WUNTRACED) == child);
        CHECK(WIFSTOPPED(status) && WSTOPSIG(status) == stop);
        unsigned stopped_at = *progress;
        sleep_ns(get_random_below(2 * MS));
        CHECK(*progress == stopped_at && waitpid(child, NULL, WNOHANG | WUNTRACED) == 0);
        CHECK(kill(child, SIGCONT) == 0 && waitpid(child, &status, WCONTINUED) == child);
        CHECK(WIFCONTINUED(status));
    }
    CHECK(kill(child, SIGTERM) == 0 && waitpid(child, &status, WUNTRACED) == child);
    CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGTERM);
    print_metric("rounds", rounds);
}
