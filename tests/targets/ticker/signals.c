/* Receives numbered signals from a child, and raises its own page faults. Checks that each signal
 * arrives once, in order, and with the correct sender. */
#include "target.h"

#include <semaphore.h>
#include <sys/prctl.h>

static atomic_int received, faults;
static pid_t sender;
static sem_t *queue_slots;
static volatile char *page;

static void handle_numbered_signal(int number, siginfo_t *info, void *context)
{
    (void)number, (void)context;
    CHECK(info->si_code == SI_QUEUE && info->si_pid == sender);
    CHECK(info->si_value.sival_int == received++);
    sem_post(queue_slots);
}

static void handle_fault(int number, siginfo_t *info, void *context)
{
    (void)number, (void)context;
    CHECK(info->si_addr == page && mprotect((void *)page, 1, PROT_WRITE) == 0);
    faults++;
}

static _Noreturn void send_numbered_signals(atomic_int *sent)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (; should_continue(); ++*sent) {
        CHECK(sem_wait(queue_slots) == 0);
        spin_for_ns(get_random_below(20 * US));
        CHECK(sigqueue(getppid(), SIGRTMIN, (union sigval){.sival_int = *sent}) == 0);
    }
    _exit(0);
}

static void install_handler(int number, void (*handler)(int, siginfo_t *, void *))
{
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_RESTART};
    CHECK(sigaction(number, &action, NULL) == 0);
}

int main(int argc, char **argv)
{
    atomic_int *sent = map_shared_memory(sizeof *sent);
    queue_slots = map_shared_memory(sizeof *queue_slots);
    page = map_shared_memory(1);
    sem_init(queue_slots, 1, 0);
    install_handler(SIGRTMIN, handle_numbered_signal);
    install_handler(SIGSEGV, handle_fault);
    wait_for_start(argc, argv);
    if ((sender = fork()) == 0)
        send_numbered_signals(sent);
    for (int i = 0; i < 32; i++)
        sem_post(queue_slots);
    int status = 0;
    for (int round = 1; waitpid(sender, &status, WNOHANG) == 0; round++) {
        CHECK(mprotect((void *)page, 1, PROT_NONE) == 0);
        *page = 1;
        CHECK(faults == round);
    }
    CHECK(status == 0 && received == *sent);
    print_metric("rounds", received);
}
