/* The settings and state of --push, shared by csamp and csamp-report. */
#ifndef CSAMP_COMMON_PROTOCOL_PUSH_SETTINGS_H
#define CSAMP_COMMON_PROTOCOL_PUSH_SETTINGS_H

#include "common/base/memory.h"

#include <stdint.h>

#define PUSH_URL_VARIABLE "CSAMP_PUSH_URL" /* read for `--push -` */
constexpr int EXIT_PUSH_RETRYABLE = 3;     /* exit status of csamp-report: a retry may succeed */

/* Pyroscope rejects a profile that started over an hour ago, and a window takes time to send. */
constexpr int MAX_PUSH_WINDOW_SECONDS = 59 * 60;

/* The label sets that one recorder may keep active. Pyroscope allows 5,000 for all its clients. */
constexpr int MAX_PUSH_SERIES = 100;

/* What persists between the csamp-report processes of one recorder. It is the content of a file
 * that the recorder opens, and whose descriptor it names in this variable. */
#define PUSH_STATE_FD_VARIABLE "CSAMP_PUSH_STATE_FD"

struct push_state {
    uint32_t accepted_request_count; /* of the current window, in this and earlier attempts */
    struct push_series {
        uint64_t expiry_ns; /* on the monotonic clock; after it, the slot is free */
        uint32_t label_hash;
    } series[MAX_PUSH_SERIES];
};

/* An empty file reads as a zeroed state. */
[[nodiscard]] bool push_state_read(int fd, struct push_state *state, struct error *error);
[[nodiscard]] bool push_state_write(int fd, const struct push_state *state, struct error *error);

/* The characters that Pyroscope allows in a label's key. */
#define LABEL_KEY_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

/* Returns a copy of the URL, which the caller frees. If `argument` may hold credentials it is
 * overwritten, because any user can read a command line. Error messages never quote the URL. */
[[nodiscard]] char *push_extract_url(char *argument, struct error *error);

[[nodiscard]] bool push_validate_label(const char *label, struct error *error);

#endif
