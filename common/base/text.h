/* Escaping, matching and parsing of untrusted text. */
#ifndef CSAMP_COMMON_BASE_TEXT_H
#define CSAMP_COMMON_BASE_TEXT_H

#include "common/base/memory.h"

#include <stdint.h>
#include <string.h>

/* Decodes the UTF-8 character at `text` into *code_point. Returns its length, or 0 if invalid. */
size_t utf8_decode(const char *text, uint32_t *code_point);

/* Returns the length of the prefix of `text` that has only printable ASCII characters. */
size_t count_printable_ascii(const char *text);

/* Returns a copy of `text` that is valid UTF-8 and safe to print to a terminal: control characters,
 * bidirectional overrides and invalid bytes become \xNN. The caller frees it. */
char *text_escape(const char *text);

/* Parsers call it at every byte of a name, so the usual mismatch makes no library call. */
static inline bool text_starts_with(const char *text, const char *prefix)
{
    return !*prefix || (*text == *prefix && strncmp(text, prefix, strlen(prefix)) == 0);
}

bool text_starts_with_any(const char *text, const char *const *prefixes, size_t prefix_count);
bool text_ends_with(const char *text, const char *suffix);

/* Returns `text` without a leading UTF-8 byte-order mark. */
const char *text_skip_bom(const char *text);

/* Writes two lower-case hex digits per byte and a NUL to `text`, which needs 2 * size + 1 bytes. */
void format_hex(char *text, const uint8_t *bytes, size_t size);

/* Returns the part of `path` after the last slash or backslash. */
const char *path_get_basename(const char *path);

/* These parse `text` as an option's value. `option` is its name in errors, such as "-F". */
[[nodiscard]] bool parse_count(const char *option, const char *text, uint64_t min, uint64_t max,
                               uint64_t *value, struct error *error);
[[nodiscard]] bool parse_seconds(const char *option, const char *text, uint64_t *duration_ns,
                                 struct error *error);
[[nodiscard]] bool parse_milliseconds(const char *option, const char *text, uint64_t *duration_ns,
                                      struct error *error);

#endif
