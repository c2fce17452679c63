/* Formats the cause of a stall. */
#include "report/analysis/stalls.h"

char *stall_format_summary(const struct model *model, const struct stall *stall)
{
    const char *name = model_get_function_label(model, stall->function);
    AUTO_FREE char *path = critical_path_format(model, &stall->waited_for);
    if (path)
        return string_format("%s %s", name, path);
    if (stall->cause == CAUSE_WAIT && stall->system_call)
        return string_format("%s blocked in %s", name, model_get_string(model, stall->system_call));
    static const char *const predicates[CAUSE_COUNT] = {[CAUSE_CPU] = "computed",
                                                        [CAUSE_LOCK] = "waited for a lock",
                                                        [CAUSE_WAIT] =
                                                            "blocked outside a system call",
                                                        [CAUSE_RUNQUEUE] = "waited for a CPU"};
    return string_format("%s %s", name, predicates[stall->cause]);
}

char *stall_format_times(const struct model *model, const struct stall *stall)
{
    char *text = string_copy("");
    uint64_t unobserved_ns = stall->duration_ns;
    for (int cause = 0; cause <= CAUSE_COUNT; cause++) {
        uint64_t part_ns = cause < CAUSE_COUNT ? stall->spent_ns[cause] : unobserved_ns;
        unobserved_ns -= MIN(part_ns, unobserved_ns);
        if (part_ns < model->period_ns)
            continue;
        AUTO_FREE char *prefix = text;
        text =
            string_format("%s%s%.1f ms %s", prefix, *prefix ? ", " : "", convert_ns_to_ms(part_ns),
                          cause < CAUSE_COUNT ? cause_names[cause] : "unobserved");
    }
    if (!stall->brief_function)
        return text;
    /* A sample stands for an entire period, so the mean of short stays is an upper bound. */
    AUTO_FREE char *parts = text;
    const char *name = model_get_function_label(model, stall->brief_function);
    return string_format("%s; %s usually takes %.1f ms or less", parts, name,
                         convert_ns_to_ms(stall->typical_ns));
}

const char *stalls_get_empty_message(const struct selection *selection)
{
    return selection_has_filters(selection) || selection->only_thread || selection->budget_ns
               ? "No stall matches the selection."
               : "No stalls: no function took 10 ms or more and much longer than usual.";
}
