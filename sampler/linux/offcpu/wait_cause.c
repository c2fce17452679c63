#include "sampler/linux/offcpu/wait_cause.h"

#include "common/base/hash_table.h"
#include "common/base/text.h"
#include "sampler/linux/process/registry.h"

#include <linux/futex.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The start of glibc's pthread_mutex_t. The last two members are swapped in 32-bit programs. */
struct glibc_mutex {
    uint32_t futex_word, recursion_count, owner, user_count, kind;
};

constexpr uint32_t MAX_MUTEX_KIND = 1023;
/* glibc's thread descriptor has the futex word of a join at most this far from its robust list. */
constexpr uint64_t MAX_JOIN_WORD_DISTANCE = 64;
/* A resource hash is stored in two bytes. */
constexpr uint32_t RESOURCE_HASH_COUNT = 16381;
constexpr uint64_t MAX_TIMEOUT_SECONDS = UINT32_MAX;

enum timeout_kind : uint8_t { TIMEOUT_NONE, TIMEOUT_MS, TIMEOUT_TIMESPEC, TIMEOUT_TIMEVAL };

/* The calls that another thread can end, other than futex and those on a single descriptor. */
static const struct blocking_call {
    const char *name;
    enum timeout_kind timeout_kind;
    uint8_t timeout_index; /* of the argument */
} blocking_calls[] = {
    {"epoll_wait", TIMEOUT_MS, 3},
    {"epoll_pwait", TIMEOUT_MS, 3},
    {"epoll_pwait2", TIMEOUT_TIMESPEC, 3},
    {"poll", TIMEOUT_MS, 2},
    {"ppoll", TIMEOUT_TIMESPEC, 2},
    {"select", TIMEOUT_TIMEVAL, 4},
    {"pselect6", TIMEOUT_TIMESPEC, 4},
    {"semtimedop", TIMEOUT_TIMESPEC, 3},
    {"rt_sigtimedwait", TIMEOUT_TIMESPEC, 2},
    {.name = "semop"},
    {.name = "msgrcv"},
    {.name = "msgsnd"},
    {.name = "mq_timedreceive"},
    {.name = "mq_timedsend"},
    {.name = "wait4"},
    {.name = "waitid"},
    {.name = "flock"},
    {.name = "fcntl"},
    {.name = "rt_sigsuspend"},
    {.name = "futex_wait"},
    {.name = "futex_waitv"},
    {.name = "restart_syscall"},
};

static bool is_futex_call(const struct blocked_stack *blocked)
{
    return strcmp(blocked->call_name, "futex") == 0;
}

static bool waits_on_futex_word(const struct blocked_call *call)
{
    int operation = (int)call->arguments[1] & FUTEX_CMD_MASK;
    return operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET;
}

/* The scan may not yet have found a new thread. */
static struct target_thread *find_sibling_thread(struct target_process *process, pid_t inner_tid)
{
    struct target_thread *thread = process_find_inner_thread(process, inner_tid);
    if (!thread && process->pid == process->inner_pid)
        thread = target_discover_thread(process->target, inner_tid, false);
    return thread && thread->process == process ? thread : nullptr;
}

struct target_thread *find_lock_holder(struct target_thread *thread,
                                       const struct blocked_stack *blocked)
{
    const struct blocked_call *call = &blocked->call;
    struct glibc_mutex mutex;
    if (!is_futex_call(blocked))
        return nullptr;
    /* A waiter on a normal mutex expects the value 2. The other kinds store their owner in the
     * futex word. */
    uint32_t expected = (uint32_t)call->arguments[2];
    bool is_normal = waits_on_futex_word(call) && expected == 2;
    bool has_owner_in_word = ((int)call->arguments[1] & FUTEX_CMD_MASK) == FUTEX_LOCK_PI ||
                             (waits_on_futex_word(call) && expected & FUTEX_WAITERS);
    if ((!is_normal && !has_owner_in_word) ||
        !read_target_memory(thread->tid, call->arguments[0], &mutex, sizeof mutex))
        return nullptr;
    /* Other objects also wait for the value 2, and may be followed by a thread ID. */
    if (is_normal && (mutex.kind > MAX_MUTEX_KIND || !(mutex.user_count | mutex.kind)))
        return nullptr;
    uint32_t owner = is_normal ? mutex.owner : mutex.futex_word & FUTEX_TID_MASK;
    return owner ? find_sibling_thread(thread->process, (pid_t)owner) : nullptr;
}

/* pthread_join waits on a shared futex that holds the thread's ID, in the thread's descriptor. */
static struct target_thread *find_joined_thread(struct target_thread *thread,
                                                const struct blocked_call *call)
{
    pid_t expected = (pid_t)call->arguments[2];
    if (!waits_on_futex_word(call) || call->arguments[1] & FUTEX_PRIVATE_FLAG || expected <= 0)
        return nullptr;
    struct target_thread *joined = find_sibling_thread(thread->process, expected);
    struct schedstat schedstat;
    uintptr_t list_addr;
    size_t list_size;
    if (!joined || !thread_read_schedstat(joined, &schedstat) ||
        syscall(SYS_get_robust_list, joined->tid, &list_addr, &list_size) != 0)
        return nullptr;
    /* A new thread registers its list when it first runs. */
    if (!list_addr)
        return schedstat.timeslice_count <= 1 ? joined : nullptr;
    return list_addr - call->arguments[0] <= MAX_JOIN_WORD_DISTANCE ? joined : nullptr;
}

/* Returns NEVER for an infinite or unreadable timeout. */
static uint64_t read_timeout_ns(const struct target_thread *thread, enum timeout_kind kind,
                                uint64_t argument)
{
    if (kind == TIMEOUT_MS)
        return (int)argument < 0 ? NEVER : (uint32_t)argument * NS_PER_MS;
    /* The call's name does not tell which time_t a 32-bit program uses. */
    const struct address_space *space = thread->process->address_space;
    uint64_t fields[2];
    if (kind == TIMEOUT_NONE || !argument || !space || space->cpu == CPU_I386 ||
        !read_target_memory(thread->tid, argument, fields, sizeof fields) ||
        MAX(fields[0], fields[1]) > MAX_TIMEOUT_SECONDS)
        return NEVER;
    return fields[0] * NS_PER_SECOND + fields[1] * (kind == TIMEOUT_TIMEVAL ? NS_PER_US : 1);
}

static uint64_t add_timeout(uint64_t start_ns, uint64_t timeout_ns)
{
    return timeout_ns == NEVER ? NEVER : start_ns + timeout_ns;
}

static uint32_t hash_resource(uint64_t object, uint64_t scope)
{
    const uint64_t key[] = {object, scope};
    return hash_bytes(key, sizeof key) % RESOURCE_HASH_COUNT + 1;
}

static uint64_t read_futex_deadline_ns(const struct target_thread *thread,
                                       const struct blocked_call *call, uint64_t start_ns)
{
    uint64_t timeout_ns = read_timeout_ns(thread, TIMEOUT_TIMESPEC, call->arguments[3]);
    /* The timeout of every other operation is absolute. */
    if (((int)call->arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT)
        return add_timeout(start_ns, timeout_ns);
    if (timeout_ns == NEVER || !(call->arguments[1] & FUTEX_CLOCK_REALTIME))
        return timeout_ns;
    return subtract_saturating(timeout_ns, get_unix_time_ns() - get_monotonic_ns());
}

static struct wait_cause read_futex_cause(struct target_thread *thread,
                                          const struct blocked_stack *blocked, uint64_t start_ns)
{
    const struct blocked_call *call = &blocked->call;
    bool is_private = call->arguments[1] & FUTEX_PRIVATE_FLAG;
    struct wait_cause cause = {
        .deadline_ns = read_futex_deadline_ns(thread, call, start_ns),
        .resource = hash_resource(call->arguments[0], is_private ? thread->process->pid : 0),
        .owner = find_lock_holder(thread, blocked)};
    cause.is_mutex = cause.owner;
    if (!cause.owner)
        cause.owner = find_joined_thread(thread, call);
    if (cause.owner)
        cause.source = WAKEUP_OWNER;
    else if (is_private && (!call->arguments[3] || cause.deadline_ns != NEVER))
        cause.source = WAKEUP_OWN_PROCESS;
    return cause;
}

static struct wait_cause read_descriptor_cause(const struct target_thread *thread, int fd)
{
    struct wait_cause cause = {.source = WAKEUP_DEVICE, .deadline_ns = NEVER};
    char path[64], name[32] = "";
    struct stat status;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", thread->tid, fd);
    if (readlink(path, name, sizeof name - 1) <= 0)
        return cause;
    if (strstr(name, ":[timerfd]"))
        cause.source = WAKEUP_TIMER;
    else if (*name != '/' || (stat(path, &status) == 0 && S_ISFIFO(status.st_mode)))
        cause.source = WAKEUP_UNKNOWN;
    cause.resource = hash_resource(hash_bytes(name, sizeof name), (uint64_t)fd);
    return cause;
}

static bool is_descriptor_call(const char *name)
{
    static const char *const prefixes[] = {"read", "write", "recv", "send", "accept", "splice"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (text_starts_with(name, prefixes[i]))
            return true;
    return false;
}

struct wait_cause read_wait_cause(struct target_thread *thread, const struct blocked_stack *blocked,
                                  uint64_t start_ns)
{
    const uint64_t *arguments = blocked->call.arguments;
    if (is_futex_call(blocked))
        return read_futex_cause(thread, blocked, start_ns);
    if (is_descriptor_call(blocked->call_name))
        return read_descriptor_cause(thread, (int)arguments[0]);
    for (const struct blocking_call *call = blocking_calls;
         call < blocking_calls + COUNT_OF(blocking_calls); call++)
        if (strcmp(call->name, blocked->call_name) == 0)
            return (struct wait_cause){
                .deadline_ns =
                    add_timeout(start_ns, read_timeout_ns(thread, call->timeout_kind,
                                                          arguments[call->timeout_index]))};
    bool is_sleep = text_ends_with(blocked->call_name, "nanosleep");
    return (struct wait_cause){.source = is_sleep ? WAKEUP_TIMER : WAKEUP_DEVICE,
                               .deadline_ns = NEVER};
}
