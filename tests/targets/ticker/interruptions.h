/* Distinguishes a call that a signal handler interrupted from one that returned early for no
 * reason. */
#pragma once

#include "target.h"

/* If `condition` is false, exits with the status that makes the test skip. */
#define REQUIRE_OR_SKIP(condition) ((condition) ? (void)0 : (perror(#condition), _exit(77)))

static atomic_int handler_runs;
static atomic_bool is_sending_signals;
static pthread_t signal_sender, signal_receiver;
static int disturbances;

/* Extends the run to 0.1 s of CPU time, so that a loaded machine still gives enough samples. */
static inline bool should_keep_calling(void)
{
    return should_continue() || (deadline_ns && clock() < CLOCKS_PER_SEC / 10);
}

static inline void count_handler_run(int number)
{
    (void)number;
    handler_runs++;
}

static inline void *send_signals(void *handled_interval)
{
    while (is_sending_signals) {
        sleep_ns(get_random_below(300 * US));
        bool handled = handled_interval && get_random_below((uintptr_t)handled_interval) == 0;
        pthread_kill(signal_receiver, handled ? SIGUSR1 : SIGWINCH);
    }
    return NULL;
}

/* Sends the calling thread an ignored signal repeatedly and, if `handled`, also a handled one. */
static inline void start_signal_sender(bool handled)
{
    CHECK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = count_handler_run}, NULL) == 0);
    signal_receiver = pthread_self();
    is_sending_signals = true;
    signal_sender = start_thread(send_signals, handled ? (void *)8 : NULL);
}

/* Counts a disturbance if a call returned early and no handler ran. The test sets the limit. */
static inline void count_interruption(int handler_runs_before, long result)
{
    if (handler_runs == handler_runs_before && disturbances++ == 0)
        fprintf(stderr, "a call returned %ld early, but no handler ran (errno: %m)\n", result);
}

static inline void report_interruptions(long rounds)
{
    if (atomic_exchange(&is_sending_signals, false))
        join_thread(signal_sender);
    print_metric("rounds", (double)rounds);
    print_metric("handler_runs", handler_runs);
    print_metric("disturbances", disturbances);
}
