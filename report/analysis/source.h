/* Reads source lines for display. */
#ifndef CSAMP_REPORT_ANALYSIS_SOURCE_H
#define CSAMP_REPORT_ANALYSIS_SOURCE_H

#include "report/analysis/source_file.h"
#include "report/model/totals.h"

/* Returns the text of `line` without indentation, or nullptr. The caller frees it. Sets `*changed`
 * if the file is newer than the recording. */
char *model_read_source_line(const struct model *model, const struct source_search *search,
                             const struct line_total *line, bool *changed);

/* Returns the text of line `number` without indentation, or nullptr, and leaves `file` at the start
 * of that line. The line at the current position is number 1. The caller frees the text. */
char *source_read_line(FILE *file, uint32_t number);

#endif
