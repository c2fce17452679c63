#include "sampler/linux/restart/last_blocked_syscall.h"

#include "sampler/linux/arch/arch.h"
#include "sampler/linux/restart/fd_info.h"
#include "sampler/linux/restart/syscall_table.h"
#include "sampler/linux/restart/thread_state.h"

#include <sys/socket.h>

static void *create_thread_state(struct target_thread *)
{
    return allocate(1, sizeof(struct restart_thread_state));
}

void last_blocked_syscall_register_slot(struct target *target)
{
    target_register_slot(target, OWNER_RESTART,
                         (struct slot_ops){.create_thread_state = create_thread_state});
}

void last_blocked_syscall_update(struct target_thread *thread, bool has_run)
{
    struct restart_thread_state *state = get_restart_state(thread);
    struct blocked_call call;
    state->is_last_call_stale |= has_run;
    if (has_run || !state->is_last_call_stale || thread->is_seized ||
        !thread_read_blocked_call(thread, &call))
        return;
    LOCK_SCOPE(&thread->process->target->lock);
    state->last_call = call;
    state->is_last_call_stale = false;
}

static struct blocked_call get_last_call(struct target_thread *thread)
{
    LOCK_SCOPE(&thread->process->target->lock);
    return get_restart_state(thread)->last_call;
}

static bool is_in_last_blocked_syscall(struct target_thread *thread)
{
    struct blocked_call call, last_call = get_last_call(thread);
    if (!thread_read_blocked_call(thread, &call))
        return true;
    /* On ARM64, a stopped thread no longer shows its system call. */
    return call.sp == last_call.sp && call.pc == last_call.pc &&
           (call.number < 0 ||
            memcmp(call.arguments, last_call.arguments, sizeof call.arguments) == 0);
}

static uint64_t get_unscanned_ns(const struct target_thread *thread)
{
    return get_monotonic_ns() - thread->process->target->previous_scan_ns;
}

uint64_t last_blocked_syscall_bound_sleep_ns(struct target_thread *thread, uint64_t max_sleep_ns)
{
    uint64_t unscanned_ns = get_unscanned_ns(thread);
    return max_sleep_ns <= unscanned_ns || is_in_last_blocked_syscall(thread) ? max_sleep_ns
                                                                              : unscanned_ns;
}

bool last_blocked_syscall_may_lose_timeout(struct target_thread *thread, uint64_t max_sleep_ns)
{
    const struct address_space *space = thread->process->address_space;
    if (!space || !may_have_timed_out(max_sleep_ns, MIN_NOTICEABLE_TIMEOUT_MS * NS_PER_MS))
        return false;
    struct blocked_call call = get_last_call(thread);
    const char *name = arch_get_syscall_name(space->cpu, call.number, call.arguments[0]);
    int fd = (int)call.arguments[0];
    if (!call.pc || !(syscall_rule_find(name)->traits & TRAIT_LOSES_RECEIVE_TIMEOUT) ||
        fd_read_info(thread->tid, fd).kind != FD_STREAM_SOCKET)
        return false;
    uint64_t timeout_ns = fd_get_socket_timeout_ns(thread->process->pid, fd, SO_RCVTIMEO);
    /* The sleep may have begun a whole interval before the scan that last saw the thread run. */
    return timeout_ns && may_have_timed_out(max_sleep_ns + get_unscanned_ns(thread), timeout_ns);
}
