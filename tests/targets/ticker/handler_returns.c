/* handler_returns SECONDS same|alternate: a signal handler on the given stack interrupts each
 * write, and returns with another descriptor in the first argument register. A tracer that mistakes
 * sigreturn for the write sends the remaining bytes to that descriptor. */
#include "target.h"

#include <sys/ioctl.h>

static int channel[2], unrelated_pipe[2];
static char bytes[1 << 20], alternate[1 << 16];
static pthread_t writer;

static long return_unrelated_fd(void)
{
    return unrelated_pipe[1];
}

static void *interrupt_and_drain(void *unused)
{
    static char buffer[1 << 16];
    for (;;) {
        poll(&(struct pollfd){.fd = channel[0], .events = POLLIN}, 1, -1);
        pthread_kill(writer, SIGUSR1);
        CHECK(read(channel[0], buffer, sizeof buffer) > 0);
    }
    return unused;
}

int main(int argc, char **argv)
{
    CHECK(argc > 2 && pipe(channel) == 0 && pipe(unrelated_pipe) == 0);
    CHECK(fcntl(channel[0], F_SETPIPE_SZ, 1) > 0 &&
          fcntl(unrelated_pipe[0], F_SETPIPE_SZ, sizeof bytes) > 0);
    if (strcmp(argv[2], "alternate") == 0)
        CHECK(sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof alternate}, NULL) == 0);
    struct sigaction action = {.sa_handler = (void (*)(int))(void (*)(void))return_unrelated_fd,
                               .sa_flags = SA_ONSTACK};
    CHECK(sigaction(SIGUSR1, &action, NULL) == 0);
    writer = pthread_self();
    start_thread(interrupt_and_drain, NULL);
    wait_for_start(argc, argv);
    long rounds = 0;
    for (int misdirected_bytes; should_continue(); rounds++) {
        CHECK(write(channel[1], bytes, sizeof bytes) > 0 || errno == EINTR);
        CHECK(ioctl(unrelated_pipe[0], FIONREAD, &misdirected_bytes) == 0 &&
              misdirected_bytes == 0);
    }
    print_metric("rounds", (double)rounds);
}
