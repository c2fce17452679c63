#include "sampler/linux/ptrace/timer.h"

#include <unistd.h>

constexpr uint64_t WATCHDOG_TIMEOUT_NS = 250 * NS_PER_MS;

bool tick_timer_init(struct tick_timer *timer)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = WAKE_SIGNAL};
    event._sigev_un._tid = gettid();
    *timer = (struct tick_timer){};
    for (size_t i = 0; i < COUNT_OF(timer->timers); i++)
        if (timer_create(CLOCK_MONOTONIC, &event, &timer->timers[i]) != 0)
            return false;
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, WAKE_SIGNAL);
    return pthread_sigmask(SIG_UNBLOCK, &signals, nullptr) == 0;
}

void tick_timer_deinit(struct tick_timer *timer)
{
    for (size_t i = 0; i < COUNT_OF(timer->timers); i++)
        timer_delete(timer->timers[i]);
}

/* Setting a timer that is not the next to expire needs no write to the timer hardware, which in a
 * virtual machine is a large part of the pause. So each is set one tick ahead. */
void tick_timer_set(struct tick_timer *timer, struct tick_clock *clock, uint64_t index,
                    uint64_t lead_ns)
{
    for (uint64_t next = index; next <= index + 1; next++) {
        uint64_t expiry_ns = tick_clock_get_due_ns(clock, next) - lead_ns;
        if (timer->expiry_ns[next % 2] == expiry_ns)
            continue;
        struct itimerspec setting = {.it_value = ns_to_timespec(expiry_ns)};
        timer_settime(timer->timers[next % 2], TIMER_ABSTIME, &setting, nullptr);
        timer->expiry_ns[next % 2] = expiry_ns;
    }
}

void tick_timer_set_rechecks(struct tick_timer *timer, bool has_rechecks)
{
    struct timespec interval = ns_to_timespec(has_rechecks ? RECHECK_INTERVAL_NS : 0);
    if (has_rechecks != timer->has_rechecks)
        timer_settime(timer->timers[2], 0, &(struct itimerspec){interval, interval}, nullptr);
    timer->has_rechecks = has_rechecks;
}

void watchdog_init(struct watchdog *watchdog)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT};
    *watchdog = (struct watchdog){};
    while (watchdog->timer_count < COUNT_OF(watchdog->timers) &&
           timer_create(CLOCK_MONOTONIC, &event, &watchdog->timers[watchdog->timer_count]) == 0)
        watchdog->timer_count++;
}

void watchdog_deinit(struct watchdog *watchdog)
{
    while (watchdog->timer_count)
        timer_delete(watchdog->timers[--watchdog->timer_count]);
}

void watchdog_reset(const struct watchdog *watchdog)
{
    for (size_t i = 0; i < watchdog->timer_count; i++) {
        struct itimerspec setting = {.it_value = ns_to_timespec((i + 1) * WATCHDOG_TIMEOUT_NS)};
        timer_settime(watchdog->timers[i], 0, &setting, nullptr);
    }
}
