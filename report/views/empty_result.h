/* Diagnostics for a view that has no rows. */
#ifndef CSAMP_REPORT_VIEWS_EMPTY_RESULT_H
#define CSAMP_REPORT_VIEWS_EMPTY_RESULT_H

#include "report/analysis/notes.h"
#include "report/views/report.h"

/* Fails with the reason if no time is selected. */
report_writer has_samples;

/* Fails with a message that names the option responsible. `rows` is a plural noun such as
 * "frames". */
[[nodiscard]] bool fail_empty_selection(const struct report *report, const char *rows,
                                        struct error *error);

/* Adds a note for each --thread argument that matches no thread. */
void add_unknown_thread_notes(const struct report *report, note_array *notes);

#endif
