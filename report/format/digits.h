/* Fast number formatting. Large reports contain millions of numbers, and printf would dominate
 * their run time. */
#ifndef CSAMP_REPORT_FORMAT_DIGITS_H
#define CSAMP_REPORT_FORMAT_DIGITS_H

#include <stdint.h>

/* Returned by value, so that `digits_format_count(n).text` can be an argument. */
struct digits {
    char text[32];
};

struct digits digits_format_count(uint64_t count);

static constexpr int MAX_COUNT_DIGITS = 20;

/* Writes `count` to `buffer` without a terminator. Returns the end of the digits. */
char *write_decimal_digits(char *buffer, uint64_t count);

/* These format a finite `number` with `decimals` (at most 9) decimal places, with or without
 * trailing zeros. */
struct digits digits_format_fixed(double number, int decimals);
struct digits digits_format_trimmed(double number, int decimals);

#endif
