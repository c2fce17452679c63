/* One thread repeatedly enters the uninterruptible wait of a vfork parent, while another
 * computes. */
#include "target.h"

TIMED_FUNCTION(spin_during_vfork)

static int sleep_in_child(void *ns)
{
    sleep_ns(*(int64_t *)ns);
    return 3;
}

static void *call_vfork_repeatedly(void *unused)
{
    static _Alignas(16) char stack[65536];
    /* Most waits are short, so that many interrupts arrive just as a wait begins. */
    while (should_continue()) {
        int64_t ns = get_random_below(20) ? 0 : 20 * MS;
        expect_exit(
            clone(sleep_in_child, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, &ns), 3);
    }
    return unused;
}

int main(int argc, char **argv)
{
    wait_for_start(argc, argv);
    pthread_t parent = start_thread(call_vfork_repeatedly, NULL);
    while (should_continue())
        spin_during_vfork(5 * MS);
    join_thread(parent);
    PRINT_SECONDS(spin_during_vfork);
}
