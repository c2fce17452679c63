/* How a stop affects each system call, and how to resume one that returned a short count. */
#ifndef CSAMP_SAMPLER_LINUX_RESTART_SYSCALL_TABLE_H
#define CSAMP_SAMPLER_LINUX_RESTART_SYSCALL_TABLE_H

#include "sampler/linux/arch/arch.h"

enum syscall_trait : uint8_t {
    /* After EINTR, the call has lost no work, and can restart in the program's own code. */
    TRAIT_RESTARTS_IN_PLACE = 1 << 0,
    /* EINTR is not the result of a stop, or the call has already taken effect. */
    TRAIT_KEEPS_EINTR = 1 << 1,

    /* A result of 0 does not mean the end of the input. */
    TRAIT_ZERO_MAY_BE_SHORT = 1 << 2,
    /* Argument 5 holds RWF_ flags. */
    TRAIT_HAS_RWF_FLAGS = 1 << 3,
    /* When it is repeated, it reports a timeout as EALREADY, and not as EINPROGRESS. */
    TRAIT_STARTS_CONNECTION = 1 << 4,
    /* A stop has it restarted even if its timeout, argument 2 in milliseconds, has expired. */
    TRAIT_RESTARTS_AFTER_TIMEOUT = 1 << 5,
    TRAIT_EXECUTES_PROGRAM = 1 << 6,
    /* On a stream socket, argument 0, a stop just after SO_RCVTIMEO has expired gives EINTR. */
    TRAIT_LOSES_RECEIVE_TIMEOUT = 1 << 7,
};

struct interrupted_syscall {
    /* With the program's arguments, and the sum of its result and those of the stub's calls. */
    struct system_call call;
    const struct system_call *stub_call; /* that the stub is returning from, or nullptr */
    unsigned traits;
    pid_t pid, tid;
    unsigned pointer_size;
    uint64_t max_sleep_ns; /* an upper bound on the time that the thread has slept in the call */
};

enum resume_plan : uint8_t {
    RESUME_NOT_NEEDED, /* the call is complete, or would have been short without the stop */
    RESUME_IN_STUB,
    RESUME_IMPOSSIBLE, /* the program gets a short count because of the stop */
};

/* Adjusts `rerun`, which starts as a copy of the call. */
typedef enum resume_plan resume_planner(const struct interrupted_syscall *interrupted,
                                        struct rerun *rerun);

struct syscall_rule {
    const char *name;
    unsigned traits;
    resume_planner *plan; /* nullptr if the call is never short */
    size_t scratch_size;
};

/* Never returns nullptr. A call that the table does not list gets a rule without traits. */
const struct syscall_rule *syscall_rule_find(const char *name);

/* Repeating a shorter timeout delays a thread no more than the scheduler may. */
constexpr int MIN_NOTICEABLE_TIMEOUT_MS = 10;

/* Returns true if a timeout of `timeout_ns` may have expired. Part of a socket's timeout may have
 * been used by earlier sleeps in the same call, so half of it is enough. */
static inline bool may_have_timed_out(uint64_t max_sleep_ns, uint64_t timeout_ns)
{
    return timeout_ns / 2 <= max_sleep_ns;
}

#endif
