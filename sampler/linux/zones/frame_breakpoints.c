#include "sampler/linux/zones/frame_breakpoints.h"

#include "common/base/search.h"
#include "common/base/text.h"
#include "sampler/linux/zones/cost_limit.h"

#include <errno.h>
#include <sys/ioctl.h>

constexpr uint64_t READ_INTERVAL_NS = 10 * NS_PER_MS;
/* Unless the function is in its program, a process has its mappings read at intervals that grow
 * with its age. */
constexpr uint64_t MIN_CHECK_INTERVAL_NS = NS_PER_MS / 2;
constexpr uint64_t MAX_CHECK_INTERVAL_NS = 250 * NS_PER_MS;
constexpr uint64_t CHECK_AGE_DIVISOR = 8;
/* By then a program has usually loaded the libraries that it is linked to. */
constexpr uint64_t NOT_FOUND_NOTICE_NS = 300 * NS_PER_MS;
/* A burst may cost a thread this much beyond MAX_COST_PERCENT: of calls, and of samples in the
 * breakpoint's line. */
constexpr uint64_t MAX_EXCESS_COST_NS = 20 * NS_PER_MS;
constexpr uint64_t MAX_EXCESS_SAMPLES = 20;
constexpr unsigned MAX_ATTACH_PASSES = 4;

/* Identifies where the breakpoints of a process are. It has no padding. */
struct breakpoint_site {
    uint8_t exec_fingerprint[EXEC_FINGERPRINT_BYTES];
    uint64_t runtime_addrs[MAX_FUNCTION_ENTRIES]; /* ends at 0 */
};

struct process_breakpoints {
    struct breakpoint_site site;
    const struct recorded_module *module; /* of `site`; it is only compared */
    bool is_in_program;
    struct function_entries entries;
    id_array fds;
    /* The first event ID of each attached thread, ascending. Its later threads inherit its set. */
    ARRAY(uint64_t) set_ids;
    uint64_t first_check_ns, next_check_ns;
    uint64_t checked_clock_ns; /* its CPU time when its mappings were last read */
};

struct thread_frames {
    uint64_t set_id; /* a thread that was created during the attach may have two sets */
    uint64_t start_ns;
    uint64_t sampled_ns;
    struct cost_bucket hit_cost, line_cost;
};

struct frame_breakpoints {
    struct observer observer;
    struct target *target;
    struct profile_builder *builder;
    struct frame_function *function;
    struct perf_rings *rings; /* nullptr until the function is found */
    perf_records records;
    uint64_t read_ns, notice_ns;
    uint64_t gap_ns; /* hits before this time may have been lost */
    uint32_t note_epoch;
    bool is_line_hot; /* a thread spends too much time in the line of a breakpoint */
    bool is_stopped;
};

static struct process_breakpoints *get_process_state(const struct target_process *process)
{
    return process->slots[OWNER_BREAKPOINTS];
}

static void *create_process_state(struct target_process *)
{
    return allocate(1, sizeof(struct process_breakpoints));
}

static void *create_thread_state(struct target_thread *)
{
    return allocate(1, sizeof(struct thread_frames));
}

static void destroy_process_state(struct target_process *process)
{
    perf_close_events(process->target, &get_process_state(process)->fds);
    free(get_process_state(process)->set_ids.items);
    free(get_process_state(process));
}

static void remove_all_breakpoints(struct frame_breakpoints *breakpoints)
{
    array_for_each(process, &breakpoints->target->processes)
        perf_close_events(breakpoints->target, &get_process_state(*process)->fds);
}

static void abandon_function(struct frame_breakpoints *breakpoints, const char *reason)
{
    breakpoints->function->abandon_reason = string_copy(reason);
    remove_all_breakpoints(breakpoints);
    log_message("--frames-at %.200s: %s", breakpoints->function->lookup.name, reason);
}

static void account_hit(struct frame_breakpoints *breakpoints, struct thread_frames *frames,
                        uint64_t time_ns)
{
    uint64_t cost_ns = breakpoints->function->cost.hit_ns;
    if (cost_bucket_add(&frames->hit_cost, time_ns, cost_ns) <= MAX_EXCESS_COST_NS)
        return;
    double rate_hz = cost_bucket_get_rate_hz(&frames->hit_cost);
    AUTO_FREE char *reason = string_format(
        "it is too hot to watch: %.0f calls per second at %.1f us each cost over %u%% of a "
        "thread's time, so no more frames are recorded; choose a function that runs once per frame",
        rate_hz, (double)cost_ns / 1e3, MAX_COST_PERCENT);
    abandon_function(breakpoints, reason);
}

/* Returns true if `frame` is in the line of a breakpoint. The time at the entry itself is the cost
 * of the hits. */
static bool is_in_breakpoint_line(const struct process_breakpoints *state,
                                  struct recorded_frame frame)
{
    for (size_t i = 0;
         state->fds.count && frame.module == state->module && i < state->entries.count; i++) {
        uint64_t differing_bits = frame.address ^ state->entries.elf_vaddrs[i];
        if (differing_bits && differing_bits < BREAKPOINT_LINE_BYTES)
            return true;
    }
    return false;
}

/* Such code is slowed up to 12 times, so all of its time counts as cost. The bucket's clock is the
 * thread's sampled time, which lost ticks do not distort. */
static void account_sample(void *context, const struct recorded_thread *recorded,
                           struct recorded_frame innermost)
{
    struct frame_breakpoints *breakpoints = context;
    struct target_thread *thread = target_find_thread(breakpoints->target, (pid_t)recorded->tid);
    if (!thread)
        return;
    struct thread_frames *frames = thread->slots[OWNER_BREAKPOINTS];
    uint64_t period_ns = breakpoints->builder->period_ns;
    frames->sampled_ns += period_ns;
    if (is_in_breakpoint_line(get_process_state(thread->process), innermost))
        breakpoints->is_line_hot |=
            cost_bucket_add(&frames->line_cost, frames->sampled_ns, period_ns) >
            MAX(MAX_EXCESS_COST_NS, MAX_EXCESS_SAMPLES * period_ns);
}

static void abandon_hot_line(struct frame_breakpoints *breakpoints)
{
    AUTO_FREE char *reason = string_format(
        "its breakpoint slows the target: this CPU runs the code in the same %u bytes several "
        "times "
        "slower, and a thread spent over %u%% of its CPU time there, so no more frames are "
        "recorded; "
        "choose another function that runs once per frame, such as its caller",
        (unsigned)BREAKPOINT_LINE_BYTES, MAX_COST_PERCENT);
    abandon_function(breakpoints, reason);
}

static void handle_hit(struct frame_breakpoints *breakpoints, const struct perf_record *record)
{
    struct target_thread *thread =
        target_intern_thread(breakpoints->target, record->pid, record->tid, nullptr);
    const struct process_breakpoints *state = get_process_state(thread->process);
    struct thread_frames *frames = thread->slots[OWNER_BREAKPOINTS];
    const uint64_t *set_ids = state->set_ids.items;
    size_t set_count =
        find_partition_point(i, state->set_ids.count, set_ids[i] <= record->event_id);
    if (!set_count)
        return;
    if (frames->set_id < set_ids[0]) {
        frames->set_id = set_ids[set_count - 1];
        frames->start_ns = 0;
    }
    if (frames->set_id != set_ids[set_count - 1] || record->time_ns < frames->start_ns)
        return;
    /* A frame whose start is unknown is stored with no duration. */
    uint64_t start_ns = frames->start_ns > breakpoints->gap_ns ? frames->start_ns : record->time_ns;
    account_hit(breakpoints, frames, record->time_ns);
    frames->start_ns = record->time_ns;
    if (!thread->is_selected)
        return;
    thread->records_waits = breakpoints->function->was_entered = true;
    struct profile_builder *builder = breakpoints->builder;
    array_push(&builder->events.frames,
               (struct frame){.time_ns = start_ns,
                              .duration_ns = record->time_ns - start_ns,
                              .thread = builder_intern_thread(builder, &thread->recorded)});
}

static void read_hits(struct frame_breakpoints *breakpoints, uint64_t now_ns)
{
    breakpoints->read_ns = now_ns;
    if (!breakpoints->rings)
        return;
    perf_rings_take_records(breakpoints->rings, &breakpoints->records);
    array_for_each(entry, &breakpoints->records) {
        const struct perf_record *record = *entry;
        if (record->kind == RECORD_GAP)
            breakpoints->gap_ns = record->time_ns;
        else if (record->kind == RECORD_SAMPLE && record->pid > 0 && record->tid > 0 &&
                 !breakpoints->function->abandon_reason)
            handle_hit(breakpoints, record);
        free(*entry);
    }
    breakpoints->records.count = 0;
    target_merge_pending(breakpoints->target);
}

/* Sets errno if it returns false. */
static bool attach_thread(struct frame_breakpoints *breakpoints, struct process_breakpoints *state,
                          pid_t tid)
{
    struct target *target = breakpoints->target;
    AUTO_FREE int *ring_fds = allocate(target->cpu_count, sizeof *ring_fds);
    for (int cpu = 0; cpu < target->cpu_count; cpu++)
        ring_fds[cpu] = perf_rings_get_fd(breakpoints->rings, cpu);
    for (size_t i = 0; i < MAX_FUNCTION_ENTRIES && state->site.runtime_addrs[i]; i++) {
        struct perf_event_attr attributes =
            breakpoint_make_attributes(state->site.runtime_addrs[i]);
        AUTO_ARRAY id_array fds = {};
        uint64_t event_id;
        if (!perf_open_events(target, &attributes, tid, ring_fds, &fds))
            return false;
        array_append(&state->fds, fds.items, fds.count);
        if (!i && ioctl((int)fds.items[0], PERF_EVENT_IOC_ID, &event_id) == 0)
            array_push(&state->set_ids, event_id);
    }
    return true;
}

/* A thread that starts before its parent is attached inherits nothing, so this lists the threads
 * until there is no new one. */
static bool attach_process(struct frame_breakpoints *breakpoints, struct target_process *process,
                           struct error *error)
{
    if (!breakpoints->rings && !(breakpoints->rings = perf_rings_create(NS_PER_SECOND, error)))
        return false;
    TABLE(uint32_t, sizeof(uint32_t)) attached = {};
    bool succeeded = true, has_new_threads = true;
    for (unsigned pass = 0; succeeded && has_new_threads && pass < MAX_ATTACH_PASSES; pass++) {
        AUTO_ARRAY id_array tids = {};
        size_t known_count = attached.count;
        proc_list_threads(process->pid, &tids);
        for (size_t i = 0; succeeded && i < tids.count; i++) {
            if (table_find(&attached, &tids.items[i]) != NOT_FOUND)
                continue;
            table_intern(&attached, &tids.items[i]);
            /* A later pass may meet inherited events, which can occupy every register. */
            succeeded =
                attach_thread(breakpoints, get_process_state(process), (pid_t)tids.items[i]) ||
                errno == ESRCH || (pass && errno == ENOSPC) ||
                breakpoint_explain_refusal(process->pid, errno, error);
        }
        has_new_threads = attached.count > known_count;
    }
    table_deinit(&attached);
    return succeeded;
}

/* Sets the module and entries of `state`. Leaves site->runtime_addrs zeroed if `space` lacks the
 * function. */
static bool find_site(struct frame_function *function, const struct address_space *space,
                      struct process_breakpoints *state, struct breakpoint_site *site,
                      struct error *error)
{
    AUTO_ARRAY lookup_module_array modules = {};
    AUTO_ARRAY ARRAY(const struct region *) regions = {};
    array_for_each(region, &space->regions) {
        const struct binary *binary = region->binary;
        if (!binary || !binary->elf.elf || !binary->inode ||
            (modules.count && array_get_last(&modules).elf == &binary->elf))
            continue;
        array_push(&modules, (struct lookup_module){&binary->elf, binary->recorded.path,
                                                    binary->recorded.is_program});
        array_push(&regions, region);
    }
    size_t module_index;
    struct function_entries entries;
    if (!modules.count)
        return true;
    if (!function_lookup_search(&function->lookup, &modules, &module_index, &entries, error))
        return false;
    memcpy(site->exec_fingerprint, space->fingerprint, sizeof site->exec_fingerprint);
    state->entries = entries;
    if (!entries.count)
        return true;
    const struct region *region = regions.items[module_index];
    for (size_t i = 0; i < entries.count; i++)
        site->runtime_addrs[i] = entries.elf_vaddrs[i] + region->code.bias;
    state->module = &region->binary->recorded;
    state->is_in_program = state->module->is_program;
    if (function->was_reported_missing && !function->was_found)
        log_message("--frames-at %.200s: found in %.200s", function->lookup.name,
                    path_get_basename(state->module->path));
    function->was_found = true;
    return true;
}

/* Moves the breakpoints of `process` to where the function is after an exec or a dlopen. */
static bool update_process(struct frame_breakpoints *breakpoints, struct target_process *process,
                           struct error *error)
{
    struct process_breakpoints *state = get_process_state(process);
    pid_t tid = process_find_live_tid(process);
    struct address_space *space = tid ? address_space_get_current(process, tid) : nullptr;
    /* A library can be unloaded, and then loaded at another address. */
    if (space && !(state->fds.count && state->is_in_program) &&
        get_monotonic_ns() >= space->refresh_due_ns) {
        state->checked_clock_ns = accounting_get_clock_ns(process);
        space = address_space_refresh(process, tid, space, nullptr);
    }
    if (!space)
        return true;
    address_space_open_binaries(space, tid);
    struct breakpoint_site site = {};
    if (!find_site(breakpoints->function, space, state, &site, error))
        return false;
    if (memcmp(&site, &state->site, sizeof site) == 0)
        return true;
    perf_close_events(breakpoints->target, &state->fds);
    read_hits(breakpoints, get_monotonic_ns());
    state->site = site;
    state->set_ids.count = 0;
    return !site.runtime_addrs[0] || breakpoints->function->abandon_reason ||
           attach_process(breakpoints, process, error);
}

static uint64_t update_processes(struct frame_breakpoints *breakpoints, uint64_t now_ns)
{
    uint64_t due_ns = NEVER;
    struct frame_function *function = breakpoints->function;
    for (size_t i = 0; i < breakpoints->target->processes.count && !function->abandon_reason; i++) {
        struct target_process *process = breakpoints->target->processes.items[i];
        struct process_breakpoints *state = get_process_state(process);
        struct error error;
        if (process->is_gone)
            continue;
        state->first_check_ns = state->first_check_ns ? state->first_check_ns : now_ns;
        uint64_t interval_ns = (now_ns - state->first_check_ns) / CHECK_AGE_DIVISOR;
        bool is_idle = interval_ns > MAX_CHECK_INTERVAL_NS &&
                       state->checked_clock_ns == accounting_get_clock_ns(process);
        if (now_ns >= state->next_check_ns) {
            if (!is_idle && !update_process(breakpoints, process, &error)) {
                function->has_failed = true;
                abandon_function(breakpoints, error.message);
            }
            state->next_check_ns =
                now_ns + MAX(MIN_CHECK_INTERVAL_NS, MIN(interval_ns, MAX_CHECK_INTERVAL_NS));
        }
        due_ns = MIN(due_ns, state->next_check_ns);
    }
    return due_ns;
}

static uint64_t poll_breakpoints(struct observer *observer, uint64_t now_ns, bool)
{
    struct frame_breakpoints *breakpoints = (struct frame_breakpoints *)observer;
    struct frame_function *function = breakpoints->function;
    if (breakpoints->is_line_hot && !function->abandon_reason)
        abandon_hot_line(breakpoints);
    if (function->abandon_reason || breakpoints->is_stopped)
        return NEVER;
    /* The slack lets this share the wake-ups of the process scan. */
    if (now_ns >= breakpoints->read_ns + READ_INTERVAL_NS / 2)
        read_hits(breakpoints, now_ns);
    uint64_t due_ns = update_processes(breakpoints, now_ns);
    if (now_ns >= breakpoints->notice_ns && !function->was_found &&
        !function->was_reported_missing && !function->abandon_reason) {
        log_message("--frames-at %.200s: no function has this name so far; libraries and "
                    "processes that start later are still searched",
                    function->lookup.name);
        function->was_reported_missing = true;
    }
    return due_ns;
}

static void handle_process_changed(struct observer *, struct target_process *process)
{
    get_process_state(process)->next_check_ns = get_process_state(process)->checked_clock_ns = 0;
}

static void flush_breakpoints(struct observer *observer, uint64_t now_ns)
{
    struct frame_breakpoints *breakpoints = (struct frame_breakpoints *)observer;
    const struct frame_function *function = breakpoints->function;
    read_hits(breakpoints, now_ns);
    /* A daemon cannot log, and rotation or --keep-last may retain any one epoch. */
    const char *problem = frame_function_get_problem(function);
    if (!problem || !(function->abandon_reason || breakpoints->is_stopped) ||
        breakpoints->note_epoch == breakpoints->builder->epoch)
        return;
    AUTO_FREE char *text = string_format("--frames-at %.200s: %s", function->lookup.name, problem);
    builder_add_note(breakpoints->builder, text);
    breakpoints->note_epoch = breakpoints->builder->epoch;
}

static void stop_breakpoints(struct observer *observer)
{
    struct frame_breakpoints *breakpoints = (struct frame_breakpoints *)observer;
    breakpoints->is_stopped = true;
    remove_all_breakpoints(breakpoints);
}

static void destroy_breakpoints(struct observer *observer)
{
    struct frame_breakpoints *breakpoints = (struct frame_breakpoints *)observer;
    breakpoints->builder->sample_listener = (struct sample_listener){};
    if (breakpoints->rings)
        perf_rings_destroy(breakpoints->rings);
    free(breakpoints->records.items);
    free(breakpoints);
}

struct observer *frame_breakpoints_create(struct target *target, struct profile_builder *builder,
                                          struct frame_function *function)
{
    static const struct observer_ops ops = {.process_changed = handle_process_changed,
                                            .poll = poll_breakpoints,
                                            .before_flush = flush_breakpoints,
                                            .stop = stop_breakpoints,
                                            .destroy = destroy_breakpoints};
    struct frame_breakpoints *breakpoints = allocate(1, sizeof *breakpoints);
    *breakpoints =
        (struct frame_breakpoints){.observer = {&ops},
                                   .target = target,
                                   .builder = builder,
                                   .function = function,
                                   .notice_ns = get_monotonic_ns() + NOT_FOUND_NOTICE_NS};
    target_register_slot(target, OWNER_BREAKPOINTS,
                         (struct slot_ops){.create_thread_state = create_thread_state,
                                           .create_process_state = create_process_state,
                                           .destroy_process_state = destroy_process_state});
    if (function->cost.slows_line)
        builder->sample_listener = (struct sample_listener){account_sample, breakpoints};
    function->was_searched = true;
    update_processes(breakpoints, get_monotonic_ns());
    return &breakpoints->observer;
}
