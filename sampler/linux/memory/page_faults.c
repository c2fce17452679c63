/* The events have rings and a mapping history of their own, since they cover every process,
 * whichever engine samples its CPU time. */
#include "sampler/linux/memory/page_faults.h"

#include "sampler/linux/memory/fault_totals.h"
#include "sampler/linux/perf/events.h"
#include "sampler/linux/perf/permission.h"
#include "sampler/linux/perf/stack_walk.h"

#include <errno.h>
#include <inttypes.h>

/* The slot of a thread. */
struct fault_thread_state {
    bool has_events;
    uint64_t attached_ns;  /* 0 if the events are inherited */
    uint64_t event_set_id; /* of the events whose samples count */
};

struct page_faults {
    struct observer observer;
    struct target *target;
    struct profile_builder *builder;
    struct perf_events events;
    struct perf_spaces spaces;
    struct perf_walker *walker;
    perf_records records;
    struct fault_totals totals;
    uint64_t sample_count, lost_count;
    bool has_warned, has_loss_note;
};

static void *create_thread_state(struct target_thread *)
{
    return allocate(1, sizeof(struct fault_thread_state));
}

static struct fault_thread_state *get_state(const struct target_thread *thread)
{
    return thread->slots[OWNER_PAGE_FAULTS];
}

bool page_faults_check_permission(const struct options *options, struct error *error)
{
    pid_t pid = (pid_t)options->pid;
    if (pid ? perf_can_open_process(pid) : perf_can_open_thread(0))
        return true;
    struct error cause;
    perf_explain_refusal(pid, errno, &cause);
    return fail(error, "--page-faults needs perf_event, and %s", cause.message);
}

static struct target_thread *intern_thread(struct page_faults *faults,
                                           const struct perf_record *record)
{
    return target_intern_thread(faults->target, record->pid, record->tid, nullptr);
}

static void handle_sample(struct page_faults *faults, const struct perf_record *record)
{
    struct profile_builder *builder = faults->builder;
    struct target_thread *thread = intern_thread(faults, record);
    struct event_set *set = perf_events_find_set(&faults->events, record->event_id);
    if (!thread->is_selected || !event_set_claim_sample(set, &get_state(thread)->event_set_id))
        return;
    const struct perf_space *space = perf_spaces_intern(&faults->spaces, record->pid);
    struct recorded_stack stack = {.truncated = true};
    uint64_t required_bytes = 0;
    if (record->sample.has_registers && record->time_ns >= space->since_ns && !space->in_exec)
        stack = perf_walker_unwind(faults->walker, space, record, &required_bytes);
    event_set_adjust_copy_size(set, required_bytes);
    if (!*thread->recorded.name)
        thread_refresh_name(thread, builder);
    array_push(&builder->events.page_faults,
               (struct page_fault){.time_ns = record->time_ns,
                                   .count = FAULTS_PER_SAMPLE,
                                   .thread = builder_intern_thread(builder, &thread->recorded),
                                   .stack = builder_intern_stack(builder, stack)});
    fault_totals_count_sample(thread->process, FAULTS_PER_SAMPLE);
    faults->sample_count++;
}

static void handle_fork(struct page_faults *faults, const struct perf_record *record)
{
    struct target_thread *parent =
        target_intern_thread(faults->target, record->parent.pid, record->parent.tid, nullptr);
    struct target_thread *thread =
        target_intern_thread(faults->target, record->pid, record->tid, parent->process);
    /* A thread that was created while its parent was being attached may lack some events. */
    if (get_state(parent)->has_events &&
        record->time_ns > get_state(parent)->attached_ns + MAX_FORK_NS)
        get_state(thread)->has_events = true;
    if (!*thread->recorded.name)
        thread_set_name(thread, faults->builder,
                        *parent->recorded.name ? parent->recorded.name : parent->process->name,
                        record->time_ns);
    if (record->pid != record->parent.pid)
        perf_spaces_fork(&faults->spaces, record);
}

static void handle_record(struct page_faults *faults, const struct perf_record *record)
{
    if (record->kind == RECORD_LOST)
        faults->lost_count += record->lost_count;
    if (record->kind == RECORD_GAP)
        perf_spaces_invalidate(&faults->spaces);
    if (record->kind == RECORD_LOST || record->pid <= 0 || record->tid <= 0)
        return;
    if (record->kind == RECORD_SAMPLE)
        handle_sample(faults, record);
    if (record->kind == RECORD_FORK)
        handle_fork(faults, record);
    if (record->kind == RECORD_MAPPING)
        perf_spaces_map(&faults->spaces, intern_thread(faults, record)->process, record);
    if (record->kind == RECORD_NAME || record->kind == RECORD_EXEC)
        thread_set_name(intern_thread(faults, record), faults->builder, record->name,
                        record->time_ns);
    if (record->kind == RECORD_EXEC) {
        struct event_set *set = perf_events_find_set(&faults->events, record->event_id);
        perf_spaces_exec(&faults->spaces, record);
        if (set)
            event_set_widen_copy(set);
    }
}

static void process_records(struct page_faults *faults)
{
    perf_rings_take_records(faults->events.rings, &faults->records);
    array_for_each(record, &faults->records) {
        handle_record(faults, *record);
        free(*record);
    }
    faults->records.count = 0;
    target_merge_pending(faults->target);
}

static void add_warning(struct page_faults *faults, const struct target_process *process,
                        const char *reason)
{
    if (faults->has_warned)
        return;
    faults->has_warned = true;
    AUTO_FREE char *summary = string_format("the page faults of %s (%d) are not sampled in full",
                                            process->name, process->pid);
    builder_add_warning(faults->builder, process->name, summary, reason);
}

static void attach_thread(struct page_faults *faults, struct target_thread *thread)
{
    struct fault_thread_state *state = get_state(thread);
    bool is_attached = perf_events_attach(&faults->events, thread);
    int error_number = errno;
    state->has_events = true;
    state->attached_ns = get_monotonic_ns();
    struct error error;
    if (is_attached)
        perf_spaces_intern(&faults->spaces, thread->process->pid)->since_ns = UNKNOWN_SPACE;
    else if (error_number != ESRCH && process_find_live_tid(thread->process) &&
             !perf_explain_refusal(thread->process->pid, error_number, &error))
        add_warning(faults, thread->process, error.message);
}

/* Attaches the threads that have not inherited events. */
static void attach_threads(struct page_faults *faults)
{
    array_for_each(entry, &faults->target->processes) {
        struct target_process *process = *entry;
        if (process->is_gone)
            continue;
        array_for_each(thread, &process->threads)
            if (!(*thread)->is_gone && !get_state(*thread)->has_events)
                attach_thread(faults, *thread);
        perf_spaces_refresh(&faults->spaces, process);
    }
}

static uint64_t poll_faults(struct observer *observer, uint64_t, bool)
{
    struct page_faults *faults = (struct page_faults *)observer;
    if (faults->events.rings) {
        process_records(faults);
        attach_threads(faults);
    }
    return NEVER;
}

static void flush_faults(struct observer *observer, uint64_t now_ns)
{
    constexpr uint64_t NOTABLE_RATIO = 20;
    struct page_faults *faults = (struct page_faults *)observer;
    if (!faults->events.rings)
        return;
    fault_totals_read(&faults->totals);
    process_records(faults);
    fault_totals_flush(&faults->totals, now_ns);
    perf_spaces_trim(&faults->spaces);
    perf_events_prune(&faults->events);
    if (faults->has_loss_note || faults->lost_count * NOTABLE_RATIO <= faults->sample_count)
        return;
    faults->has_loss_note = true;
    AUTO_FREE char *text = string_format(
        "%" PRIu64 " of %" PRIu64 " page-fault samples were lost to a full ring buffer, so their "
        "faults count as " MARKER_UNSAMPLED,
        faults->lost_count, faults->lost_count + faults->sample_count);
    builder_add_note(faults->builder, text);
}

static void stop_faults(struct observer *observer)
{
    perf_events_stop(&((struct page_faults *)observer)->events);
}

static void destroy_faults(struct observer *observer)
{
    struct page_faults *faults = (struct page_faults *)observer;
    perf_events_deinit(&faults->events);
    perf_spaces_deinit(&faults->spaces);
    perf_walker_destroy(faults->walker);
    array_deinit(&faults->records);
    free(faults);
}

struct observer *page_faults_create(struct target *target, struct profile_builder *builder)
{
    static const struct observer_ops ops = {.poll = poll_faults,
                                            .before_flush = flush_faults,
                                            .stop = stop_faults,
                                            .destroy = destroy_faults};
    struct page_faults *faults = allocate(1, sizeof *faults);
    *faults = (struct page_faults){.observer = {&ops},
                                   .target = target,
                                   .builder = builder,
                                   .spaces.target = target,
                                   .walker = perf_walker_create(target->options->flat)};
    target_register_slot(target, OWNER_PAGE_FAULTS,
                         (struct slot_ops){.create_thread_state = create_thread_state});
    fault_totals_init(&faults->totals, target, builder);
    struct error error;
    if (perf_events_init_faults(&faults->events, target, FAULTS_PER_SAMPLE, &error))
        attach_threads(faults);
    else if (target->processes.count)
        add_warning(faults, target->processes.items[0], error.message);
    return &faults->observer;
}
