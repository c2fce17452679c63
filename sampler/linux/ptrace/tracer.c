#include "sampler/linux/ptrace/tracer.h"

#include "sampler/linux/process/reaper.h"
#include "sampler/linux/ptrace/syscall_bias.h"
#include "sampler/linux/ptrace/thread_state.h"
#include "sampler/linux/restart/blocked_stack.h"
#include "sampler/linux/restart/last_blocked_syscall.h"
#include "sampler/linux/restart/syscall_restart.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <unistd.h>

constexpr int OWN_TRACEES = WEXITED | WSTOPPED | WNOWAIT | __WALL | __WNOTHREAD;
/* A single refusal may only mean that the thread is exiting. */
constexpr unsigned MAX_REFUSALS = 10;
/* A stop that takes longer to arrive was delayed by other threads, not by the tick. */
constexpr uint64_t MAX_STOP_LATENCY_NS = 50 * NS_PER_US;
/* A thread that has run this long since it woke has left the call that it slept in. */
constexpr uint64_t MAX_WAKE_UP_NS = 100 * NS_PER_US;
/* Stops may take one part in this many of a thread's time. */
constexpr uint64_t STOP_COST_RATIO = 5;

void tracer_init(struct tracer *tracer, struct target *target, struct observer *zones)
{
    *tracer = (struct tracer){
        .target = target, .zones = zones, .capture = capture_create(target->options->flat)};
    sample_queue_init(&tracer->queue);
}

void tracer_deinit(struct tracer *tracer)
{
    capture_destroy(tracer->capture);
    sample_queue_deinit(&tracer->queue);
    free(tracer->tracees.items);
}

static void count_refusal(struct target_thread *thread)
{
    struct ptrace_thread_state *state = get_ptrace_state(thread);
    struct task_status status;
    if (++state->refusal_count != MAX_REFUSALS || !proc_read_status(thread->tid, &status))
        return;
    /* An exec may have given this ID to a thread that a ticker has seized under its old one. */
    if (status.tracer && tgkill(getpid(), status.tracer, 0) == 0)
        state->refusal_count = 0;
    else
        thread->process->fallback_reason = status.tracer ? FALLBACK_DEBUGGER : FALLBACK_PERMISSION;
}

static bool seize_thread(struct tracer *tracer, struct target_thread *thread)
{
    tracer->is_seizing = true;
    /* If this ticker is preempted before the interrupt, an exec must not pass unnoticed. */
    bool is_seized = ptrace(PTRACE_SEIZE, thread->tid, nullptr, (long)PTRACE_O_TRACEEXEC) == 0;
    tracer->is_seizing = false;
    if (!is_seized) {
        if (errno != ESRCH)
            count_refusal(thread);
        return false;
    }
    /* In an exec, it may just have taken over the ID of the main thread. */
    if (ptrace(PTRACE_INTERRUPT, thread->tid, nullptr, nullptr) != 0)
        ptrace(PTRACE_INTERRUPT, thread->process->pid, nullptr, nullptr);
    get_ptrace_state(thread)->refusal_count = 0;
    return true;
}

static struct queued_sample begin_sample(const struct tracer *tracer,
                                         const struct sample_request *request)
{
    struct target_thread *thread = request->found.thread;
    struct queued_sample sample = {.thread = thread,
                                   .time_ns = request->tick.due_ns,
                                   .run_ns = request->found.schedstat.run_ns,
                                   .zone_token =
                                       tracer->zones->ops->read_zone_token(tracer->zones, thread)};
    memcpy(sample.name, request->found.stat.name, sizeof sample.name - 1);
    return sample;
}

static bool has_new_timeslice(const struct found_thread *found)
{
    struct schedstat schedstat;
    return !thread_read_schedstat(found->thread, &schedstat) ||
           schedstat.timeslice_count != found->schedstat.timeslice_count;
}

/* The tick came while the thread was in the kernel, on its way into a sleep. */
static void sample_blocked_thread(struct tracer *tracer, const struct sample_request *request)
{
    struct target_thread *thread = request->found.thread;
    struct queued_sample sample = begin_sample(tracer, request);
    struct blocked_stack blocked;

    if (!capture_blocked_stack(tracer->capture, thread, &get_ptrace_state(thread)->pages,
                               &blocked) ||
        has_new_timeslice(&request->found))
        return;
    sample.stack = blocked.stack;
    sample_queue_push(&tracer->queue, sample);
}

/* Thins out the ticks of a thread whose stops are long. */
static bool is_sample_due(struct target_thread *thread, const struct tick *tick)
{
    struct ptrace_thread_state *state = get_ptrace_state(thread);
    uint64_t period_ns = thread->process->target->options->period_ns;
    uint64_t stride = 1 + state->mean_stop_ns * STOP_COST_RATIO / period_ns;
    return tick->index % stride == 0 &&
           atomic_exchange(&state->sampled_due_ns, tick->due_ns) != tick->due_ns;
}

/* Returns an upper bound on the time that the thread has slept since it was last seen to run. */
static uint64_t bound_sleep_ns(const struct sample_request *request)
{
    const struct ptrace_thread_state *state = get_ptrace_state(request->found.thread);
    const struct schedstat *now = &request->found.schedstat;
    uint64_t awake_until_ns =
        state->observed_ns + now->run_ns - state->run_ns + now->queued_ns - state->queued_ns;
    return subtract_saturating(request->tick.woke_ns, awake_until_ns);
}

static bool may_lose_timeout(const struct tracee *tracee)
{
    const struct found_thread *found = &tracee->request.found;
    uint64_t scanned_ns = get_ptrace_state(found->thread)->scanned_run_ns;
    uint64_t run_ns = subtract_saturating(found->schedstat.run_ns, scanned_ns);
    return MAX(found->running_ns, run_ns) < MAX_WAKE_UP_NS &&
           last_blocked_syscall_may_lose_timeout(found->thread, tracee->max_sleep_ns);
}

bool tracer_request_sample(struct tracer *tracer, const struct sample_request *request)
{
    const struct found_thread *found = &request->found;
    struct target_thread *thread = found->thread;
    if (!is_sample_due(thread, &request->tick) || !restart_allows_stop(thread) ||
        (found->stat.may_be_32_bit &&
         address_space_has_unsupported_abi(thread->process, thread->tid)) ||
        atomic_exchange(&thread->is_seized, true))
        return false;
    thread->last_run_ns = request->tick.woke_ns;
    struct tracee tracee = {*request, .max_sleep_ns = bound_sleep_ns(request)};
    tracee.pause_start_ns = found->switch_out_ns ? found->switch_out_ns : get_monotonic_ns();
    if (found->stat.state != 'R') {
        sample_blocked_thread(tracer, request);
    } else if (!may_lose_timeout(&tracee) && seize_thread(tracer, thread)) {
        /* Until then, the ticker that has preempted the thread keeps its CPU. */
        bool is_late = get_monotonic_ns() > request->tick.woke_ns + MAX_SPIN_NS;
        tracee.is_displaced = found->switch_out_ns && is_late && has_new_timeslice(found);
        array_push(&tracer->tracees, tracee);
        return true;
    }
    thread->is_seized = false;
    return false;
}

static void remove_tracee(struct tracer *tracer, struct tracee *tracee)
{
    tracee->request.found.thread->is_seized = false;
    array_remove(&tracer->tracees, tracee - tracer->tracees.items);
}

/* A queued thread stops where it last blocked or was preempted, which is not a sample. It needs a
 * new timeslice to reach its stop, and a running thread does not. A displaced thread's stop is a
 * remote one, which no credit has allowed. */
static bool is_stop_at_tick(const struct tracee *tracee)
{
    const struct found_thread *found = &tracee->request.found;
    return !tracee->is_displaced && !(found->may_be_queued && has_new_timeslice(found));
}

static void count_sample(const struct sample_request *request, bool is_in_syscall, uint64_t stop_ns)
{
    struct target_thread *thread = request->found.thread;
    struct ptrace_thread_state *state = get_ptrace_state(thread);
    /* A slow mean, so that thinning the ticks does not favor the cheaper stacks. */
    state->mean_stop_ns += (int64_t)(MIN(stop_ns, 4 * NS_PER_MS) - state->mean_stop_ns) / 256;
    if (request->credit)
        credit_count_stop(request->credit, !request->found.switch_out_ns, is_in_syscall);
    bool may_be_biased = !request->found.switch_out_ns && !request->credit;
    syscall_bias_count_sample(thread->process->slots[OWNER_PTRACE], may_be_biased, is_in_syscall);
}

/* `signal` is one that the thread was about to take, or 0. */
static void serve_stop(struct tracer *tracer, struct tracee *tracee, pid_t tid, int signal)
{
    const struct sample_request *request = &tracee->request;
    struct target_thread *thread = request->found.thread;
    struct queued_sample sample = begin_sample(tracer, request);
    uint64_t stopped_ns = get_monotonic_ns();
    struct prefetch_pages *pages = &get_ptrace_state(thread)->pages;
    struct unwind_registers registers;
    bool is_sampled = false, is_deferred = false;
    struct stop stop;
    capture_defer_checks(tracer->capture);
    if (stop_read_registers(&stop, thread, tid)) {
        registers = arch_get_unwind_registers(&stop.outside);
        if (tid == thread->tid && stop.has_outside && is_stop_at_tick(tracee)) {
            is_deferred = request->has_own_cpu &&
                          capture_copy_stack(tracer->capture, thread, &registers, pages);
            is_sampled = !is_deferred &&
                         capture_stack(tracer->capture, thread, &registers, pages, &sample.stack);
        }
        stop_restart_syscall(&stop, tracee->max_sleep_ns);
    }
    uint64_t stop_ns = get_monotonic_ns() - stopped_ns;
    bool is_detached = ptrace(PTRACE_DETACH, tid, nullptr, (long)signal) == 0;
    if (is_deferred)
        is_sampled = capture_stack(tracer->capture, thread, &registers, pages, &sample.stack);
    is_sampled &= capture_finish(tracer->capture);
    /* A killed thread cannot be detached: it stays a tracee until it has been reaped. */
    if (!is_detached)
        return;
    store_observation(thread, &request->found.schedstat, stopped_ns + stop_ns);
    if (is_sampled) {
        sample.pause_ns = MIN(stopped_ns - tracee->pause_start_ns, MAX_STOP_LATENCY_NS) + stop_ns;
        count_sample(request, stop.call.name, stop_ns);
        sample_queue_push(&tracer->queue, sample);
    } else if (request->credit && request->found.may_be_queued) {
        /* A thread that left its CPU in a system call is dropped like one that was queued. */
        credit_count_stop(request->credit, true, true);
    }
    remove_tracee(tracer, tracee);
}

static bool is_own_tracee(pid_t tid)
{
    siginfo_t event;
    return waitid(P_PID, (id_t)tid, &event, OWN_TRACEES | WNOHANG) == 0;
}

/* An exec may have given it the main thread's ID. */
static bool is_still_traced(const struct tracee *tracee)
{
    return is_own_tracee(tracee->request.found.thread->tid) ||
           is_own_tracee(tracee->request.found.thread->process->pid);
}

static struct tracee *find_tracee(const struct tracer *tracer, pid_t tid)
{
    array_for_each(tracee, &tracer->tracees)
        if (tracee->request.found.thread->tid == tid)
            return tracee;
    /* An exec has given one of them the main thread's ID. */
    array_for_each(tracee, &tracer->tracees)
        if (tracee->request.found.thread->process->pid == tid)
            return tracee;
    return nullptr;
}

/* The exec stop is inside the call, and has canceled the requested stop. */
static void request_stop_after_exec(pid_t pid)
{
    /* A thread whose ID has changed accepts no request until this stop has been reaped. */
    siginfo_t event;
    waitid(P_PID, (id_t)pid, &event, WSTOPPED | WNOHANG | __WALL | __WNOTHREAD);
    ptrace(PTRACE_INTERRUPT, pid, nullptr, nullptr);
    ptrace(PTRACE_CONT, pid, nullptr, nullptr);
}

bool tracer_serve_event(struct tracer *tracer, bool may_block)
{
    /* WNOWAIT: if this process died after reaping a signal stop, the signal would be lost. */
    siginfo_t event = {};
    if (waitid(P_ALL, 0, &event, OWN_TRACEES | (may_block ? 0 : WNOHANG)) != 0) {
        bool has_tracees = errno != ECHILD;
        if (!has_tracees)
            tracer_clear_tracees(tracer);
        return has_tracees;
    }
    if (!event.si_pid)
        return true;
    struct tracee *tracee = find_tracee(tracer, event.si_pid);
    int signal = event.si_status >> 8 == PTRACE_EVENT_STOP ? 0 : event.si_status;
    if (event.si_code != CLD_TRAPPED && event.si_code != CLD_STOPPED) {
        child_reap(&event);
        for (size_t i = tracer->tracees.count; i-- > 0;)
            if (!is_still_traced(&tracer->tracees.items[i]))
                remove_tracee(tracer, &tracer->tracees.items[i]);
    } else if (event.si_status >> 8 == PTRACE_EVENT_EXEC) {
        request_stop_after_exec(event.si_pid);
    } else if (tracee) {
        reclaim_read_lock(&tracer->target->reclaimer);
        serve_stop(tracer, tracee, event.si_pid, signal);
        reclaim_read_unlock(&tracer->target->reclaimer);
    } else {
        ptrace(PTRACE_DETACH, event.si_pid, nullptr, (long)signal);
    }
    return true;
}

void tracer_handle_signal(struct tracer *tracer)
{
    if (!tracer->is_seizing)
        return;
    array_for_each(tracee, &tracer->tracees) {
        siginfo_t event = {};
        if (waitid(P_PID, (id_t)tracee->request.found.thread->tid, &event, OWN_TRACEES | WNOHANG) ==
                0 &&
            event.si_pid && event.si_code != CLD_TRAPPED && event.si_code != CLD_STOPPED)
            child_reap(&event);
    }
}

bool tracer_expects_stop(const struct tracer *tracer)
{
    struct task_stat stat;
    array_for_each(tracee, &tracer->tracees)
        if (thread_read_stat(tracee->request.found.thread, &stat) && strchr("RSt", stat.state) &&
            is_still_traced(tracee))
            return true;
    return false;
}

void tracer_clear_tracees(struct tracer *tracer)
{
    while (tracer->tracees.count)
        remove_tracee(tracer, tracer->tracees.items);
}
