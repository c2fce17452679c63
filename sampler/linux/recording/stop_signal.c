#include "sampler/linux/recording/stop_signal.h"

#include "common/base/array.h"
#include "common/os/os.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

/* One request can arrive several times: timeout(1) signals csamp and then its process group, and a
 * service manager signals both the supervisor and the worker. */
constexpr uint64_t DUPLICATE_INTERVAL_NS = 100 * NS_PER_MS;

/* The handler runs only within ppoll on the main thread, so it races with nothing. */
static struct {
    sigset_t poll_mask;
    int pipe_fd, number;
    uint64_t duplicates_end_ns;
    bool was_sent_by_terminal, is_shutting_down, is_interrupted;
} state;

static void record_signal(int signal, bool is_from_terminal)
{
    if (is_from_terminal)
        state.was_sent_by_terminal = true;
    else
        state.number = signal;
    uint64_t now_ns = get_monotonic_ns();
    if (!state.is_shutting_down)
        state.duplicates_end_ns = now_ns + DUPLICATE_INTERVAL_NS;
    /* After a hang-up or the death of the supervisor, nobody is waiting for csamp to exit. */
    else if (now_ns >= state.duplicates_end_ns && signal != SIGHUP && signal != SIGKILL)
        state.is_interrupted = true;
}

static void handle_signal(int signal, siginfo_t *information, void *)
{
    bool is_from_terminal = information->si_code == SI_KERNEL;
    if (signal == SIGINT || signal == SIGTERM || (signal != SIGCHLD && is_from_terminal))
        record_signal(signal, is_from_terminal);
}

bool is_signal_ignored(int signal)
{
    struct sigaction action;
    return sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

/* A signalfd would wake its reader for every signal to any thread, and so at every tick. */
void stop_signal_init(int shutdown_pipe_fd)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGQUIT, SIGHUP, SIGCHLD};
    /* Without SA_NOCLDSTOP, each stop of the target would send SIGCHLD. */
    struct sigaction action = {.sa_sigaction = handle_signal,
                               .sa_flags = SA_SIGINFO | SA_NOCLDSTOP};
    sigfillset(&action.sa_mask);
    state.pipe_fd = shutdown_pipe_fd;
    pthread_sigmask(SIG_BLOCK, nullptr, &state.poll_mask);
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        if (signals[i] == SIGHUP && is_signal_ignored(SIGHUP))
            continue;
        sigaction(signals[i], &action, nullptr);
        sigdelset(&state.poll_mask, signals[i]);
    }
}

void stop_signal_close_pipe(void)
{
    close(state.pipe_fd);
    state.pipe_fd = -1;
}

static void read_shutdown_pipe(void)
{
    uint8_t signal;
    if (read(state.pipe_fd, &signal, 1) != 1) {
        signal = SIGKILL;
        stop_signal_close_pipe();
    }
    record_signal(signal, false);
}

bool stop_signal_poll(struct pollfd *poll_fds, size_t count, uint64_t due_ns)
{
    struct pollfd all_fds[1 + MAX_POLL_FD_COUNT];
    all_fds[0] = (struct pollfd){.fd = state.pipe_fd, .events = POLLIN};
    for (size_t i = 0; i < count; i++)
        all_fds[1 + i] = (struct pollfd){.fd = poll_fds[i].fd, .events = poll_fds[i].events};
    uint64_t now_ns = get_monotonic_ns();
    struct timespec timeout = ns_to_timespec(MAX(due_ns, now_ns) - now_ns);
    int ready = ppoll(all_fds, 1 + count, due_ns == NEVER ? nullptr : &timeout, &state.poll_mask);
    for (size_t i = 0; i < count; i++)
        poll_fds[i].revents = all_fds[1 + i].revents;
    if (!ready)
        return false;
    /* ppoll delivers no signal while a descriptor is ready, so a stream of control commands could
     * postpone signals indefinitely. Each call delivers one. */
    while (ppoll(nullptr, 0, &(struct timespec){}, &state.poll_mask) < 0 && errno == EINTR) {
    }
    if (all_fds[0].revents)
        read_shutdown_pipe();
    return true;
}

bool stop_signal_is_pending(void)
{
    return poll(&(struct pollfd){.fd = state.pipe_fd, .events = POLLIN}, 1, 0) > 0;
}

int stop_signal_get_number(void)
{
    return state.number;
}

bool stop_signal_was_sent_by_terminal(void)
{
    return state.was_sent_by_terminal;
}

void stop_signal_begin_shutdown(void)
{
    while (stop_signal_poll(nullptr, 0, 0)) {
    }
    state.is_shutting_down = true;
}

bool stop_signal_is_interrupted(void)
{
    return state.is_interrupted;
}
