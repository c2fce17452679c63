#include "sampler/linux/recording/backend.h"

#include "common/elf/image.h"
#include "sampler/linux/memory/heap_observer.h"
#include "sampler/linux/memory/page_faults.h"
#include "sampler/linux/offcpu/long_waits.h"
#include "sampler/linux/offcpu/waits.h"
#include "sampler/linux/perf/engine.h"
#include "sampler/linux/process/generated_code.h"
#include "sampler/linux/procfs/resource_limits.h"
#include "sampler/linux/ptrace/engine.h"
#include "sampler/linux/recording/interpreter_notes.h"
#include "sampler/linux/recording/preflight.h"
#include "sampler/linux/recording/stop_signal.h"
#include "sampler/linux/zones/frame_breakpoints.h"
#include "sampler/linux/zones/frame_usage.h"

#include <errno.h>

static const char *describe_fallback_reason(enum fallback_reason reason)
{
    switch (reason) {
    case FALLBACK_DEBUGGER:
        return "a debugger or another tool is tracing it";
    case FALLBACK_LEAK_CHECKER:
        return "it uses LeakSanitizer, which has to trace it";
    case FALLBACK_SYSCALL_BIAS:
        return "it has to be ticked from another CPU, which overstates its system calls";
    case FALLBACK_INTERRUPTED_SYSCALL:
        return "it makes system calls that cannot be resumed after a ptrace stop";
    default:
        return "this user may not trace it";
    }
}

/* Describes the consequence for a process that could not be switched to the perf engine. */
static char *format_fallback_failure(const struct target_process *process,
                                     enum fallback_reason cause)
{
    if (cause == FALLBACK_SYSCALL_BIAS)
        return string_format("the shares of %s (%d) are biased", process->name, process->pid);
    if (cause == FALLBACK_INTERRUPTED_SYSCALL)
        return string_format("%s (%d) may get EINTR or a short count", process->name, process->pid);
    return string_format("%s (%d) is not sampled", process->name, process->pid);
}

/* Switches the process to the perf engine, and tells the user the outcome. */
static void handle_fallback(struct sampling *sampling, struct target_process *process)
{
    enum fallback_reason cause = process->reported.fallback_reason = process->fallback_reason;
    const char *description = describe_fallback_reason(cause);
    AUTO_FREE char *summary = nullptr;
    AUTO_FREE char *reason = nullptr;
    struct error error;
    if (perf_adopt_process(sampling->perf, process, &error)) {
        if (sampling->reported_fallbacks & 1U << cause)
            return;
        sampling->reported_fallbacks |= 1U << cause;
        bool lacks_waits = sampling->target.options->wall && cause == FALLBACK_PERMISSION;
        summary = string_format("sampling %s (%d) through perf_event%s", process->name,
                                process->pid, lacks_waits ? ", without its waits" : "");
        reason = string_copy(description);
    } else {
        summary = format_fallback_failure(process, cause);
        reason = string_format("%s, and %s", description, error.message);
    }
    builder_add_warning(sampling->builder, process->name, summary, reason);
}

static void warn_unsupported_abi(struct sampling *sampling, struct target_process *process)
{
    AUTO_FREE char *summary = string_format("%s (%d) is not sampled", process->name, process->pid);
    process->reported.has_abi_warning = true;
    builder_add_warning(sampling->builder, process->name, summary, UNSUPPORTED_ABI_MESSAGE);
}

static const char *describe_limit_failure(int error_number)
{
    switch (error_number) {
    case EMFILE:
        return "some code has no names or callers, since csamp ran out of descriptors";
    case ENOMEM:
        return "some stacks or zones are missing, since csamp ran out of address space";
    default:
        return "some samples are missing, since csamp cannot start a sampling thread";
    }
}

static void warn_limit_failures(struct sampling *sampling)
{
    if (image_has_failed_allocation())
        limits_record_failure(ENOMEM);
    for (int error_number; (error_number = limits_take_failure());) {
        AUTO_FREE char *text = string_format("%s; %s", describe_limit_failure(error_number),
                                             limits_get_advice(error_number));
        log_message("%s", text);
        builder_add_note(sampling->builder, text);
    }
}

static void set_classic_root(struct profile_builder *builder, struct address_space *space,
                             pid_t tid)
{
    const struct region *region = address_space_find_region(space, tid, space->entry_addr);
    if (region)
        classic_selector_set_root(&builder->classic_selector, builder->classic,
                                  (uint32_t)space->process->pid, &region->binary->recorded);
}

static void notify_address_space_changed(struct sampling *sampling, struct target_process *process)
{
    pid_t tid = process_find_live_tid(process);
    struct address_space *space = tid ? address_space_get_current(process, tid) : nullptr;
    if (space) {
        process->reported.address_space_serial = space->serial;
        address_space_open_binaries(space, tid);
        if (sampling->builder->classic && process->pid == sampling->target.root_pid)
            set_classic_root(sampling->builder, space, tid);
    }
    process->reported.is_announced = true;
    NOTIFY_OBSERVERS(&sampling->observers, process_changed, process);
}

static void complete_partial_snapshot(struct target_process *process)
{
    const struct address_space *space = process->address_space;
    bool is_due = space && space->is_partial && get_monotonic_ns() >= space->refresh_due_ns;
    pid_t tid = is_due ? process_find_live_tid(process) : 0;
    if (tid)
        address_space_refresh(process, tid, space, nullptr);
}

static void handle_process_changes(struct sampling *sampling)
{
    for (size_t i = 0; i < sampling->target.processes.count; i++) {
        struct target_process *process = sampling->target.processes.items[i];
        const struct process_report_state *reported = &process->reported;
        if (process->had_unsupported_abi && !reported->has_abi_warning)
            warn_unsupported_abi(sampling, process);
        if (process->is_gone)
            continue;
        if (process->jit && process->scan.has_run_since_scan)
            generated_code_poll(process->jit);
        complete_partial_snapshot(process);
        const struct address_space *space = process->address_space;
        if (!reported->is_announced || (space && space->serial != reported->address_space_serial))
            notify_address_space_changed(sampling, process);
        if (process->fallback_reason != reported->fallback_reason &&
            process->engine == ENGINE_PTRACE)
            handle_fallback(sampling, process);
    }
}

void sampling_init(struct sampling *sampling, const struct options *options,
                   struct profile_builder *builder, struct zone_provider *zone_provider,
                   struct frame_function *frame_function, struct heap_server *heap_server,
                   pid_t root_pid, bool is_preexisting)
{
    struct target *target = &sampling->target;
    *sampling = (struct sampling){.builder = builder};
    target_init(target, options, root_pid);
    process_scan_init(&sampling->scan, target, &sampling->observers, is_preexisting);
    builder->span_start_ns = get_monotonic_ns();
    struct observer *zones = zone_provider_create_observer(zone_provider, target, is_preexisting);
    array_push(&sampling->observers, sampling->perf = perf_create(target, builder, zones));
    for (size_t i = 0; i < target->processes.count; i++) {
        struct target_process *process = target->processes.items[i];
        if (process->engine == ENGINE_PTRACE)
            process->fallback_reason = predict_fallback_reason(process->pid);
        if (process->fallback_reason != FALLBACK_NONE)
            handle_fallback(sampling, process);
    }
    if (options->frame_function)
        array_push(&sampling->observers, frame_breakpoints_create(target, builder, frame_function));
    if (options->page_faults)
        array_push(&sampling->observers, page_faults_create(target, builder));
    struct observer *ptrace_engine = ptrace_engine_create(target, builder, zones);
    array_push(&sampling->observers, ptrace_engine);
    /* Startup can take long on a loaded machine, and the target must not be stopped after a signal.
     */
    if (!stop_signal_is_pending())
        ptrace_engine_start(ptrace_engine);
    struct observer *waits = waits_create(target, builder, zones, ptrace_engine);
    array_push(&sampling->observers, waits);
    if (!options->classic)
        array_push(&sampling->observers, long_waits_create(target, builder, ptrace_engine, waits));
    /* After the engines, since their queued samples refer to its zones. */
    array_push(&sampling->observers, zones);
    array_push(&sampling->observers, frame_usage_create(target, builder));
    if (heap_server)
        array_push(&sampling->observers, heap_observer_create(target, builder, heap_server));
    handle_process_changes(sampling);
}

static void scan_target(struct sampling *sampling, uint64_t now_ns, bool reads_all)
{
    process_scan_run(&sampling->scan, now_ns, reads_all);
    handle_process_changes(sampling);
    sampling->has_scanned = true;
}

uint64_t sampling_poll(struct sampling *sampling, uint64_t now_ns)
{
    size_t expired_count = 0;
    if (now_ns >= sampling->scan.due_ns) {
        expired_count = reclaim_count_expired(&sampling->target.reclaimer);
        scan_target(sampling, now_ns, false);
    } else if (now_ns < sampling->observers_due_ns) {
        return MIN(sampling->scan.due_ns, sampling->observers_due_ns);
    }
    sampling->observers_due_ns = NEVER;
    array_for_each(observer, &sampling->observers) {
        const struct observer_ops *ops = (*observer)->ops;
        uint64_t due_ns =
            ops->poll ? ops->poll(*observer, get_monotonic_ns(), sampling->has_scanned) : NEVER;
        sampling->observers_due_ns = MIN(sampling->observers_due_ns, due_ns);
    }
    sampling->has_scanned = false;
    reclaim_free_expired(&sampling->target.reclaimer, expired_count);
    return MIN(sampling->scan.due_ns, sampling->observers_due_ns);
}

/* Generated code has no fingerprint, and its files may appear at any time. */
static void refresh_generated_code(struct target_process *process, bool is_final)
{
    struct binary *jit = process->jit;
    if (!jit || !jit->recorded.epoch)
        return;
    pid_t tid = process->scan.has_run_since_flush ? process_find_live_tid(process) : 0;
    const struct address_space *space =
        tid ? address_space_refresh(process, tid, process->address_space, nullptr) : nullptr;
    if (space)
        array_for_each(region, &space->regions)
            generated_code_check_mapping(jit, tid, &region->mapping);
    if (process->is_gone || is_final)
        generated_code_finish(jit);
}

void sampling_flush(struct sampling *sampling, bool is_final)
{
    struct target *target = &sampling->target;
    scan_target(sampling, get_monotonic_ns(), true);
    NOTIFY_OBSERVERS(&sampling->observers, before_flush, get_monotonic_ns());
    target_merge_pending(target);
    array_for_each(process, &target->processes)
        refresh_generated_code(*process, is_final);
    bool is_consistent = process_scan_prepare_flush(&sampling->scan, sampling->builder);
    accounting_attribute_cpu_time(
        target, sampling->builder,
        (struct attribution_options){.is_final = is_final,
                                     .has_consistent_readings = is_consistent});
    warn_limit_failures(sampling);
    add_interpreter_notes(&target->binaries, sampling->builder);
    builder_flush(sampling->builder, get_monotonic_ns());
    target_retire_exited(target);
    binary_cache_trim(&target->binaries, &target->reclaimer);
}

void sampling_begin_epoch(struct sampling *sampling)
{
    builder_begin_epoch(sampling->builder);
}

void sampling_stop(struct sampling *sampling)
{
    NOTIFY_OBSERVERS(&sampling->observers, stop);
    sampling_flush(sampling, true);
    const char *followed = classic_selector_get_followed_path(&sampling->builder->classic_selector);
    if (followed)
        log_message("the classic histogram covers %s; pass it to csamp-report with -e", followed);
    NOTIFY_OBSERVERS(&sampling->observers, destroy);
    array_deinit(&sampling->observers);
}

void sampling_deinit(struct sampling *sampling)
{
    process_scan_deinit(&sampling->scan);
    target_deinit(&sampling->target);
}
