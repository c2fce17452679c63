#include "sampler/linux/restart/stop_backoff.h"

#include "sampler/linux/restart/syscall_restart.h"
#include "sampler/linux/restart/thread_state.h"

constexpr uint64_t MIN_RERUN_BACKOFF_NS = NS_PER_SECOND;
constexpr uint64_t MIN_FAILURE_BACKOFF_NS = 25 * NS_PER_MS;
constexpr uint64_t MAX_FAILURE_BACKOFF_NS = 400 * NS_PER_MS;

void backoff_wait_for_rerun(struct target_thread *thread, uint64_t marker_addr)
{
    struct restart_thread_state *state = get_restart_state(thread);
    state->rerun_backoff_ns = 0;
    state->marker_addr = marker_addr;
    backoff_extend_rerun_wait(thread);
}

void backoff_extend_rerun_wait(struct target_thread *thread)
{
    struct restart_thread_state *state = get_restart_state(thread);
    state->rerun_backoff_ns = MAX(2 * state->rerun_backoff_ns, MIN_RERUN_BACKOFF_NS);
    state->backoff_end_ns = get_monotonic_ns() + state->rerun_backoff_ns;
}

void backoff_count_failure(struct target_thread *thread)
{
    struct restart_thread_state *state = get_restart_state(thread);
    uint64_t now_ns = get_monotonic_ns(), doubled_ns = 2 * state->failure_backoff_ns;
    bool is_repeated = now_ns - state->last_failure_ns < doubled_ns;
    state->failure_backoff_ns =
        is_repeated ? MIN(doubled_ns, MAX_FAILURE_BACKOFF_NS) : MIN_FAILURE_BACKOFF_NS;
    state->last_failure_ns = now_ns;
    state->marker_addr = 0;
    state->backoff_end_ns = now_ns + state->failure_backoff_ns;
}

static bool has_rerun_returned(pid_t tid, uint64_t marker_addr)
{
    int32_t marker;
    return marker_addr && !(read_target_memory(tid, marker_addr, &marker, sizeof marker) &&
                            marker == RERUN_WHOLE_CALL);
}

bool restart_allows_stop(struct target_thread *thread)
{
    struct restart_thread_state *state = get_restart_state(thread);
    uint64_t end_ns = state->backoff_end_ns;
    if (!end_ns)
        return true;
    if (get_monotonic_ns() < end_ns && !has_rerun_returned(thread->tid, state->marker_addr))
        return false;
    /* Another ticker may have ended this backoff, or started a new one. */
    return atomic_compare_exchange_strong(&state->backoff_end_ns, &end_ns, 0) || !end_ns;
}
