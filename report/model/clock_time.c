#include "report/model/clock_time.h"

#include "common/os/os.h"

#include <ctype.h>
#include <time.h>

static constexpr int64_t SECONDS_PER_DAY = 86400;
static constexpr int MIN_YEAR = 1970;
static constexpr int MAX_YEAR = 2500;

/* These advance *text only if they succeed. */

static bool consume_character(const char **text, const char *accepted)
{
    bool is_next = **text && strchr(accepted, **text);
    *text += is_next;
    return is_next;
}

static bool consume_number(const char **text, int max_digits, int max, int *value)
{
    int length = 0;
    for (*value = 0; length < max_digits && isdigit((unsigned char)(*text)[length]); length++)
        *value = *value * 10 + (*text)[length] - '0';
    bool is_valid = length && *value <= max;
    *text += is_valid ? length : 0;
    return is_valid;
}

/* `month` is from 1 to 12. The year starts in March here, so that a leap day is last. */
static int64_t count_days_since_1970(int year, int month, int day)
{
    constexpr int DAYS_BEFORE_1970 = 719468;
    int march_year = year - (month <= 2), march_month = (month + 9) % 12;
    return 365LL * march_year + march_year / 4 - march_year / 100 + march_year / 400 +
           (153 * march_month + 2) / 5 + day - 1 - DAYS_BEFORE_1970;
}

static int64_t convert_utc_fields(const struct tm *fields)
{
    return count_days_since_1970(fields->tm_year + 1900, fields->tm_mon + 1, fields->tm_mday) *
               SECONDS_PER_DAY +
           fields->tm_hour * 3600LL + fields->tm_min * 60LL + fields->tm_sec;
}

static bool parse_date(struct clock_time *time, const char **text)
{
    return consume_number(text, 4, MAX_YEAR, &time->year) && time->year >= MIN_YEAR &&
           consume_character(text, "-") && consume_number(text, 2, 12, &time->month) &&
           time->month && consume_character(text, "-") && consume_number(text, 2, 31, &time->day) &&
           time->day &&
           count_days_since_1970(time->year, time->month, time->day) <
               count_days_since_1970(time->year + time->month / 12, time->month % 12 + 1, 1) &&
           consume_character(text, "T ");
}

static bool parse_time_of_day(struct clock_time *time, const char **text)
{
    if (!consume_number(text, 2, 23, &time->hour) || !consume_character(text, ":") ||
        !consume_number(text, 2, 59, &time->minute))
        return false;
    if (!consume_character(text, ":"))
        return true;
    if (!consume_number(text, 2, 60, &time->second))
        return false;
    if (consume_character(text, ".,"))
        for (uint32_t scale = NS_PER_SECOND / 10; isdigit((unsigned char)**text); scale /= 10)
            time->nanosecond += scale * (uint32_t)(*(*text)++ - '0');
    return true;
}

static bool parse_utc_offset(struct clock_time *time, const char *text)
{
    consume_character(&text, " ");
    time->has_utc_offset = *text;
    if (!*text || strcmp(text, "Z") == 0 || strcmp(text, "UTC") == 0)
        return true;
    int sign = *text == '-' ? -1 : 1, hours, minutes = 0;
    if (!consume_character(&text, "+-") || !consume_number(&text, 2, 23, &hours) ||
        ((consume_character(&text, ":") || *text) && !consume_number(&text, 2, 59, &minutes)))
        return false;
    time->utc_offset_minutes = sign * (hours * 60 + minutes);
    return !*text;
}

bool clock_time_parse(struct clock_time *time, const char *option, const char *text,
                      struct error *error)
{
    const char *rest = text;
    *time = (struct clock_time){.is_set = true, .has_date = text[strcspn(text, "-:")] == '-'};
    return ((!time->has_date || parse_date(time, &rest)) && parse_time_of_day(time, &rest) &&
            parse_utc_offset(time, rest)) ||
           fail(error,
                "%s takes seconds, or a clock time such as 14:03:22.5 or 2026-05-04T14:03:22Z, "
                "not '%s'",
                option, text);
}

uint64_t profile_get_start_unix_ns(const struct profile *profile)
{
    uint64_t start_ns = UINT64_MAX;
    array_for_each(recording, &profile->recordings)
        start_ns = MIN(start_ns, recording->start_unix_ns);
    return start_ns;
}

uint64_t profile_get_end_unix_ns(const struct profile *profile)
{
    uint64_t end_ns = 0;
    array_for_each(recording, &profile->recordings)
        end_ns = MAX(end_ns, recording->start_unix_ns + recording->duration_ns);
    return end_ns;
}

static struct tm get_local_fields(int64_t unix_seconds)
{
    const struct tm *fields = localtime(&(time_t){(time_t)unix_seconds});
    return fields ? *fields : (struct tm){.tm_year = 70, .tm_mday = 1};
}

/* Returns `time` on the date in `fields`, in seconds since 1970. */
static int64_t convert_on_date(const struct clock_time *time, struct tm fields)
{
    fields.tm_hour = time->hour;
    fields.tm_min = time->minute;
    fields.tm_sec = time->second;
    fields.tm_isdst = -1;
    return time->has_utc_offset ? convert_utc_fields(&fields) - time->utc_offset_minutes * 60LL
                                : (int64_t)mktime(&fields);
}

static int64_t convert_on_nearest_date(const struct clock_time *time, const struct profile *profile)
{
    int64_t start = (int64_t)(profile_get_start_unix_ns(profile) / NS_PER_SECOND);
    int64_t end = (int64_t)(profile_get_end_unix_ns(profile) / NS_PER_SECOND);
    int64_t nearest = 0, min_distance = INT64_MAX;
    for (int day_offset = -2; day_offset <= 2; day_offset++) {
        struct tm date = get_local_fields(start);
        date.tm_mday += day_offset;
        int64_t seconds = convert_on_date(time, date);
        int64_t distance = MAX(0, MAX(start - seconds, seconds - end));
        if (distance < min_distance) {
            min_distance = distance;
            nearest = seconds;
        }
    }
    return nearest;
}

uint64_t clock_time_resolve(const struct clock_time *time, const struct profile *profile)
{
    struct tm date = {
        .tm_year = time->year - 1900, .tm_mon = time->month - 1, .tm_mday = time->day};
    int64_t seconds =
        time->has_date ? convert_on_date(time, date) : convert_on_nearest_date(time, profile);
    return (uint64_t)MAX(seconds, 0) * NS_PER_SECOND + time->nanosecond;
}

struct clock_text format_clock_time(uint64_t unix_ns, enum clock_style style)
{
    int64_t seconds = (int64_t)(unix_ns / NS_PER_SECOND);
    struct tm fields = get_local_fields(seconds);
    char date[16], time_of_day[16];
    strftime(date, sizeof date, "%Y-%m-%d", &fields);
    strftime(time_of_day, sizeof time_of_day, "%H:%M:%S", &fields);
    unsigned milliseconds = (unsigned)(unix_ns % NS_PER_SECOND / NS_PER_MS);
    int offset_minutes = (int)((convert_utc_fields(&fields) - seconds) / 60);
    struct clock_text result;
    if (style == CLOCK_STYLE_TIME)
        snprintf(result.text, sizeof result.text, "%s.%03u", time_of_day, milliseconds);
    else
        snprintf(result.text, sizeof result.text, "%s%s%s.%03u%s%c%02d:%02d", date,
                 style == CLOCK_STYLE_FULL ? " " : "T", time_of_day, milliseconds,
                 style == CLOCK_STYLE_FULL ? " " : "", offset_minutes < 0 ? '-' : '+',
                 abs(offset_minutes) / 60, abs(offset_minutes) % 60);
    return result;
}
