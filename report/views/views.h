/* The table views and their shared helpers. */
#ifndef CSAMP_REPORT_VIEWS_VIEWS_H
#define CSAMP_REPORT_VIEWS_VIEWS_H

#include "common/base/search.h"
#include "report/analysis/notes.h"
#include "report/format/weight.h"
#include "report/model/totals.h"
#include "report/views/report.h"

report_writer write_functions, write_lines, write_addresses, write_threads, write_modules;
report_writer write_tree, write_callers, write_function, write_diff;
report_writer write_annotation;

/* write_functions for a heap metric, with a column for each of them. */
report_writer write_heap_functions;

/* In text output, names the options that show the frames which the selection removed. */
void print_hidden_frame_hints(struct report *report);

/* Builds report.annotation for the argument of --annotate. */
report_writer check_annotation;

report_writer write_stalls;
/* Fails if the profile has no stacks or timestamps, or the selection is empty. */
report_writer can_have_stalls;

/* Fails if the argument of --function matches no function. */
report_writer check_function;

/* In text output, prints the name, module and shares of `function`. */
void print_function_heading(struct report *report, function_id function);

/* In text output, names a few of the functions in `found` after the first. */
void print_other_matches(struct report *report, const ranking *found);

/* Logs each slowdown that exceeds --fail-over. Returns true if there is any. */
bool report_regressions(const struct report *report);

/* Returns true, and logs the reason, if the overall verdict is VERDICT_INCONCLUSIVE. */
bool report_inconclusive_result(const struct report *report);

/* Returns the remedy for an inconclusive result under the --fail-over fraction `limit`. */
const char *get_inconclusive_advice(double limit);

/* Writes the command of each side: in JSON always, and in text if they differ. */
void write_compared_commands(struct output *output, const struct comparison *comparison);

/* Adds three cells: the verdict, and the change as text and as a percentage. */
void list_verdict(struct listing *listing, enum metric metric, const struct change *change);

/* Writes the requested view between the summary and the notes. */
[[nodiscard]] bool write_view(struct report *report, const note_array *file_errors,
                              const note_array *notes, struct error *error);

/* Returns how many of `count` rows to list: the --top limit, one screen on a terminal, or all. */
size_t get_row_limit(const struct report *report, size_t count);

/* Like get_row_limit, for rows whose weight descends with the index. A terminal also omits the rows
 * that would show 0.0%. `weight` is an expression of the variable named `index`. */
#define get_ranked_row_limit(report, index, count, weight)                                         \
    get_row_limit(report, MAX(find_partition_point(index, count, !is_negligible(report, weight)),  \
                              (size_t)((count) > 0)))

/* Returns true if the output is a terminal's default listing, and `weight` would show 0.0%. */
bool is_negligible(const struct report *report, uint64_t weight);

/* In text output, prints the number of omitted rows, if any. */
void print_omitted_count(struct report *report, size_t listed, size_t count);

/* Adds a cell that is null if `text` is 0. */
void list_optional_string(struct listing *listing, const struct model *model, string_id text);

/* Adds a cell such as file.c:12. */
void list_source_location(struct listing *listing, const struct model *model,
                          const struct line_total *line);

/* Two columns for one duration: with a scaled unit in text, and in seconds in other styles. */
/* clang-format off */
#define DURATION_COLUMNS(key, heading, hidden)                                                     \
    {nullptr, heading, COLUMN_NUMBER, hidden},                                                        \
    {key, nullptr, COLUMN_NUMBER, hidden}
/* clang-format on */
void list_duration(struct listing *listing, uint64_t duration_ns, bool known);

/* Column groups, each followed by the function that fills it. */

/* clang-format off */
#define WEIGHT_COLUMN(model, prefix)                                                               \
    {WEIGHT_KEY((model)->metric, prefix),                                                          \
     (model)->has_clock ? get_weight_heading((model)->metric) : nullptr, COLUMN_NUMBER, false}
/* The same, but not in text. */
#define WEIGHT_DATA_COLUMN(model, prefix, hidden)                                                  \
    {WEIGHT_KEY((model)->metric, prefix), nullptr, COLUMN_NUMBER, hidden}
void list_weight(struct listing *listing, const struct model *model, uint64_t weight);

#define SELF_COLUMNS(model)                                                                        \
    {"self_percent", "self", COLUMN_NUMBER, false},                                                \
    WEIGHT_COLUMN(model, "self_")
#define TOTAL_COLUMNS(model)                                                                       \
    {"total_percent", (model)->has_stacks ? "total" : nullptr, COLUMN_NUMBER, false},                 \
    WEIGHT_DATA_COLUMN(model, "total_", false)
void list_share(struct listing *listing, const struct model *model, const struct cost *cost);

#define FUNCTION_COLUMNS(heading, module_heading)                                                  \
    {nullptr, heading, COLUMN_FUNCTION, false},                                                       \
    {"name", nullptr, COLUMN_FUNCTION, false},                                                        \
    {"module", module_heading, COLUMN_TEXT, false}
void list_function(struct listing *listing, const struct model *model, function_id function);

/* Wall time only: the dominant thread state, and the time in each state. */
#define STATE_COLUMNS(model)                                                                       \
    {nullptr, "state", COLUMN_WORD, !(model)->wall},                                                  \
    {"state", nullptr, COLUMN_WORD, !(model)->wall},                                                  \
    {"system_call", nullptr, COLUMN_WORD, !(model)->wall},                                            \
    {"cpu_seconds", nullptr, COLUMN_NUMBER, !(model)->wall},                                          \
    {"blocked_seconds", nullptr, COLUMN_NUMBER, !(model)->wall},                                      \
    {"runqueue_seconds", nullptr, COLUMN_NUMBER, !(model)->wall}
/* clang-format on */
void list_state(struct listing *listing, const struct model *model, const struct cost *cost,
                string_id system_call);

#endif
