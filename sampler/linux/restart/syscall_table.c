#include "sampler/linux/restart/syscall_table.h"

#include "sampler/linux/restart/resume_plans.h"
#include "sampler/linux/restart/vector_resume.h"

constexpr unsigned IN_PLACE = TRAIT_RESTARTS_IN_PLACE;
constexpr unsigned RECEIVES = IN_PLACE | TRAIT_LOSES_RECEIVE_TIMEOUT;

/* A call that is not listed is rerun after EINTR, so the table has only exceptions to that. */
static const struct syscall_rule rules[] = {
    {"read", RECEIVES, plan_read, 0},
    {"write", IN_PLACE, plan_write, 0},
    {"pread64", IN_PLACE, plan_read, 0},
    {"pwrite64", IN_PLACE, plan_write, 0},
    {"readv", RECEIVES, plan_readv, MAX_SCRATCH_BYTES},
    {"preadv", IN_PLACE, plan_readv, MAX_SCRATCH_BYTES},
    {"preadv2", RECEIVES | TRAIT_HAS_RWF_FLAGS, plan_readv, MAX_SCRATCH_BYTES},
    {"writev", IN_PLACE, plan_writev, VECTOR_SCRATCH_BYTES},
    {"pwritev", IN_PLACE, plan_writev, VECTOR_SCRATCH_BYTES},
    {"pwritev2", IN_PLACE | TRAIT_HAS_RWF_FLAGS, plan_writev, VECTOR_SCRATCH_BYTES},
    {"sendto", IN_PLACE, plan_sendto, 0},
    {"recvfrom", RECEIVES, plan_recvfrom, 0},
    {"sendmsg", IN_PLACE, plan_sendmsg, MESSAGE_SCRATCH_BYTES},
    {"recvmsg", RECEIVES, plan_recvmsg, MESSAGE_SCRATCH_BYTES},
    {"sendmmsg", IN_PLACE, plan_sendmmsg, BATCH_SCRATCH_BYTES},
    {"recvmmsg", RECEIVES, plan_recvmmsg, 0},
    {"sendfile", IN_PLACE, plan_sendfile, 0},
    {"splice", RECEIVES, plan_splice, 0},
    {"copy_file_range", IN_PLACE, plan_copy_file_range, 0},
    {"getrandom", IN_PLACE, plan_getrandom, 0},
    {"io_getevents", IN_PLACE, plan_io_getevents, 0},
    {"io_pgetevents", TRAIT_KEEPS_EINTR, plan_io_getevents, 0},
    {"io_uring_enter", IN_PLACE | TRAIT_ZERO_MAY_BE_SHORT, plan_io_uring_enter, 0},
    {"accept", IN_PLACE, nullptr, 0},
    {"accept4", IN_PLACE, nullptr, 0},
    {"connect", TRAIT_STARTS_CONNECTION, nullptr, 0},
    {"semop", IN_PLACE, nullptr, 0},
    {"semtimedop", IN_PLACE, nullptr, 0},
    {"rt_sigtimedwait", IN_PLACE, nullptr, 0},
    {"epoll_wait", IN_PLACE, nullptr, 0},
    {"epoll_pwait", IN_PLACE, nullptr, 0},
    {"epoll_pwait2", IN_PLACE, nullptr, 0},
    /* The kernel restarts these itself, unless a handler has run. */
    {"nanosleep", TRAIT_KEEPS_EINTR, nullptr, 0},
    {"clock_nanosleep", TRAIT_KEEPS_EINTR, nullptr, 0},
    {"restart_syscall", TRAIT_KEEPS_EINTR, nullptr, 0},
    {"poll", TRAIT_KEEPS_EINTR | TRAIT_RESTARTS_AFTER_TIMEOUT, nullptr, 0},
    {"ppoll", TRAIT_KEEPS_EINTR, nullptr, 0},
    {"select", TRAIT_KEEPS_EINTR, nullptr, 0},
    {"pselect6", TRAIT_KEEPS_EINTR, nullptr, 0},
    {"futex", TRAIT_KEEPS_EINTR, nullptr, 0},
    {"pause", TRAIT_KEEPS_EINTR, nullptr, 0},
    {"rt_sigsuspend", TRAIT_KEEPS_EINTR, nullptr, 0},
    /* The descriptor has been released, and its number may be in use again. */
    {"close", TRAIT_KEEPS_EINTR, nullptr, 0},
    {"execve", TRAIT_KEEPS_EINTR | TRAIT_EXECUTES_PROGRAM, nullptr, 0},
};

const struct syscall_rule *syscall_rule_find(const char *name)
{
    static const struct syscall_rule default_rule = {};
    for (const struct syscall_rule *rule = rules; rule < rules + COUNT_OF(rules); rule++)
        if (strcmp(rule->name, name) == 0)
            return rule;
    return &default_rule;
}
