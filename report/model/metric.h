/* What the weight of a sample measures, and its text. No view formats a weight by itself. */
#ifndef CSAMP_REPORT_MODEL_METRIC_H
#define CSAMP_REPORT_MODEL_METRIC_H

#include "common/profile/profile.h"

enum metric {
    METRIC_TIME,      /* nanoseconds */
    METRIC_ALLOCATED, /* bytes */
    METRIC_LIVE,      /* bytes that were never freed */
    METRIC_PEAK,      /* bytes that were live when their sum was largest */
    METRIC_FAULTS,
    METRIC_COUNT,
};

static inline bool is_heap_metric(enum metric metric)
{
    return metric >= METRIC_ALLOCATED && metric <= METRIC_PEAK;
}

/* Returns the option of csamp-report that selects `metric`, or "" for METRIC_TIME. */
static inline const char *get_metric_option(enum metric metric)
{
    static const char *const options[METRIC_COUNT] = {"", "--heap", "--heap-live", "--heap-peak",
                                                      "--page-faults"};
    return options[metric];
}

/* Returns the noun in phrases such as "self time". */
static inline const char *get_metric_noun(enum metric metric)
{
    return metric == METRIC_TIME ? "time" : metric == METRIC_FAULTS ? "faults" : "bytes";
}

static inline bool recording_has_metric(const struct recording *recording, enum metric metric)
{
    return metric == METRIC_TIME ||
           recording->flags & (metric == METRIC_FAULTS ? RECORDED_PAGE_FAULTS : RECORDED_HEAP);
}

/* Returned by value, so that `text` can be an argument. */
struct weight_text {
    char text[80];
};

/* Returns the heading of a column of weights: "seconds", "allocated" and so on. */
const char *get_weight_heading(enum metric metric);

/* Returns "1.250", "12.5 MiB" or "300", for a column under get_weight_heading. */
struct weight_text format_weight(enum metric metric, double weight);
/* Returns "1.250 s", "12.5 MiB" or "300 page faults". */
struct weight_text format_weight_with_unit(enum metric metric, double weight);
/* Returns "1.250 s of CPU time", "12.5 MiB allocated" or "300 page faults". */
struct weight_text describe_weight(enum metric metric, bool is_wall_time, double weight);

#endif
