#include "report/format/digits.h"

#include <stdio.h>

/* Formats units / 10^decimals. */
static struct digits format_scaled_integer(uint64_t units, int decimals, bool negative)
{
    struct digits digits;
    char reversed[sizeof digits.text];
    size_t length = 0;
    for (int position = 0; units || position <= decimals; position++, units /= 10) {
        if (decimals && position == decimals)
            reversed[length++] = '.';
        reversed[length++] = (char)('0' + units % 10);
    }
    char *next = digits.text;
    if (negative)
        *next++ = '-';
    while (length)
        *next++ = reversed[--length];
    *next = '\0';
    return digits;
}

static const uint64_t powers_of_ten[MAX_COUNT_DIGITS] = {1,
                                                         10,
                                                         100,
                                                         1'000,
                                                         10'000,
                                                         100'000,
                                                         1'000'000,
                                                         10'000'000,
                                                         100'000'000,
                                                         1'000'000'000,
                                                         10'000'000'000,
                                                         100'000'000'000,
                                                         1'000'000'000'000,
                                                         10'000'000'000'000,
                                                         100'000'000'000'000,
                                                         1'000'000'000'000'000,
                                                         10'000'000'000'000'000,
                                                         100'000'000'000'000'000,
                                                         1'000'000'000'000'000'000,
                                                         10'000'000'000'000'000'000U};

static int count_decimal_digits(uint64_t count)
{
    /* 1233 / 4096 approximates log10(2). The estimate is the result, or one less. */
    int estimate = (64 - __builtin_clzll(count | 1)) * 1233 / 4096;
    return estimate + ((count | 1) >= powers_of_ten[estimate]);
}

char *write_decimal_digits(char *buffer, uint64_t count)
{
    char *end = buffer + count_decimal_digits(count);
    for (char *digit = end; digit > buffer; count /= 10)
        *--digit = (char)('0' + count % 10);
    return end;
}

struct digits digits_format_count(uint64_t count)
{
    struct digits digits;
    *write_decimal_digits(digits.text, count) = '\0';
    return digits;
}

static struct digits format_rounded_number(double number, int decimals, bool trim)
{
    double scaled = (number < 0 ? -number : number) * (double)powers_of_ten[decimals] + 0.5;
    if (scaled >= 1e19) {
        struct digits digits;
        snprintf(digits.text, sizeof digits.text, "%.15g", number);
        return digits;
    }
    uint64_t units = (uint64_t)scaled;
    for (; trim && decimals && units % 10 == 0; decimals--)
        units /= 10;
    return format_scaled_integer(units, decimals, number < 0 && units);
}

struct digits digits_format_fixed(double number, int decimals)
{
    return format_rounded_number(number, decimals, false);
}

struct digits digits_format_trimmed(double number, int decimals)
{
    return format_rounded_number(number, decimals, true);
}
