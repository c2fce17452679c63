/* Classifies the response of a Pyroscope server. */
#ifndef CSAMP_REPORT_EXPORT_PUSH_RESPONSE_H
#define CSAMP_REPORT_EXPORT_PUSH_RESPONSE_H

#include "common/base/error.h"

/* Returns true if the request was accepted. Otherwise sets *is_retryable. `body` could echo the
 * request's credentials, so the error never quotes it. */
[[nodiscard]] bool push_check_response(long http_status, const char *body, bool *is_retryable,
                                       struct error *error);

#endif
