/* libcurl depends on dozens of libraries, so it is loaded with dlopen only for --push. */
#include "report/export/push.h"

#include "common/base/text.h"
#include "common/base/version.h"
#include "report/export/push_limits.h"
#include "report/export/push_response.h"

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>
#include <dlfcn.h>
#include <inttypes.h>
#include <time.h>
#include <unistd.h>

#define LIBRARY "libcurl.so.4"
constexpr long CONNECT_TIMEOUT_SECONDS = 10;
constexpr long TIMEOUT_SECONDS = 30;
#define SERVICE_KEY "service_name="
#define HOST_KEY "host="

#define GET_CURL_FUNCTION(function) ((typeof(function) *)dlsym(library, #function))

static void *library;

/* The start of a response body, terminated by a NUL. */
struct response {
    char body[8192];
    size_t size;
};

static const char *find_label(const struct request *request, const char *key_prefix)
{
    const char *value = nullptr;
    array_for_each(label, &request->labels)
        if (text_starts_with(*label, key_prefix))
            value = *label + strlen(key_prefix);
    return value;
}

/* Replaces with '_' the characters that Pyroscope does not accept in a service name. */
static char *sanitize_name(const char *text)
{
    char *name = string_copy(*text ? text : "unknown");
    for (char *cursor = name; *(cursor += strspn(cursor, LABEL_KEY_CHARACTERS "-."));)
        *cursor = '_';
    return name;
}

/* Returns the name and labels in the form game{host=a,region=b}. */
static char *format_series_name(const struct report *report)
{
    const struct request *request = report->request;
    const struct model *model = &report->model;
    AUTO_FREE char *program =
        string_copy(model_get_string(model, model->profile.recordings.items[0].command));
    program[strcspn(program, " ")] = '\0';
    char hostname[256] = "";
    gethostname(hostname, sizeof hostname - 1);
    AUTO_FREE char *sanitized_host = sanitize_name(hostname);
    const char *service = find_label(request, SERVICE_KEY), *host = find_label(request, HOST_KEY);
    AUTO_FREE char *sanitized_service =
        sanitize_name(service ? service : path_get_basename(program));
    AUTO_FREE char *labels = string_format(HOST_KEY "%s", host ? host : sanitized_host);
    array_for_each(label, &request->labels) {
        if (text_starts_with(*label, SERVICE_KEY) || text_starts_with(*label, HOST_KEY))
            continue;
        AUTO_FREE char *previous_labels = labels;
        labels = string_format("%s,%s", previous_labels, *label);
    }
    return string_format("%s{%s}", sanitized_service, labels);
}

/* The --push URL may already end in /ingest, and may contain a query string. */
static char *format_ingest_url(const struct report *report, CURL *transfer)
{
    const struct recording *recording = report->model.profile.recordings.items;
    const char *url = report->request->push_url, *query = url + strcspn(url, "?");
    AUTO_FREE char *base = string_format("%.*s", (int)(query - url), url);
    while (text_ends_with(base, "/"))
        base[strlen(base) - 1] = '\0';
    AUTO_FREE char *name = format_series_name(report);
    char *escaped_name = GET_CURL_FUNCTION(curl_easy_escape)(transfer, name, 0);
    uint64_t from_s = recording->start_unix_ns / NS_PER_SECOND;
    uint64_t until_s = (recording->start_unix_ns + report->model.duration_ns) / NS_PER_SECOND;
    char *full_url = string_format(
        "%s%s%s%cname=%s&from=%" PRIu64 "&until=%" PRIu64 "&format=pprof&spyName=csamp", base,
        text_ends_with(base, "/ingest") ? "" : "/ingest", query, *query ? '&' : '?', escaped_name,
        from_s, MAX(until_s, from_s + 1));
    GET_CURL_FUNCTION(curl_free)(escaped_name);
    return full_url;
}

static bool add_header(struct curl_slist **headers, const char *prefix, const char *variable_name,
                       struct error *error)
{
    const char *value = getenv(variable_name);
    if (!value || !*value)
        return true;
    /* A value that was read from a file may end in a newline. */
    size_t length = strcspn(value, "\r\n");
    if (length + strspn(value + length, "\r\n") < strlen(value))
        return fail(error, "%s contains more than one line; set it to a single-line value",
                    variable_name);
    AUTO_FREE char *header = string_format("%s%.*s", prefix, (int)length, value);
    *headers = GET_CURL_FUNCTION(curl_slist_append)(*headers, header);
    return true;
}

static size_t append_response(char *bytes, size_t size, size_t count, void *context)
{
    struct response *response = context;
    size_t kept_size = MIN(size * count, sizeof response->body - 1 - response->size);
    memcpy(response->body + response->size, bytes, kept_size);
    response->size += kept_size;
    return size * count;
}

static bool check_response(CURL *transfer, CURLcode code, const struct response *response,
                           bool *is_retryable, struct error *error)
{
    long status = 0;
    GET_CURL_FUNCTION(curl_easy_getinfo)(transfer, CURLINFO_RESPONSE_CODE, &status);
    if (code != CURLE_OK) {
        *is_retryable = code != CURLE_URL_MALFORMAT;
        return fail(error, "cannot push: %s; check the URL and the server",
                    GET_CURL_FUNCTION(curl_easy_strerror)(code));
    }
    return push_check_response(status, response->body, is_retryable, error);
}

static bool post_profile(const struct report *report, const char *body, size_t size,
                         bool *is_retryable, struct error *error)
{
    struct curl_slist *headers =
        GET_CURL_FUNCTION(curl_slist_append)(nullptr, "Content-Type: application/octet-stream");
    headers = GET_CURL_FUNCTION(curl_slist_append)(headers, "Expect:");
    CURL *transfer = GET_CURL_FUNCTION(curl_easy_init)();
    bool sent = (transfer || fail(error, "curl_easy_init failed; reinstall " LIBRARY)) &&
                add_header(&headers, "Authorization: Bearer ", "CSAMP_PUSH_TOKEN", error) &&
                add_header(&headers, "X-Scope-OrgID: ", "CSAMP_PUSH_TENANT", error);
    if (sent) {
        AUTO_FREE char *url = format_ingest_url(report, transfer);
        auto set_option = GET_CURL_FUNCTION(curl_easy_setopt);
        set_option(transfer, CURLOPT_URL, url);
        set_option(transfer, CURLOPT_HTTPHEADER, headers);
        set_option(transfer, CURLOPT_USERAGENT, "csamp/" CSAMP_VERSION);
        set_option(transfer, CURLOPT_POSTFIELDS, body);
        set_option(transfer, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)size);
        set_option(transfer, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_SECONDS);
        set_option(transfer, CURLOPT_TIMEOUT, TIMEOUT_SECONDS);
        struct response response = {};
        set_option(transfer, CURLOPT_WRITEFUNCTION, append_response);
        set_option(transfer, CURLOPT_WRITEDATA, &response);
        sent = check_response(transfer, GET_CURL_FUNCTION(curl_easy_perform)(transfer), &response,
                              is_retryable, error);
    }
    GET_CURL_FUNCTION(curl_easy_cleanup)(transfer);
    GET_CURL_FUNCTION(curl_slist_free_all)(headers);
    return sent;
}

static bool post_part(const struct report *report, const struct pprof_part *part,
                      size_t *uncompressed_size, bool *is_retryable, struct error *error)
{
    AUTO_FREE char *body = nullptr;
    size_t size = 0;
    FILE *memory_stream = open_memstream(&body, &size);
    if (!memory_stream)
        return fail(error, "out of memory");
    *uncompressed_size = pprof_write_part(&report->model, part, memory_stream);
    return (fclose(memory_stream) == 0 || fail(error, "out of memory")) &&
           post_profile(report, body, size, is_retryable, error);
}

/* `state_fd` is the recorder's state file, or -1. */
static bool post_parts(const struct report *report, struct push_state *state, int state_fd,
                       bool *is_retryable, struct error *error)
{
    AUTO_ARRAY pprof_part_array parts = {};
    push_split_profile(&report->model, &parts);
    if (state->accepted_request_count > parts.count)
        return fail(error, "cannot skip %" PRIu32 " requests, because the profile has only %zu",
                    state->accepted_request_count, parts.count);
    AUTO_FREE bool *is_thread_merged = push_admit_series(&report->model, state, get_monotonic_ns());
    while (state->accepted_request_count < parts.count) {
        struct pprof_part *part = &parts.items[state->accepted_request_count];
        part->is_thread_merged = is_thread_merged;
        size_t size = 0;
        bool is_accepted = post_part(report, part, &size, is_retryable, error);
        state->accepted_request_count += is_accepted;
        if (state_fd >= 0 && !push_state_write(state_fd, state, error))
            return false;
        if (!is_accepted)
            return false;
        const struct timespec delay = ns_to_timespec(push_compute_delay_ns(size));
        if (state->accepted_request_count < parts.count)
            nanosleep(&delay, nullptr);
    }
    return true;
}

/* Sets *state_fd to the descriptor in PUSH_STATE_FD_VARIABLE and reads it, if that is set. */
static bool load_state(struct push_state *state, int *state_fd, struct error *error)
{
    const char *value = getenv(PUSH_STATE_FD_VARIABLE);
    uint64_t fd;
    if (!value)
        return true;
    if (!parse_count(PUSH_STATE_FD_VARIABLE, value, 0, INT32_MAX, &fd, error))
        return false;
    *state_fd = (int)fd;
    return push_state_read(*state_fd, state, error);
}

bool push_report(struct report *report, bool *is_retryable, struct error *error)
{
    *is_retryable = false;
    if (!report->model.has_clock)
        return fail(error, "--push requires timestamps, and a classic profile has no clock");
    if (!report->model.total.weight)
        return true;
    library = dlopen(LIBRARY, RTLD_LAZY);
    if (!library)
        return fail(error, "--push needs libcurl: %s; install it", dlerror());
    struct push_state state = {.accepted_request_count = report->request->skipped_request_count};
    int state_fd = -1;
    if (!load_state(&state, &state_fd, error))
        return false;
    if (post_parts(report, &state, state_fd, is_retryable, error))
        return true;
    if (state_fd >= 0 || !state.accepted_request_count || !*is_retryable)
        return false;
    const struct error cause = *error;
    return fail(error,
                "%s; part of the profile was accepted, so retry with --skip-requests %" PRIu32,
                cause.message, state.accepted_request_count);
}
