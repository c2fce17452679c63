/* Formats a critical path as a sentence. */
#include "report/analysis/critical_path.h"

#include <inttypes.h>

char *critical_link_format_thread(const struct model *model, const struct critical_link *link)
{
    thread_id thread = link->thread;
    const char *name = model_get_thread_name(model, thread);
    bool is_unique = *name;
    for (thread_id other = 1; is_unique && other < model->profile.threads.count; other++)
        is_unique = other == thread || strcmp(model_get_thread_name(model, other), name) != 0;
    return is_unique ? string_copy(name)
                     : string_format("%s %" PRIu32, *name ? name : "thread",
                                     model->profile.threads.items[thread].tid);
}

/* Describes the activity of the last thread of a path. */
static char *format_activity(const struct model *model, const struct critical_link *link)
{
    if (!link->function)
        return string_copy("");
    const char *function = model_get_function_label(model, link->function);
    if (link->state == STATE_RUNNING)
        return string_format(", which ran %s", function);
    if (link->state == STATE_RUNQUEUE)
        return string_format(", which waited for a CPU in %s", function);
    if (link->is_sleep)
        return string_format(", which slept in %s", function);
    if (!link->system_call)
        return string_format(", which blocked in %s", function);
    return string_format(", which blocked in %s (%s)", function,
                         model_get_string(model, link->system_call));
}

/* Returns the duration of the wait, and for an intermediate thread also its function. */
static char *format_wait(const struct model *model, const critical_path *path,
                         const struct critical_link *link)
{
    double ms = convert_ns_to_ms(link->to_ns - link->from_ns);
    if (link == path->items || !link[-1].function)
        return string_format(" %.1f ms", ms);
    return string_format(" %.1f ms in %s", ms, model_get_function_label(model, link[-1].function));
}

static char *format_path(const struct model *model, const critical_path *path, bool is_brief)
{
    char *text = nullptr;
    array_for_each(link, path) {
        AUTO_FREE char *prefix = text;
        AUTO_FREE char *thread = critical_link_format_thread(model, link);
        AUTO_FREE char *wait = is_brief ? string_copy("") : format_wait(model, path, link);
        AUTO_FREE char *activity =
            link == &array_get_last(path) ? format_activity(model, link) : string_copy(", which ");
        text = string_format("%swaited%s for %s%s%s", prefix ? prefix : "", wait, thread,
                             link->is_exact ? "" : " (inferred)", activity);
    }
    return text;
}

char *critical_path_format(const struct model *model, const critical_path *path)
{
    return format_path(model, path, false);
}

char *critical_path_format_brief(const struct model *model, const critical_path *path)
{
    return format_path(model, path, true);
}
