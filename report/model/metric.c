#include "report/model/metric.h"

#include <stdio.h>

const char *get_weight_heading(enum metric metric)
{
    static const char *const headings[METRIC_COUNT] = {"seconds", "allocated", "live", "at peak",
                                                       "faults"};
    return headings[metric];
}

static struct weight_text format_with_suffix(enum metric metric, double weight, const char *suffix)
{
    static const char *const byte_units[] = {" B", " KiB", " MiB", " GiB", " TiB", " PiB"};
    const char *unit = "";
    int decimals = 0;
    if (metric == METRIC_TIME) {
        weight /= 1e9;
        decimals = 3;
    } else if (is_heap_metric(metric)) {
        size_t index = 0;
        for (; weight >= 999.5 && index + 1 < COUNT_OF(byte_units); index++)
            weight /= 1024;
        unit = byte_units[index];
        decimals = !index || weight >= 99.95 ? 0 : weight >= 9.995 ? 1 : 2;
    }
    struct weight_text result;
    snprintf(result.text, sizeof result.text, "%.*f%s%s", decimals, weight, unit, suffix);
    return result;
}

struct weight_text format_weight(enum metric metric, double weight)
{
    return format_with_suffix(metric, weight, "");
}

struct weight_text format_weight_with_unit(enum metric metric, double weight)
{
    const char *unit = metric == METRIC_TIME ? " s" : "";
    if (metric == METRIC_FAULTS)
        unit = weight == 1 ? " page fault" : " page faults";
    return format_with_suffix(metric, weight, unit);
}

struct weight_text describe_weight(enum metric metric, bool is_wall_time, double weight)
{
    static const char *const suffixes[] = {[METRIC_TIME] = " s of CPU time",
                                           [METRIC_ALLOCATED] = " allocated",
                                           [METRIC_LIVE] = " live at the end",
                                           [METRIC_PEAK] = " live at the peak"};
    if (metric == METRIC_FAULTS)
        return format_weight_with_unit(metric, weight);
    return format_with_suffix(metric, weight, is_wall_time ? " s of wall time" : suffixes[metric]);
}
