#include "sampler/linux/ptrace/reschedule_timer.h"

#include "common/base/memory.h"
#include "common/os/os.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/timerfd.h>
#include <unistd.h>

struct reschedule_timer {
    int fd;
    atomic_bool is_stopping;
    atomic_int reference_count; /* of its owner and its thread */
};

static void release_timer(struct reschedule_timer *timer)
{
    if (--timer->reference_count)
        return;
    close(timer->fd);
    free(timer);
}

static void *wait_for_expirations(void *argument)
{
    struct reschedule_timer *timer = argument;
    uint64_t expiration_count;
    sigset_t signals;
    sigfillset(&signals);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    while (!timer->is_stopping && read(timer->fd, &expiration_count, sizeof expiration_count) > 0) {
    }
    release_timer(timer);
    return nullptr;
}

struct reschedule_timer *reschedule_timer_create(void)
{
    struct reschedule_timer *timer = allocate(1, sizeof *timer);
    timer->fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    timer->reference_count = 2;
    pthread_t thread;
    if (timer->fd >= 0 && pthread_create(&thread, nullptr, wait_for_expirations, timer) == 0) {
        pthread_setname_np(thread, "csamp-resched");
        pthread_detach(thread);
        return timer;
    }
    timer->reference_count = 1;
    release_timer(timer);
    return nullptr;
}

void reschedule_timer_destroy(struct reschedule_timer *timer)
{
    timer->is_stopping = true;
    reschedule_timer_set(timer, 1);
    release_timer(timer);
}

void reschedule_timer_set(struct reschedule_timer *timer, uint64_t expiry_ns)
{
    struct itimerspec setting = {.it_value = ns_to_timespec(expiry_ns)};
    timerfd_settime(timer->fd, TFD_TIMER_ABSTIME, &setting, nullptr);
}
