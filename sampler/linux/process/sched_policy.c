#include "sampler/linux/process/sched_policy.h"

#include "common/os/os.h"

#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Above a real-time target, and below the kernel's own threads at 99. */
constexpr int REAL_TIME_PRIORITY = 98;

/* The first version of the kernel's sched_attr, which older C libraries do not declare. */
struct sched_attributes {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime_ns, deadline_ns, period_ns;
};

void request_short_slice(uint64_t slice_ns)
{
    struct sched_attributes attributes = {.size = sizeof attributes,
                                          .policy = SCHED_OTHER,
                                          .nice = getpriority(PRIO_PROCESS, 0),
                                          .runtime_ns = slice_ns};
    prctl(PR_SET_TIMERSLACK, 1);
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

bool request_real_time(pthread_t thread)
{
    struct rlimit limit;
    getrlimit(RLIMIT_RTPRIO, &limit);
    struct sched_param highest = {REAL_TIME_PRIORITY};
    struct sched_param allowed = {(int)MIN(limit.rlim_cur, REAL_TIME_PRIORITY)};
    return pthread_setschedparam(thread, SCHED_FIFO, &highest) == 0 ||
           pthread_setschedparam(thread, SCHED_FIFO, &allowed) == 0;
}

uint64_t read_clock_ns(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return timespec_to_ns(time);
}

int start_helper_thread(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t all;
    sigfillset(&all);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setsigmask_np(&attributes, &all);
    int error_number = pthread_create(thread, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    return error_number;
}
