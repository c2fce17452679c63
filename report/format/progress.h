/* Shows the model's progress on standard error, if that is a terminal. */
#ifndef CSAMP_REPORT_FORMAT_PROGRESS_H
#define CSAMP_REPORT_FORMAT_PROGRESS_H

void progress_begin(void);

/* Erases the progress line. Idempotent. */
void progress_end(void);

#endif
