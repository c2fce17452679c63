#include "report/format/json.h"

#include "common/base/text.h"
#include "report/format/digits.h"

#include <inttypes.h>
#include <math.h>

/* Members down to this depth start a new line, so that a listing has one row per line. */
static constexpr int MAX_LINE_BREAK_DEPTH = 2;
static constexpr int BLOCK_BYTES = 16;

static void flush_buffer(struct json *json)
{
    fwrite(json->buffer, 1, json->buffered_size, json->file);
    json->buffered_size = 0;
}

/* Returns the end of the buffered text, after which `size` bytes are free. */
static char *reserve_bytes(struct json *json, size_t size)
{
    if (size > sizeof json->buffer - json->buffered_size)
        flush_buffer(json);
    return json->buffer + json->buffered_size;
}

static void write_byte(struct json *json, char byte)
{
    *reserve_bytes(json, 1) = byte;
    json->buffered_size++;
}

static void write_bytes(struct json *json, const char *bytes, size_t size)
{
    for (; size > sizeof json->buffer; size--)
        write_byte(json, *bytes++);
    memcpy(reserve_bytes(json, size), bytes, size);
    json->buffered_size += size;
}

static void write_digits(struct json *json, uint64_t count)
{
    char *end = write_decimal_digits(reserve_bytes(json, MAX_COUNT_DIGITS), count);
    json->buffered_size = (size_t)(end - json->buffer);
}

/* It has no branches, so that a loop over a block is vectorized. */
static inline bool needs_escape(const char *cursor)
{
    uint8_t byte = (uint8_t)cursor[0], next = (uint8_t)cursor[1];
    int is_tag_start = (byte == '<') & ((next == '/') | (next == '!'));
    return (byte < ' ') | (byte > '~') | (byte == '"') | (byte == '\\') | is_tag_start;
}

/* Returns the number of bytes from `text` that need no escape. `end` is its terminator. */
static size_t count_unescaped_bytes(const char *text, const char *end)
{
    const char *cursor = text;
    for (; end - cursor >= BLOCK_BYTES; cursor += BLOCK_BYTES) {
        uint8_t has_escape = 0;
        for (int i = 0; i < BLOCK_BYTES; i++)
            has_escape |= needs_escape(cursor + i);
        if (has_escape)
            break;
    }
    while (cursor < end && !needs_escape(cursor))
        cursor++;
    return (size_t)(cursor - text);
}

/* Writes the character at `text`, and returns its length in `text`. */
static size_t write_escaped_character(struct json *json, const char *text)
{
    uint32_t code_point;
    size_t length = utf8_decode(text, &code_point);
    char escaped[sizeof "\\u0000"];
    if (!length)
        snprintf(escaped, sizeof escaped, "\\\\x%02x", (uint8_t)*text);
    else if (code_point == '"' || code_point == '\\')
        snprintf(escaped, sizeof escaped, "\\%c", *text);
    else if (code_point <= 0xffff)
        snprintf(escaped, sizeof escaped, "\\u%04" PRIx32, code_point);
    else
        snprintf(escaped, sizeof escaped, "%.4s", text);
    write_bytes(json, escaped, strlen(escaped));
    return MAX(length, 1);
}

static void write_quoted_string(struct json *json, const char *text)
{
    write_byte(json, '"');
    for (const char *end = text + strlen(text); text < end;) {
        size_t length = count_unescaped_bytes(text, end);
        write_bytes(json, text, length);
        text += length;
        if (*text)
            text += write_escaped_character(json, text);
    }
    write_byte(json, '"');
}

static void write_key(struct json *json, const char *key)
{
    write_byte(json, '"');
    write_bytes(json, key, strlen(key));
    write_bytes(json, "\": ", strlen("\": "));
}

static inline void begin_value(struct json *json, const char *key, bool is_container)
{
    if (json->after_value)
        write_byte(json, ',');
    if (json->depth == 1 || (json->depth == MAX_LINE_BREAK_DEPTH && is_container))
        write_byte(json, '\n');
    else if (json->after_value && key)
        write_byte(json, ' ');
    if (key)
        write_key(json, key);
    json->after_value = !is_container;
}

static void begin_container(struct json *json, const char *key, char bracket)
{
    begin_value(json, key, true);
    write_byte(json, bracket);
    json->depth++;
}

static void end_container(struct json *json, char bracket)
{
    write_byte(json, bracket);
    json->after_value = true;
    if (--json->depth)
        return;
    write_byte(json, '\n');
    flush_buffer(json);
}

void json_begin_object(struct json *json, const char *key)
{
    begin_container(json, key, '{');
}

void json_end_object(struct json *json)
{
    end_container(json, '}');
}

void json_begin_array(struct json *json, const char *key)
{
    begin_container(json, key, '[');
}

void json_end_array(struct json *json)
{
    end_container(json, ']');
}

static void write_literal(struct json *json, const char *key, const char *literal)
{
    begin_value(json, key, false);
    write_bytes(json, literal, strlen(literal));
}

void json_write_string(struct json *json, const char *key, const char *text)
{
    if (!text) {
        write_literal(json, key, "null");
        return;
    }
    begin_value(json, key, false);
    write_quoted_string(json, text);
}

void json_write_count(struct json *json, const char *key, uint64_t count)
{
    begin_value(json, key, false);
    write_digits(json, count);
}

void json_write_difference(struct json *json, const char *key, uint64_t minuend,
                           uint64_t subtrahend)
{
    begin_value(json, key, false);
    if (minuend < subtrahend)
        write_byte(json, '-');
    write_digits(json, MAX(minuend, subtrahend) - MIN(minuend, subtrahend));
}

void json_write_counts(struct json *json, const char *key, const uint32_t *counts, size_t length)
{
    json_begin_array(json, key);
    for (size_t i = 0; i < length; i++)
        json_write_count(json, nullptr, counts[i]);
    json_end_array(json);
}

void json_write_formatted_array(struct json *json, const char *key, const char *elements,
                                size_t size)
{
    json_begin_array(json, key);
    write_bytes(json, elements, size);
    json_end_array(json);
}

void json_write_number(struct json *json, const char *key, double number, int decimals)
{
    write_literal(json, key,
                  isfinite(number) ? digits_format_trimmed(number, decimals).text : "null");
}

void json_write_seconds(struct json *json, const char *key, uint64_t duration_ns)
{
    json_write_number(json, key, (double)duration_ns / 1e9, 9);
}

void json_write_bool(struct json *json, const char *key, bool value)
{
    write_literal(json, key, value ? "true" : "false");
}
