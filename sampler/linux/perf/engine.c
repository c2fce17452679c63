#include "sampler/linux/perf/engine.h"

#include "common/os/os.h"
#include "sampler/linux/perf/cpu_time.h"
#include "sampler/linux/perf/permission.h"
#include "sampler/linux/perf/stack_walk.h"
#include "sampler/linux/perf/thread_state.h"

#include <errno.h>
#include <unistd.h>

constexpr uint64_t READ_INTERVAL_NS = 10 * NS_PER_MS;
constexpr uint64_t RETRY_INTERVAL_NS = NS_PER_SECOND;
/* Missed time gets a note from one part in NOTABLE_RATIO, given enough samples. */
constexpr uint64_t NOTABLE_RATIO = 10;
constexpr uint64_t NOTABLE_SAMPLES = 200;

struct perf_engine {
    struct observer observer;
    struct target *target;
    struct profile_builder *builder;
    struct observer *zones;
    struct perf_events events; /* without rings until a process needs them */
    struct perf_spaces spaces;
    struct perf_walker *walker;
    perf_records records;
    uint64_t due_ns, lost_ns;
    uint64_t short_thread_count; /* threads that exited before their first sample */
    bool is_stopped, has_warned, has_short_thread_note;
};

static void *create_thread_state(struct target_thread *thread)
{
    accounting_set_unsampled(thread, thread->process->engine == ENGINE_PERF);
    return allocate(1, sizeof(struct perf_thread_state));
}

static void destroy_thread_state(struct target_thread *thread)
{
    struct perf_thread_state *state = get_perf_state(thread);
    if (state->private_event_fd > 0) {
        close(state->private_event_fd);
        thread->process->target->spare_fds++;
    }
    free(state);
}

static void set_attachment(struct target_thread *thread, enum perf_attachment attachment)
{
    get_perf_state(thread)->attachment = attachment;
    accounting_set_unsampled(thread, attachment != PERF_ATTACHED);
}

static void select_engine(struct target_process *process)
{
    if (process->engine == ENGINE_PERF)
        return;
    process->engine = ENGINE_PERF;
    accounting_set_policy(process, (struct accounting_policy){.ticks_on_wall_clock = false});
    array_for_each(thread, &process->threads)
        set_attachment(*thread, get_perf_state(*thread)->attachment);
}

/* The thread's past CPU time is not for this engine to explain. */
static void reset_thread_state(struct target_thread *thread)
{
    struct perf_thread_state *state = get_perf_state(thread);
    struct schedstat schedstat;
    uint64_t run_ns = thread_read_schedstat(thread, &schedstat) ? schedstat.run_ns : 0;
    *state = (struct perf_thread_state){.private_event_fd = state->private_event_fd,
                                        .explained_ns = run_ns};
    set_attachment(thread, PERF_ATTACHED);
}

/* Returns the record's thread. It has events, so its process belongs to this engine. */
static struct target_thread *intern_record_thread(struct perf_engine *engine,
                                                  const struct perf_record *record,
                                                  const struct target_process *parent)
{
    struct target_thread *thread =
        target_intern_thread(engine->target, record->pid, record->tid, parent);
    select_engine(thread->process);
    if (get_perf_state(thread)->attachment == PERF_DETACHED)
        set_attachment(thread, PERF_ATTACHED);
    return thread;
}

static void handle_sample(struct perf_engine *engine, const struct perf_record *record)
{
    struct target_thread *thread = intern_record_thread(engine, record, nullptr);
    struct event_set *set = perf_events_find_set(&engine->events, record->event_id);
    const struct perf_space *space = perf_spaces_intern(&engine->spaces, record->pid);
    if (!thread->is_selected || !event_set_claim_sample(set, &get_perf_state(thread)->event_set_id))
        return;
    get_perf_state(thread)->explained_ns += engine->events.period_ns;
    get_perf_state(thread)->cpu_mask |= UINT64_C(1) << record->cpu % 64;
    if (record->time_ns < space->since_ns)
        return;
    bool has_stack = record->sample.stack.size || engine->target->options->flat;
    if (record->sample.in_kernel && (!has_stack || space->in_exec)) {
        accounting_add_kernel_time(thread, engine->events.period_ns);
        return;
    }
    struct recorded_stack stack = {.truncated = true};
    uint64_t required_bytes = 0;
    if (record->sample.has_registers) {
        stack = perf_walker_unwind(engine->walker, space, record, &required_bytes);
        perf_walker_mark_interpreters(engine->walker);
    }
    event_set_adjust_copy_size(set, required_bytes);
    zone_id zone = engine->zones->ops->find_zone_at(engine->zones, thread, record->time_ns);
    builder_add_sample(engine->builder, &thread->recorded, record->time_ns, stack, zone);
}

/* A thread's events are opened one at a time, and any of them makes it write records. */
static bool may_have_partial_events(const struct target_thread *parent, uint64_t fork_ns)
{
    const struct perf_thread_state *state = get_perf_state(parent);
    return state->attachment == PERF_PARTIAL || fork_ns < state->attached_ns + MAX_FORK_NS;
}

static void handle_fork(struct perf_engine *engine, const struct perf_record *record)
{
    struct target *target = engine->target;
    struct target_thread *parent =
        target_intern_thread(target, record->parent.pid, record->parent.tid, nullptr);
    struct target_thread *thread = intern_record_thread(engine, record, parent->process);
    if (get_perf_state(thread)->has_exited) {
        target_release_id(thread);
        thread = intern_record_thread(engine, record, parent->process);
    }
    if (may_have_partial_events(parent, record->time_ns) && !get_perf_state(thread)->attached_ns)
        set_attachment(thread, PERF_PARTIAL);
    perf_events_add_private_event(&engine->events, parent);
    thread_set_name(thread, engine->builder,
                    *parent->recorded.name ? parent->recorded.name : parent->process->name,
                    record->time_ns);
    if (record->pid != record->parent.pid)
        perf_spaces_fork(&engine->spaces, record);
}

static void handle_exec(struct perf_engine *engine, const struct perf_record *record)
{
    struct target_thread *thread = intern_record_thread(engine, record, nullptr);
    struct event_set *set = perf_events_find_set(&engine->events, record->event_id);
    /* An exec from a secondary thread gives the ID to that thread, with its own CPU time. */
    if (get_perf_state(thread)->has_exited || get_perf_state(thread)->attachment == PERF_REFUSED)
        reset_thread_state(thread);
    thread_set_name(thread, engine->builder, record->name, record->time_ns);
    perf_spaces_exec(&engine->spaces, record);
    if (set)
        event_set_widen_copy(set);
}

static void handle_exit(struct perf_engine *engine, const struct perf_record *record)
{
    struct target_thread *thread = intern_record_thread(engine, record, nullptr);
    engine->short_thread_count += thread->is_selected && !get_perf_state(thread)->cpu_mask;
    get_perf_state(thread)->has_exited = true;
}

static void handle_record(struct perf_engine *engine, const struct perf_record *record)
{
    /* A thread can be reaped before its exit completes; its records then have no ID. */
    if (record->kind != RECORD_LOST && record->kind != RECORD_GAP &&
        (record->pid <= 0 || record->tid <= 0))
        return;
    switch (record->kind) {
    case RECORD_SAMPLE:
        handle_sample(engine, record);
        break;
    case RECORD_MAPPING:
        perf_spaces_map(&engine->spaces, intern_record_thread(engine, record, nullptr)->process,
                        record);
        break;
    case RECORD_NAME:
        thread_set_name(intern_record_thread(engine, record, nullptr), engine->builder,
                        record->name, record->time_ns);
        break;
    case RECORD_EXEC:
        handle_exec(engine, record);
        break;
    case RECORD_FORK:
        handle_fork(engine, record);
        break;
    case RECORD_EXIT:
        handle_exit(engine, record);
        break;
    case RECORD_LOST:
        /* builder_flush counts the loss from the CPU time, possibly before this record arrives. */
        break;
    case RECORD_GAP:
        perf_spaces_invalidate(&engine->spaces);
        break;
    }
}

static void process_records(struct perf_engine *engine)
{
    if (!engine->events.rings)
        return;
    engine->lost_ns += perf_rings_take_records(engine->events.rings, &engine->records);
    array_for_each(record, &engine->records) {
        handle_record(engine, *record);
        free(*record);
    }
    engine->records.count = 0;
    target_merge_pending(engine->target);
}

static bool lacks_events(const struct perf_thread_state *state)
{
    return state->attachment == PERF_DETACHED || state->attachment == PERF_PARTIAL;
}

static bool needs_events(const struct target_thread *thread)
{
    const struct perf_thread_state *state = get_perf_state(thread);
    const struct target *target = thread->process->target;
    bool is_active = thread_is_active(thread, get_monotonic_ns());
    /* When descriptors are scarce, an inactive thread is attached only once it runs. */
    if (thread->is_gone || (target->spare_fds <= 0 && !is_active))
        return false;
    /* The kernel also removes the events at a set-ID exec, and reports that as an exit. */
    return lacks_events(state) || (state->has_exited && !state->was_retried);
}

static bool is_alive(struct target_thread *thread)
{
    struct task_stat stat;
    return thread_read_stat(thread, &stat) && stat.state != 'Z' && stat.state != 'X';
}

/* Returns false if a live thread remains without events. */
static bool attach_thread(struct perf_engine *engine, struct target_thread *thread,
                          struct error *error)
{
    get_perf_state(thread)->was_retried = get_perf_state(thread)->has_exited;
    if (!is_alive(thread) || !perf_events_attach(&engine->events, thread)) {
        int reason = errno;
        bool is_refused = reason != ESRCH && is_alive(thread);
        if (is_refused || lacks_events(get_perf_state(thread)))
            set_attachment(thread, PERF_REFUSED);
        return !is_refused || perf_explain_refusal(thread->process->pid, reason, error);
    }
    reset_thread_state(thread);
    get_perf_state(thread)->attached_ns = get_monotonic_ns();
    /* No record reports its present name. */
    thread_refresh_name(thread, engine->builder);
    /* It may have mapped code while it had no events. */
    perf_spaces_intern(&engine->spaces, thread->process->pid)->since_ns = UNKNOWN_SPACE;
    engine->builder->used_perf_event = true;
    return true;
}

static bool attach_process(struct perf_engine *engine, struct target_process *process,
                           struct error *error)
{
    bool is_complete = true;
    if (!engine->events.rings && !perf_events_init(&engine->events, engine->target, error)) {
        engine->due_ns = get_monotonic_ns() + RETRY_INTERVAL_NS;
        return false;
    }
    array_for_each(thread, &process->threads)
        if (needs_events(*thread))
            is_complete &= attach_thread(engine, *thread, error);
    perf_spaces_refresh(&engine->spaces, process);
    return is_complete;
}

static void attach_all_processes(struct perf_engine *engine)
{
    struct error error;
    array_for_each(each, &engine->target->processes) {
        struct target_process *process = *each;
        if (process->engine != ENGINE_PERF || process->is_gone ||
            attach_process(engine, process, &error) || engine->has_warned)
            continue;
        engine->has_warned = true;
        AUTO_FREE char *summary =
            string_format("%s (%d) is not sampled in full", process->name, process->pid);
        builder_add_warning(engine->builder, process->name, summary, error.message);
    }
}

bool perf_adopt_process(struct observer *perf, struct target_process *process, struct error *error)
{
    struct perf_engine *engine = (struct perf_engine *)perf;
    if (engine->is_stopped)
        return fail(error, "the recording has ended");
    if (!perf_can_open_process(process->pid))
        return perf_explain_refusal(process->pid, errno, error);
    /* The pending records may show that it has inherited events. */
    process_records(engine);
    if (!attach_process(engine, process, error) && !engine->events.rings)
        return false;
    select_engine(process);
    return true;
}

static uint64_t poll_engine(struct observer *observer, uint64_t now_ns, bool)
{
    struct perf_engine *engine = (struct perf_engine *)observer;
    /* The slack lets this share the wake-ups of the process scan. */
    if (now_ns + READ_INTERVAL_NS / 2 >= engine->due_ns) {
        engine->due_ns = now_ns + READ_INTERVAL_NS;
        process_records(engine);
        attach_all_processes(engine);
    }
    return engine->events.rings ? engine->due_ns + READ_INTERVAL_NS / 2 : NEVER;
}

static void add_short_thread_note(struct perf_engine *engine)
{
    uint64_t sampled = engine->builder->total.samples + engine->builder->span.samples;
    uint64_t missed = engine->short_thread_count / 2; /* half a period each, on average */
    if (engine->has_short_thread_note || missed * NOTABLE_RATIO < sampled + NOTABLE_SAMPLES)
        return;
    engine->has_short_thread_note = true;
    builder_add_note(engine->builder,
                     "perf_event takes no sample of a thread that runs for less than "
                     "one period, so its time is " MARKER_UNSAMPLED "; raise -F");
}

static void flush_engine(struct observer *observer, uint64_t)
{
    struct perf_engine *engine = (struct perf_engine *)observer;

    if (!engine->events.rings)
        return;
    process_records(engine);
    perf_account_cpu_time(&engine->events, engine->lost_ns);
    engine->lost_ns = 0;
    add_short_thread_note(engine);
    perf_spaces_trim(&engine->spaces);
    perf_events_prune(&engine->events);
}

static void stop_engine(struct observer *observer)
{
    struct perf_engine *engine = (struct perf_engine *)observer;
    engine->is_stopped = true;
    perf_events_stop(&engine->events);
}

static void destroy_engine(struct observer *observer)
{
    struct perf_engine *engine = (struct perf_engine *)observer;
    perf_events_deinit(&engine->events);
    perf_spaces_deinit(&engine->spaces);
    perf_walker_destroy(engine->walker);
    free(engine->records.items);
    free(engine);
}

struct observer *perf_create(struct target *target, struct profile_builder *builder,
                             struct observer *zones)
{
    static const struct observer_ops ops = {.poll = poll_engine,
                                            .before_flush = flush_engine,
                                            .stop = stop_engine,
                                            .destroy = destroy_engine};
    struct perf_engine *engine = allocate(1, sizeof *engine);
    *engine = (struct perf_engine){.observer = {&ops},
                                   .target = target,
                                   .builder = builder,
                                   .zones = zones,
                                   .spaces.target = target,
                                   .walker = perf_walker_create(target->options->flat)};
    target_register_slot(target, OWNER_PERF,
                         (struct slot_ops){.create_thread_state = create_thread_state,
                                           .destroy_thread_state = destroy_thread_state});
    attach_all_processes(engine);
    return &engine->observer;
}
