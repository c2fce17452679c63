/* Formats the cause of a slow frame. */
#include "report/analysis/slow_frame.h"

#include <inttypes.h>

const char *const cause_names[CAUSE_COUNT] = {"cpu", "lock", "wait", "runqueue"};

const char *const cpu_time_kind_names[CPU_TIME_KIND_COUNT] = {"user", "kernel", "page_faults"};

char *slow_frame_format_cause(const struct model *model, const struct slow_frame *slow_frame)
{
    static const char *const cpu_descriptions[CPU_TIME_KIND_COUNT] = {"computed", "ran kernel code",
                                                                      "took page faults"};
    if (slow_frame_has_critical_path(slow_frame))
        return critical_path_format_brief(model, &slow_frame->waited_for);
    if (slow_frame->cause == CAUSE_CPU)
        return string_copy(cpu_descriptions[slow_frame->cpu_kind]);
    if (slow_frame->cause == CAUSE_RUNQUEUE)
        return string_copy("waited for a CPU");
    if (slow_frame->holder)
        return string_format("waited for a lock that %s (%" PRIu32 ") held",
                             model_get_thread_name(model, slow_frame->holder),
                             model->profile.threads.items[slow_frame->holder].tid);
    if (slow_frame->cause == CAUSE_LOCK)
        return string_copy("waited for a lock");
    if (slow_frame->system_call)
        return string_format("blocked in %s", model_get_string(model, slow_frame->system_call));
    return string_copy(slow_frame->stack.count ? "blocked outside a system call"
                                               : "was not seen running");
}

static char *format_time_summary(const struct model *model, const struct slow_frame *slow_frame)
{
    if (slow_frame_has_critical_path(slow_frame))
        return critical_path_format(model, &slow_frame->waited_for);
    AUTO_FREE char *description = slow_frame_format_cause(model, slow_frame);
    uint64_t queued_ns = slow_frame->spent_ns[CAUSE_RUNQUEUE];
    AUTO_FREE char *suffix =
        slow_frame->cause != CAUSE_RUNQUEUE && queued_ns > slow_frame->extra_ns / 4
            ? string_format("; also waited %.1f ms for a CPU", convert_ns_to_ms(queued_ns))
            : string_copy("");
    return string_format("%s, %.1f ms more than usual%s", description,
                         convert_ns_to_ms(slow_frame->extra_ns), suffix);
}

char *slow_frame_format_summary(const struct model *model, const struct slow_frame *slow_frame)
{
    const struct frame_allocations *allocations = &slow_frame->allocations;
    if (!allocations->is_unusual)
        return format_time_summary(model, slow_frame);
    AUTO_FREE char *summary = format_time_summary(model, slow_frame);
    bool has_site = allocations->site && allocations->site_bytes > allocations->bytes / 2;
    return string_format("%s; allocated %s (usually %s)%s%s", summary,
                         format_weight(METRIC_ALLOCATED, (double)allocations->bytes).text,
                         format_weight(METRIC_ALLOCATED, (double)allocations->typical_bytes).text,
                         has_site ? ", mostly in " : "",
                         has_site ? model_get_function_label(model, allocations->site) : "");
}

char *slow_frame_format_parts(const struct slow_frame *slow_frame)
{
    char *text = string_copy("");
    for (int kind = 0; kind <= CAUSE_COUNT; kind++) {
        bool is_cause = kind < CAUSE_COUNT;
        double ms =
            convert_ns_to_ms(is_cause ? slow_frame->spent_ns[kind] : slow_frame->unobserved_ns);
        if (ms < 0.05)
            continue;
        AUTO_FREE char *prefix = text;
        text = string_format("%s%s%.1f ms %s", prefix, *prefix ? " + " : "", ms,
                             is_cause ? cause_names[kind] : "unobserved");
    }
    if (!slow_frame->has_usage || slow_frame->cause != CAUSE_CPU)
        return text;
    AUTO_FREE char *parts = text;
    uint64_t cpu_ns = slow_frame->spent_ns[CAUSE_CPU], sampled_ns = slow_frame->sampled_cpu_ns;
    AUTO_FREE char *coverage = sampled_ns < cpu_ns / 2
                                   ? string_format("; samples cover only %.1f ms of the CPU time",
                                                   convert_ns_to_ms(sampled_ns))
                                   : string_copy("");
    return string_format("%s; %.0f ms in the kernel (usually %.1f), %" PRIu64
                         " page fault%s (usually %" PRIu64 ")%s",
                         parts, convert_ns_to_ms(slow_frame->kernel_ns),
                         convert_ns_to_ms(slow_frame->typical_kernel_ns), slow_frame->page_faults,
                         slow_frame->page_faults == 1 ? "" : "s", slow_frame->typical_page_faults,
                         coverage);
}

char *grown_function_format_label(const struct model *model, const struct grown_function *grown)
{
    const char *label = model_get_function_label(model, grown->function);
    if (grown->scope == GROWTH_FUNCTION)
        return string_copy(label);
    bool is_subtree = grown->scope == GROWTH_SUBTREE;
    return string_format("%" PRIu32 " functions %s %s", grown->function_count,
                         is_subtree ? "under" : "in",
                         is_subtree ? label : model_get_function_module(model, grown->function));
}
