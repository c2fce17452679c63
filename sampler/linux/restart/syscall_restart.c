#include "sampler/linux/restart/syscall_restart.h"

#include "sampler/linux/procfs/signal_state.h"
#include "sampler/linux/restart/exec_privilege.h"
#include "sampler/linux/restart/last_blocked_syscall.h"
#include "sampler/linux/restart/stop_backoff.h"
#include "sampler/linux/restart/thread_state.h"
#include "sampler/linux/restart/vdso_stub.h"

#include <errno.h>

constexpr uint64_t SUPPORT_CHECK_INTERVAL_NS = 100 * NS_PER_MS;

bool stop_read_registers(struct stop *stop, struct target_thread *thread, pid_t tid)
{
    stop->thread = thread;
    stop->tid = tid;
    if (!arch_read_registers(tid, &stop->current))
        return false;
    struct address_space *space = thread->process->address_space;
    if (!space)
        space = address_space_get_current(thread->process, tid);
    stop->outside = stop->current;
    uint64_t stub_addr =
        stub_find_containing(space, tid, arch_get_unwind_registers(&stop->current).pc);
    stop->is_in_stub = stub_addr;
    stop->has_outside =
        !stub_addr || arch_leave_stub(tid, stub_addr, &stop->current, &stop->outside);
    if (!stop->has_outside || !arch_decode_syscall(tid, &stop->current, &stop->call))
        stop->call.name = nullptr;
    return true;
}

static uint64_t install_stub(const struct stop *stop)
{
    return stub_install(address_space_get_current(stop->thread->process, stop->tid), stop->tid,
                        stop->current.cpu);
}

bool stop_start_rerun(const struct stop *stop, const struct rerun *rerun)
{
    uint64_t stub_addr = install_stub(stop);
    return stub_addr &&
           arch_start_rerun(stop->tid, stub_addr, &stop->current, &stop->outside, rerun);
}

static void request_perf_engine(struct target_process *process)
{
    enum fallback_reason expected = FALLBACK_NONE;
    atomic_compare_exchange_strong(&process->fallback_reason, &expected,
                                   FALLBACK_INTERRUPTED_SYSCALL);
}

/* For a stop whose effect the program may see. */
static void handle_restart_failure(const struct stop *stop)
{
    struct register_state registers;
    /* Every request also fails on a thread that has just been killed. */
    if (!arch_read_registers(stop->tid, &registers))
        return;
    backoff_count_failure(stop->thread);
    request_perf_engine(stop->thread->process);
}

/* A process can install signal handlers or a seccomp filter at any time. */
static void check_restart_support(const struct stop *stop)
{
    struct restart_thread_state *state = get_restart_state(stop->thread);
    uint64_t now_ns = get_monotonic_ns();
    if (now_ns < state->next_support_check_ns)
        return;
    state->next_support_check_ns = now_ns + SUPPORT_CHECK_INTERVAL_NS;
    if (!arch_can_restart_syscalls(stop->tid))
        request_perf_engine(stop->thread->process);
}

static bool may_repeat_expired_timeout(const struct stop *stop, uint64_t max_sleep_ns)
{
    if (!stop->call.name ||
        !(syscall_rule_find(stop->call.name)->traits & TRAIT_RESTARTS_AFTER_TIMEOUT))
        return false;
    int timeout_ms = (int)stop->call.arguments[2];
    return timeout_ms >= MIN_NOTICEABLE_TIMEOUT_MS &&
           may_have_timed_out(last_blocked_syscall_bound_sleep_ns(stop->thread, max_sleep_ns),
                              (uint64_t)timeout_ms * NS_PER_MS);
}

/* The kernel resumes a timed sleep through restart_syscall, which keeps its deadline. Only a
 * seccomp filter can observe that call, and it may not allow it, so a sandboxed thread repeats its
 * own call. */
static void avoid_restart_syscall(const struct stop *stop, uint64_t max_sleep_ns)
{
    if (!proc_is_sandboxed(stop->tid))
        return;
    uint64_t stub_addr = arch_restart_needs_stub ? install_stub(stop) : 0;
    if (!arch_discard_restart_block(stop->tid, stub_addr, &stop->current) ||
        may_repeat_expired_timeout(stop, max_sleep_ns))
        handle_restart_failure(stop);
}

static void restart_in_place(const struct stop *stop)
{
    uint64_t stub_addr = stop->current.may_be_after_handler ? install_stub(stop) : 0;
    if (!arch_restart_syscall(stop->tid, stub_addr, &stop->current))
        handle_restart_failure(stop);
}

/* An interruption may undo the call's work, as it does for fallocate on tmpfs, so a call that is
 * stopped at every tick would never finish. The stub shows when it has returned. */
static void rerun_whole_call(const struct stop *stop, const struct syscall_rule *rule)
{
    if (stop->is_in_stub) {
        restart_in_place(stop);
        backoff_extend_rerun_wait(stop->thread);
        return;
    }
    struct rerun rerun = {.continuation = RERUN_WHOLE_CALL};
    memcpy(rerun.arguments, stop->call.arguments, sizeof rerun.arguments);
    if (rule->traits & TRAIT_STARTS_CONNECTION) {
        rerun.second_arguments[0] = (uint64_t)-EALREADY;
        rerun.second_arguments[1] = (uint64_t)-EINPROGRESS;
    }
    if (stop_start_rerun(stop, &rerun)) {
        backoff_wait_for_rerun(stop->thread, arch_get_marker_addr(&stop->current));
    } else {
        restart_in_place(stop);
        handle_restart_failure(stop);
    }
}

static void resume_transfer(const struct stop *stop, const struct syscall_rule *rule,
                            uint64_t max_sleep_ns)
{
    struct interrupted_syscall interrupted = {
        .call = stop->call,
        .traits = rule->traits,
        .pid = stop->thread->process->pid,
        .tid = stop->tid,
        .pointer_size = stop_get_pointer_size(stop),
        .max_sleep_ns = last_blocked_syscall_bound_sleep_ns(stop->thread, max_sleep_ns)};
    if (stop->is_in_stub) {
        bool is_at_end_of_input = !stop->call.result && !(rule->traits & TRAIT_ZERO_MAY_BE_SHORT);
        if (is_at_end_of_input ||
            !arch_decode_syscall(stop->tid, &stop->outside, &interrupted.call))
            return;
        interrupted.call.result += stop->call.result;
        interrupted.stub_call = &stop->call;
    }
    struct rerun rerun = {
        .partial_result = interrupted.call.result,
        .continuation = RERUN_SINGLE_CALL,
        .scratch_addr = arch_get_scratch_addr(&stop->current, &stop->outside, rule->scratch_size),
        .scratch_size = rule->scratch_size};
    memcpy(rerun.arguments, interrupted.call.arguments, sizeof rerun.arguments);
    enum resume_plan plan = rule->plan(&interrupted, &rerun);
    if (plan == RESUME_IMPOSSIBLE || (plan == RESUME_IN_STUB && !stop_start_rerun(stop, &rerun)))
        handle_restart_failure(stop);
}

void stop_restart_syscall(const struct stop *stop, uint64_t max_sleep_ns)
{
    check_restart_support(stop);
    if (arch_has_restart_block(stop->tid, &stop->current, &stop->call)) {
        avoid_restart_syscall(stop, max_sleep_ns);
        return;
    }
    if (!stop->call.name)
        return;
    const struct syscall_rule *rule = syscall_rule_find(stop->call.name);
    int64_t result = stop->call.result;
    if (rule->traits & TRAIT_EXECUTES_PROGRAM && !result)
        restore_exec_privilege(stop);
    bool is_interrupted = result == -EINTR && !(rule->traits & TRAIT_KEEPS_EINTR);
    /* The stub has transferred part of the data, so a handler must end the call even with
     * SA_RESTART. */
    bool is_rest_interrupted = result == RESULT_ERESTARTSYS && stop->is_in_stub && rule->plan;
    bool may_be_short = result >= 0 && rule->plan;
    if (!is_interrupted && !is_rest_interrupted && !may_be_short)
        return;
    struct stop confirmed = *stop;
    if (!arch_confirm_syscall(stop->tid, stop->is_in_stub, &confirmed.current, &confirmed.call))
        return;
    if (may_be_short)
        resume_transfer(&confirmed, rule, max_sleep_ns);
    else if (is_rest_interrupted || rule->traits & TRAIT_RESTARTS_IN_PLACE)
        restart_in_place(&confirmed);
    else
        rerun_whole_call(&confirmed, rule);
}
