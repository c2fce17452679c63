#include "common/base/text.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

size_t utf8_decode(const char *text, uint32_t *code_point)
{
    static const uint32_t min_code_points[] = {0, 0, 0x80, 0x800, 0x10000};
    const uint8_t *bytes = (const uint8_t *)text;
    *code_point = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
        return 0;
    size_t length = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    uint32_t value = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (bytes[i] & 0x3f);
    }
    *code_point = value;
    bool surrogate = value >= 0xd800 && value <= 0xdfff;
    return value < min_code_points[length] || value > 0x10ffff || surrogate ? 0 : length;
}

static bool is_control_character(uint32_t code_point)
{
    return code_point < 0x20 || (code_point >= 0x7f && code_point < 0xa0) ||
           (code_point >= 0x2028 && code_point <= 0x202e) ||
           (code_point >= 0x2066 && code_point <= 0x2069);
}

size_t count_printable_ascii(const char *text)
{
    size_t count = 0;
    while (text[count] >= ' ' && text[count] <= '~')
        count++;
    return count;
}

char *text_escape(const char *text)
{
    if (!text[count_printable_ascii(text)])
        return string_copy(text);
    char *copy = allocate(strlen(text) + 1, 4), *next = copy;
    while (*text) {
        uint32_t code_point;
        size_t length = utf8_decode(text, &code_point);
        if (length && !is_control_character(code_point)) {
            memcpy(next, text, length);
            next += length;
            text += length;
        } else {
            next += snprintf(next, sizeof "\\x00", "\\x%02x", (uint8_t)*text++);
        }
    }
    return copy;
}

bool text_starts_with_any(const char *text, const char *const *prefixes, size_t prefix_count)
{
    while (prefix_count--)
        if (text_starts_with(text, prefixes[prefix_count]))
            return true;
    return false;
}

bool text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

const char *text_skip_bom(const char *text)
{
    static const char bom[] = "\xef\xbb\xbf";
    return text_starts_with(text, bom) ? text + strlen(bom) : text;
}

void format_hex(char *text, const uint8_t *bytes, size_t size)
{
    *text = '\0';
    for (size_t i = 0; i < size; i++)
        snprintf(text + 2 * i, 3, "%02x", bytes[i]);
}

const char *path_get_basename(const char *path)
{
    const char *base = path;
    for (; *path; path++)
        if (*path == '/' || *path == '\\')
            base = path + 1;
    return base;
}

bool parse_count(const char *option, const char *text, uint64_t min, uint64_t max, uint64_t *value,
                 struct error *error)
{
    char *end;
    errno = 0;
    *value = strtoull(text, &end, 10);
    if (!isdigit((uint8_t)*text) || *end || errno || *value < min || *value > max)
        return fail(error, "%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'",
                    option, min, max, text);
    return true;
}

bool parse_seconds(const char *option, const char *text, uint64_t *duration_ns, struct error *error)
{
    static const struct {
        const char *suffix;
        double seconds;
    } units[] = {{"", 1}, {"ms", 1e-3}, {"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}};
    char *end;
    double seconds = strtod(text, &end);
    bool has_number = end != text, is_unit_known = false;
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (strcmp(end, units[i].suffix) == 0) {
            seconds *= units[i].seconds;
            is_unit_known = true;
        }
    if (!has_number || !is_unit_known || !(seconds >= 0 && seconds <= 1e9))
        return fail(error,
                    "%s takes a number of seconds, such as 2 or 0.5, or a duration such as 500ms, "
                    "2m or 1h, not '%s'",
                    option, text);
    *duration_ns = (uint64_t)(seconds * 1e9 + 0.5);
    return true;
}

bool parse_milliseconds(const char *option, const char *text, uint64_t *duration_ns,
                        struct error *error)
{
    char *end;
    double ms = strtod(text, &end);
    if ((*end && strcmp(end, "ms") != 0) || !(ms >= 1e-6 && ms <= 1e9))
        return fail(error, "%s takes milliseconds, such as 16.7, not '%s'", option, text);
    *duration_ns = (uint64_t)(ms * 1e6 + 0.5);
    return true;
}
