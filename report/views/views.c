/* Row limits and cells that several views share. */
#include "report/views/views.h"

#include "common/base/text.h"
#include "report/format/digits.h"
#include "report/format/truncate.h"

#include <inttypes.h>
#include <math.h>

static constexpr int TERMINAL_ROWS = 30;
static constexpr double MIN_VISIBLE_PERCENT = 0.05;
static constexpr int FILE_NAME_COLUMNS = 24;
/* Text output shows the percentage of the dominant state if it is below this. */
static constexpr int DOMINANT_STATE_PERCENT = 95;

static bool is_on_screen(const struct report *report)
{
    return report->output.terminal && report->output.style == STYLE_TEXT;
}

bool is_negligible(const struct report *report, uint64_t weight)
{
    return is_on_screen(report) && !report->request->top &&
           compute_percent(weight, report->model.total.weight) < MIN_VISIBLE_PERCENT;
}

size_t get_row_limit(const struct report *report, size_t count)
{
    if (report->request->top)
        return MIN(report->request->top, count);
    return is_on_screen(report) ? MIN(count, TERMINAL_ROWS) : count;
}

void print_omitted_count(struct report *report, size_t listed, size_t count)
{
    if (listed < count && !report->request->top)
        output_write_paragraph(&report->output, "(%" PRIu64 " more; --top 0 lists them all)",
                               (uint64_t)(count - listed));
}

void print_hidden_frame_hints(struct report *report)
{
    if (report->model.hides_interpreter)
        output_write_paragraph(&report->output,
                               "(--interpreter-frames shows the interpreter's own functions)");
    if (report->model.hides_libraries)
        output_write_paragraph(&report->output,
                               "(--library-frames shows the allocator and the standard library)");
}

/* The cell is null if the profile has no timestamps. */
void list_weight(struct listing *listing, const struct model *model, uint64_t weight)
{
    listing_add_weight(listing, model->metric, model->has_clock ? (double)weight : NAN);
}

void list_optional_string(struct listing *listing, const struct model *model, string_id text)
{
    listing_add_text(listing, text ? model_get_string(model, text) : nullptr);
}

void list_source_location(struct listing *listing, const struct model *model,
                          const struct line_total *line)
{
    if (!line->file || !line->line) {
        listing_add_text(listing, listing->output->style == STYLE_TEXT ? "?" : nullptr);
        return;
    }
    const char *name = path_get_basename(model_get_string(model, line->file));
    AUTO_FREE char *truncated =
        truncate_path(name, listing->output->style == STYLE_TEXT ? FILE_NAME_COLUMNS : SIZE_MAX);
    listing_add_formatted(listing, "%s:%" PRIu32, truncated, line->line);
}

void list_share(struct listing *listing, const struct model *model, const struct cost *cost)
{
    listing_add_percent(listing, cost->weight, model->total.weight);
    list_weight(listing, model, cost->weight);
}

void list_function(struct listing *listing, const struct model *model, function_id function)
{
    listing_add_text(listing, model_get_function_label(model, function));
    listing_add_text(listing, model_get_function_name(model, function));
    listing_set_colour(listing, COLOUR_DIM);
    listing_add_text(listing, model_get_function_module(model, function));
}

void list_state(struct listing *listing, const struct model *model, const struct cost *cost,
                string_id system_call)
{
    static const char *const state_labels[] = {"running", "blocked", "waits for CPU"};
    const uint64_t times_ns[] = {[STATE_RUNNING] = cost_get_cpu_ns(cost),
                                 [STATE_BLOCKED] = cost->blocked_ns,
                                 [STATE_RUNQUEUE] = cost->runqueue_ns};
    size_t state = 0;
    for (size_t i = 1; i < COUNT_OF(times_ns); i++)
        if (times_ns[i] > times_ns[state])
            state = i;
    const char *call =
        system_call && cost->blocked_ns ? model_get_string(model, system_call) : nullptr;
    bool names_call = call && state == STATE_BLOCKED;

    char share[8] = "";
    double percent = cost->weight ? 100.0 * (double)times_ns[state] / (double)cost->weight : 100;
    if (percent < DOMINANT_STATE_PERCENT)
        snprintf(share, sizeof share, " %.0f%%", percent);
    if (cost->weight)
        listing_add_formatted(listing, "%s%.18s%s", names_call ? "in " : "",
                              names_call ? call : state_labels[state], share);
    else
        listing_add_text(listing, nullptr);
    listing_add_text(listing, cost->weight ? get_state_name(state) : nullptr);
    listing_add_text(listing, call);
    for (size_t i = 0; i < COUNT_OF(times_ns); i++)
        listing_add_seconds(listing, times_ns[i]);
}

void list_duration(struct listing *listing, uint64_t duration_ns, bool known)
{
    static const char *const units[] = {"ns", "us", "ms", "s "};
    double value = (double)duration_ns;
    size_t unit = 0;
    for (; value >= 999.5 && unit + 1 < COUNT_OF(units); unit++)
        value /= 1000;
    int decimals = !unit || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
    if (known)
        listing_add_formatted(listing, "%s%s", digits_format_fixed(value, decimals).text,
                              units[unit]);
    else
        listing_add_text(listing, nullptr);
    listing_add_number(listing, known ? (double)duration_ns / 1e9 : NAN, 9);
}
