/* Converts between wall-clock times and offsets in a recording. */
#ifndef CSAMP_REPORT_MODEL_CLOCK_TIME_H
#define CSAMP_REPORT_MODEL_CLOCK_TIME_H

#include "common/profile/profile.h"

/* A time as the user wrote it. A zeroed one is unset. */
struct clock_time {
    bool is_set, has_date, has_utc_offset;
    int year, month, day, hour, minute, second;
    uint32_t nanosecond;
    int utc_offset_minutes;
};

/* Parses "[YYYY-MM-DD{T, space}]HH:MM[:SS[.FRACTION]][Z, UTC or +HH[:MM]]" as the value of
 * `option`. */
[[nodiscard]] bool clock_time_parse(struct clock_time *time, const char *option, const char *text,
                                    struct error *error);

/* Returns `time` in nanoseconds since 1970. Without a date, it is on the day that puts it nearest
 * to the recordings of `profile`. Without an offset, it is local time. */
uint64_t clock_time_resolve(const struct clock_time *time, const struct profile *profile);

/* Returns the earliest start and the latest end of the recordings, in nanoseconds since 1970. */
uint64_t profile_get_start_unix_ns(const struct profile *profile);
uint64_t profile_get_end_unix_ns(const struct profile *profile);

/* Converts `time_ns`, an offset in the recording of `thread`. */
static inline uint64_t profile_get_unix_ns(const struct profile *profile, thread_id thread,
                                           uint64_t time_ns)
{
    return profile->recordings.items[profile->threads.items[thread].recording].start_unix_ns +
           time_ns;
}

enum clock_style {
    CLOCK_STYLE_TIME, /* 14:03:22.120 */
    CLOCK_STYLE_FULL, /* 2026-05-04 14:03:22.120 +02:00 */
    CLOCK_STYLE_ISO,  /* 2026-05-04T14:03:22.120+02:00 */
};

/* Returned by value, so that `text` can be an argument. */
struct clock_text {
    char text[64];
};

/* Formats `unix_ns` as local time. */
struct clock_text format_clock_time(uint64_t unix_ns, enum clock_style style);

#endif
