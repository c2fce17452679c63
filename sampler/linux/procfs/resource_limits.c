#include "sampler/linux/procfs/resource_limits.h"

#include "common/base/array.h"

#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>

/* The symbolizer inherits the stack limit, and its demanglers are recursive. */
constexpr rlim_t PREFERRED_STACK_BYTES = 8 << 20;
constexpr rlim_t MIN_STACK_BYTES = 256 << 10;
/* By default a thread's stack has the size of the limit, which may be tiny or huge. */
constexpr size_t THREAD_STACK_BYTES = 1 << 20;
constexpr size_t MIN_FREE_ADDRESS_BYTES = 32 << 20;
constexpr rlim_t BASE_FD_COUNT = 48;
constexpr rlim_t FDS_PER_CPU = 2;
/* The command, and a ticker with its server. */
constexpr size_t MIN_FREE_TASK_COUNT = 3;

static const int limit_errors[] = {EMFILE, EAGAIN, ENOMEM};
static struct rlimit original_stack_limit, original_fd_limit;
static atomic_uint recorded_errors, reported_errors; /* a bit for each of limit_errors */

static bool is_address_space_limited(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

/* Raises the soft limit towards `preferred`, and returns the result. */
static rlim_t raise_limit(int resource, rlim_t preferred, struct rlimit *original)
{
    getrlimit(resource, original);
    struct rlimit raised = {MAX(original->rlim_cur, MIN(preferred, original->rlim_max)),
                            original->rlim_max};
    return setrlimit(resource, &raised) == 0 ? raised.rlim_cur : original->rlim_cur;
}

static bool check_address_space(struct error *error)
{
    if (!is_address_space_limited())
        return true;
    /* Each further malloc arena would reserve 64 MB. */
    mallopt(M_ARENA_MAX, 1);
    void *probe = mmap(nullptr, MIN_FREE_ADDRESS_BYTES, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (probe == MAP_FAILED)
        return fail(error, "csamp needs %zu MB of free address space; %s",
                    MIN_FREE_ADDRESS_BYTES >> 20, limits_get_advice(ENOMEM));
    munmap(probe, MIN_FREE_ADDRESS_BYTES);
    return true;
}

bool limits_init(struct error *error)
{
    rlim_t stack_bytes = raise_limit(RLIMIT_STACK, PREFERRED_STACK_BYTES, &original_stack_limit);
    rlim_t fd_count = raise_limit(RLIMIT_NOFILE, RLIM_INFINITY, &original_fd_limit);
    rlim_t min_fd_count = BASE_FD_COUNT + FDS_PER_CPU * (rlim_t)get_nprocs_conf();
    if (stack_bytes < MIN_STACK_BYTES)
        return fail(error,
                    "csamp needs %ju KB of stack, but the hard limit is %ju KB; raise "
                    "`ulimit -s`, or lower only the soft limit with `ulimit -Ss`",
                    (uintmax_t)MIN_STACK_BYTES >> 10, (uintmax_t)stack_bytes >> 10);
    if (fd_count < min_fd_count)
        return fail(error, "csamp needs %ju descriptors, but the hard limit is %ju; %s",
                    (uintmax_t)min_fd_count, (uintmax_t)fd_count, limits_get_advice(EMFILE));
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
    pthread_setattr_default_np(&attributes);
    pthread_attr_destroy(&attributes);
    return check_address_space(error);
}

void limits_restore(void)
{
    setrlimit(RLIMIT_STACK, &original_stack_limit);
    setrlimit(RLIMIT_NOFILE, &original_fd_limit);
}

static void *wait_for_mutex(void *mutex)
{
    pthread_mutex_lock(mutex);
    pthread_mutex_unlock(mutex);
    return nullptr;
}

bool limits_check_tasks(struct error *error)
{
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_t threads[MIN_FREE_TASK_COUNT];
    size_t count = 0;
    int error_number = 0;
    pthread_mutex_lock(&mutex);
    while (count < COUNT_OF(threads) &&
           !(error_number = pthread_create(&threads[count], nullptr, wait_for_mutex, &mutex)))
        count++;
    pthread_mutex_unlock(&mutex);
    while (count)
        pthread_join(threads[--count], nullptr);
    return !error_number || fail(error, "cannot start the sampling threads: %s; %s",
                                 strerror(error_number), limits_get_advice(error_number));
}

const char *limits_get_advice(int error_number)
{
    switch (error_number) {
    case EMFILE:
        return "raise `ulimit -n`";
    case ENOMEM:
        return is_address_space_limited() ? "raise `ulimit -v`" : "free some memory";
    case EAGAIN:
        /* pthread_create also fails in this way if it cannot map the stack. */
        return is_address_space_limited()
                   ? "raise `ulimit -u`, `ulimit -v` or the cgroup's pids.max"
                   : "raise `ulimit -u` or the cgroup's pids.max";
    default:
        return "check `ulimit -a`";
    }
}

void limits_record_failure(int error_number)
{
    for (size_t i = 0; i < COUNT_OF(limit_errors); i++)
        if (limit_errors[i] == error_number)
            recorded_errors |= 1U << i;
}

int limits_take_failure(void)
{
    for (size_t i = 0; i < COUNT_OF(limit_errors); i++)
        if (recorded_errors & ~reported_errors & 1U << i) {
            reported_errors |= 1U << i;
            return limit_errors[i];
        }
    return 0;
}
