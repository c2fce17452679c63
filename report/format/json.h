/* A streaming JSON writer that inserts the separators. Each function takes the value's `key`, which
 * is nullptr in an array and at the top level. A key is not escaped, so it must be a constant. */
#ifndef CSAMP_REPORT_FORMAT_JSON_H
#define CSAMP_REPORT_FORMAT_JSON_H

#include <stdint.h>
#include <stdio.h>

/* Set `file` and zero the rest. The top-level value must be an object or an array, whose end
 * flushes `buffer` to `file`. */
struct json {
    FILE *file;
    unsigned depth;
    bool after_value;
    size_t buffered_size;
    char buffer[1 << 14];
};

void json_begin_object(struct json *json, const char *key);
void json_end_object(struct json *json);
void json_begin_array(struct json *json, const char *key);
void json_end_array(struct json *json);

/* Accepts any bytes; invalid UTF-8 is written as the text \xNN. Control characters, "</" and "<!"
 * are escaped, so the output cannot control a terminal or close an HTML script element. Writes null
 * if `text` is nullptr. */
void json_write_string(struct json *json, const char *key, const char *text);
void json_write_count(struct json *json, const char *key, uint64_t count);
/* Writes `minuend` - `subtrahend`, which may be negative. */
void json_write_difference(struct json *json, const char *key, uint64_t minuend,
                           uint64_t subtrahend);
/* Writes an array whose contents are the `size` bytes of JSON text at `elements`. */
void json_write_formatted_array(struct json *json, const char *key, const char *elements,
                                size_t size);
/* Writes `counts` as a complete array. */
void json_write_counts(struct json *json, const char *key, const uint32_t *counts, size_t length);
/* Writes at most `decimals` decimal places. NAN and infinities are written as null. */
void json_write_number(struct json *json, const char *key, double number, int decimals);
void json_write_seconds(struct json *json, const char *key, uint64_t duration_ns);
void json_write_bool(struct json *json, const char *key, bool value);

#endif
