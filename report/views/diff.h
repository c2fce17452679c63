/* The parts that the views of --diff share. */
#ifndef CSAMP_REPORT_VIEWS_DIFF_H
#define CSAMP_REPORT_VIEWS_DIFF_H

#include "report/views/views.h"

enum compared_time { COMPARED_SELF_TIME, COMPARED_TOTAL_TIME };

/* Writes the commands and the overall change, above rows that compare `time`. */
void write_diff_header(struct report *report, enum compared_time time);

/* Returns how many of `changes` to list. Their weights are the significance and the absolute
 * change. */
size_t get_change_row_limit(const struct report *report, const ranking *changes);

/* clang-format off */
#define CHANGE_COLUMNS(metric)                                                                     \
    {"verdict", "verdict", COLUMN_WORD, false},                                                    \
    {nullptr, "change", COLUMN_NUMBER, false},                                                     \
    {"change_percent", nullptr, COLUMN_NUMBER, false},                                             \
    {nullptr, "old", COLUMN_NUMBER, false},                                                        \
    {WEIGHT_KEY(metric, "old_"), nullptr, COLUMN_NUMBER, false},                                   \
    {nullptr, "new", COLUMN_NUMBER, false},                                                        \
    {WEIGHT_KEY(metric, "new_"), nullptr, COLUMN_NUMBER, false},                                   \
    {nullptr, "noise", COLUMN_NUMBER, false},                                                      \
    {WEIGHT_KEY(metric, "noise_"), nullptr, COLUMN_NUMBER, false}
/* clang-format on */
void list_change(struct listing *listing, const struct comparison *comparison,
                 const struct change *change);

/* Fills the columns "name" and "module". */
void list_compared_function(struct listing *listing, const struct comparison *comparison,
                            uint32_t id);

/* --tree, --lines and --function under --diff. */
report_writer write_tree_diff, write_lines_diff, write_function_diff;

#endif
