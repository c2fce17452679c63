/* Warnings about the completeness and accuracy of a profile. */
#ifndef CSAMP_REPORT_ANALYSIS_NOTES_H
#define CSAMP_REPORT_ANALYSIS_NOTES_H

#include "report/model/model.h"

/* The array owns its strings. */
typedef ARRAY(char *) note_array;

void notes_deinit(note_array *notes);

/* Adds a note for each file that is truncated, damaged or still being recorded. */
void model_collect_file_errors(const struct model *model, note_array *notes);

/* Adds the stored notes, and notes on lost samples, truncated stacks and modules without
 * symbols. */
void model_collect_notes(const struct model *model, note_array *notes);

/* Adds the stored NOTE_CALL_LIMIT notes, which model_collect_notes omits. */
void model_collect_call_notes(const struct model *model, note_array *notes);

/* Sets `error` to the reason why the profile has no samples of its memory metric. Returns false. */
bool model_fail_without_memory_samples(const struct model *model, struct error *error);

#endif
