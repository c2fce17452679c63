#include "report/export/push_response.h"

#include "common/base/memory.h"

#include <string.h>

/* /ingest returns 422 with the JSON code "unknown" for an invalid profile and for a failure of its
 * own backend alike. Only the message, which embeds a Connect error code, tells them apart. The
 * first match applies. Invalid profiles come first, because their messages quote label values. */
static const struct {
    const char *substring;
    bool is_retryable;
    const char *hint;
} causes[] = {
    {"outside of ingestion window", false,
     "by default it rejects a profile that started over an hour ago; check both clocks"},
    {"invalid_argument", false, "it rejected the profile; check its log and its limits"},
    {"parsing IngestInput", false, "it cannot parse the profile; check its log and its limits"},
    {"active series limit", true, "it has too many series; raise its limit, or use fewer labels"},
    {"resource_exhausted", true, "its rate limit is exceeded; raise that, or lower -F"},
    {"unauthenticated", false, "check the credentials"},
    {"permission_denied", false, "check the credentials"},
    {"unavailable", true, "its backend is unavailable"},
    /* Any other failure after the profile was parsed, such as a timeout or an empty ring. */
    {"pushing IngestInput", true, "its backend failed; check its log"},
};

bool push_check_response(long http_status, const char *body, bool *is_retryable,
                         struct error *error)
{
    if (http_status / 100 == 2)
        return true;
    *is_retryable = http_status >= 500 || http_status == 408 || http_status == 429;
    const char *hint = http_status == 401 || http_status == 403 ? "check the credentials"
                       : *is_retryable ? "check the server"
                                       : "check the URL and the server's log";
    for (size_t i = 0; i < COUNT_OF(causes) && (http_status == 422 || http_status == 429); i++)
        if (strstr(body, causes[i].substring)) {
            *is_retryable = causes[i].is_retryable;
            hint = causes[i].hint;
            break;
        }
    return fail(error, "cannot push: the server returned HTTP %ld; %s", http_status, hint);
}
