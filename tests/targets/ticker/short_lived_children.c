/* Forks short-lived children that exit or are killed, and checks each wait status. Exits with 7. */
#include "target.h"

int main(int argc, char **argv)
{
    wait_for_start(argc, argv);
    int rounds = 0;
    for (; should_continue(); rounds++) {
        int64_t lifetime_ns = get_random_below(MS);
        bool should_kill = rounds % 4 == 0;
        pid_t child = fork();
        if (child == 0) {
            spin_for_ns(should_kill ? 20 * SECOND : lifetime_ns);
            _exit(rounds % 256);
        }
        if (!should_kill) {
            expect_exit(child, rounds % 256);
            continue;
        }
        int status;
        spin_for_ns(lifetime_ns);
        CHECK(kill(child, SIGKILL) == 0 && waitpid(-1, &status, WUNTRACED | __WALL) == child);
        CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    }
    CHECK(waitpid(-1, NULL, WNOHANG | __WALL) == -1 && errno == ECHILD);
    print_metric("rounds", rounds);
    return 7;
}
