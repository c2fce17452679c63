/* Writes weights to listings and JSON, in the unit of their metric. */
#ifndef CSAMP_REPORT_FORMAT_WEIGHT_H
#define CSAMP_REPORT_FORMAT_WEIGHT_H

#include "report/format/listing.h"
#include "report/model/metric.h"

/* The JSON and CSV key of a weight, such as "self_seconds". `prefix` is a string literal. */
#define WEIGHT_KEY(metric, prefix)                                                                 \
    ((const char *const[METRIC_COUNT]){prefix "seconds", prefix "allocated_bytes",                 \
                                       prefix "live_bytes", prefix "peak_bytes",                   \
                                       prefix "faults"}[metric])

/* These write seconds, bytes or faults. A NAN `weight` is null. */
void listing_add_weight(struct listing *listing, enum metric metric, double weight);
void json_write_weight(struct json *json, const char *key, enum metric metric, double weight);

#endif
