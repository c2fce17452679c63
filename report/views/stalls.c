/* --stalls: the longest stalls, each with its clock time, cause and stack. */
#include "report/analysis/stalls.h"
#include "report/views/critical_path_output.h"
#include "report/views/empty_result.h"
#include "report/views/stack_output.h"
#include "report/views/views.h"

#include <inttypes.h>
#include <math.h>

static constexpr size_t SCREEN_STALLS = 5;

static struct clock_text format_start(const struct model *model, const struct stall *stall,
                                      enum clock_style style)
{
    return format_clock_time(profile_get_unix_ns(&model->profile, stall->thread, stall->start_ns),
                             style);
}

static void print_stall(struct report *report, const struct stall *stall, size_t rank)
{
    const struct model *model = &report->model;
    struct output *output = &report->output;
    const struct thread *thread = &model->profile.threads.items[stall->thread];
    output_write_blank_line(output);
    output_write_heading(output, "stall %" PRIu64 ": %.1f ms%s, at %s (%.3f s)", (uint64_t)rank,
                         convert_ns_to_ms(stall->duration_ns), stall->is_ongoing ? " or more" : "",
                         format_start(model, stall, CLOCK_STYLE_TIME).text,
                         (double)stall->start_ns / 1e9);
    AUTO_FREE char *summary = stall_format_summary(model, stall);
    AUTO_FREE char *times = stall_format_times(model, stall);
    output_write_paragraph(output, "%s: %s", cause_names[stall->cause], summary);
    output_write_paragraph(output, "thread: %s (%" PRIu32 ")%s%s",
                           model_get_thread_name(model, stall->thread), thread->tid,
                           thread->process_title ? ", " : "",
                           model_get_string(model, thread->process_title));
    output_write_paragraph(output, "time: %s", times);
    print_stack(report, "stack", &stall->stack);
    array_for_each(link, &stall->waited_for)
        print_stack(report, "waker", &link->stack);
}

static void write_json_stall(struct json *json, const struct model *model,
                             const struct stall *stall)
{
    const struct thread *thread = &model->profile.threads.items[stall->thread];
    json_begin_object(json, nullptr);
    json_write_string(json, "thread", model_get_thread_name(model, stall->thread));
    json_write_count(json, "pid", thread->pid);
    json_write_count(json, "tid", thread->tid);
    json_write_seconds(json, "start_seconds", stall->start_ns);
    json_write_string(json, "start_time", format_start(model, stall, CLOCK_STYLE_ISO).text);
    json_write_number(json, "ms", convert_ns_to_ms(stall->duration_ns), 3);
    json_write_bool(json, "ongoing", stall->is_ongoing);
    json_write_string(json, "cause", cause_names[stall->cause]);
    for (int cause = 0; cause < CAUSE_COUNT; cause++) {
        AUTO_FREE char *key = string_format("%s_ms", cause_names[cause]);
        json_write_number(json, key, convert_ns_to_ms(stall->spent_ns[cause]), 3);
    }
    json_write_string(json, "system_call",
                      stall->system_call ? model_get_string(model, stall->system_call) : nullptr);
    json_write_string(json, "function", model_get_function_name(model, stall->function));
    json_write_string(json, "brief_function",
                      stall->brief_function ? model_get_function_name(model, stall->brief_function)
                                            : nullptr);
    json_write_number(json, "typical_ms",
                      stall->brief_function ? convert_ns_to_ms(stall->typical_ns) : NAN, 3);
    write_json_stack(json, model, "stack", &stall->stack);
    critical_path_write_json(json, model, &stall->waited_for);
    json_end_object(json);
}

/* `csamp --dump-over` reads the first four columns. */
static void write_csv(struct report *report, const struct stall_list *stalls)
{
    static const struct listing_column columns[] = {
        {"stall", nullptr, COLUMN_NUMBER, false},
        {"start_seconds", nullptr, COLUMN_NUMBER, false},
        {"ms", nullptr, COLUMN_NUMBER, false},
        {"ongoing", nullptr, COLUMN_WORD, false},
        {"start_time", nullptr, COLUMN_WORD, false},
        {"tid", nullptr, COLUMN_NUMBER, false},
        {"thread", nullptr, COLUMN_TEXT, false},
        {"cause", nullptr, COLUMN_WORD, false},
        {"function", nullptr, COLUMN_FUNCTION, false},
    };
    const struct model *model = &report->model;
    struct listing listing;
    listing_begin(&listing, &report->output, "stalls", columns, COUNT_OF(columns));
    array_for_each(stall, &stalls->listed) {
        listing_add_count(&listing, (uint64_t)(stall - stalls->listed.items) + 1);
        listing_add_seconds(&listing, stall->start_ns);
        listing_add_number(&listing, convert_ns_to_ms(stall->duration_ns), 3);
        listing_add_text(&listing, stall->is_ongoing ? "true" : "false");
        listing_add_text(&listing, format_start(model, stall, CLOCK_STYLE_ISO).text);
        listing_add_count(&listing, model->profile.threads.items[stall->thread].tid);
        listing_add_text(&listing, model_get_thread_name(model, stall->thread));
        listing_add_text(&listing, cause_names[stall->cause]);
        listing_add_text(&listing, model_get_function_name(model, stall->function));
    }
    listing_end(&listing);
}

static void print_stalls(struct report *report, const struct stall_list *stalls)
{
    if (!stalls->count) {
        output_write_paragraph(&report->output, "%s",
                               stalls_get_empty_message(&report->request->selection));
        return;
    }
    output_write_paragraph(&report->output, "%" PRIu64 " stall%s", (uint64_t)stalls->count,
                           stalls->count == 1 ? "" : "s, longest first");
    for (size_t i = 0; i < stalls->listed.count; i++)
        print_stall(report, &stalls->listed.items[i], i + 1);
    print_omitted_count(report, stalls->listed.count, stalls->count);
}

bool can_have_stalls(struct report *report, struct error *error)
{
    const struct model *model = &report->model;
    if (!model->has_clock || !model->has_stacks)
        return fail(error, "--stalls requires call stacks; record without --flat and --classic");
    /* A wait is a stall too, so the selection need not contain a sample. */
    for (thread_id id = 1; id < model->profile.threads.count; id++)
        if (model_selects_interval(model, id, 0, model->duration_ns))
            return true;
    return has_samples(report, error);
}

bool write_stalls(struct report *report, struct error *error)
{
    struct output *output = &report->output;
    size_t limit = get_row_limit(report, SIZE_MAX);
    if (output->terminal && output->style == STYLE_TEXT && !report->request->top)
        limit = SCREEN_STALLS;
    CLEANUP(stall_list_deinit) struct stall_list stalls = {};
    if (!find_stalls(&report->model, &report->stays, report->request->selection.budget_ns, limit,
                     &stalls, error))
        return false;
    if (output->style == STYLE_TEXT) {
        print_stalls(report, &stalls);
    } else if (output->style == STYLE_CSV) {
        write_csv(report, &stalls);
    } else {
        json_write_count(&output->json, "stall_count", stalls.count);
        json_begin_array(&output->json, "stalls");
        array_for_each(stall, &stalls.listed)
            write_json_stall(&output->json, &report->model, stall);
        json_end_array(&output->json);
    }
    return true;
}
