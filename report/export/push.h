/* --push: sends the profile as gzipped pprof to the /ingest endpoint of a Pyroscope server. */
#ifndef CSAMP_REPORT_EXPORT_PUSH_H
#define CSAMP_REPORT_EXPORT_PUSH_H

#include "report/views/report.h"

/* On failure, *is_retryable is true if the same request may succeed later. Error messages never
 * contain any part of the URL, which may include a password. */
[[nodiscard]] bool push_report(struct report *report, bool *is_retryable, struct error *error);

#endif
