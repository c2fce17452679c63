/* A time series of each zone's calls. The recorder reads the counters about once per second. */
#ifndef CSAMP_REPORT_ANALYSIS_ZONE_SECONDS_H
#define CSAMP_REPORT_ANALYSIS_ZONE_SECONDS_H

#include "report/analysis/zones.h"

/* The calls that ended between two consecutive counter reads. */
struct zone_second {
    uint64_t from_ns, to_ns;
    uint64_t calls, total_ns, max_ns; /* total counts recursion once */
};

typedef ARRAY(struct zone_second) zone_second_array;

/* Returns one array for each node of `zones`, or nullptr on failure. The arrays are empty if
 * `zones->sampled` is set. */
[[nodiscard]] zone_second_array *
zone_seconds_create(const struct zone_tree *zones, const struct model *model, struct error *error);
void zone_seconds_destroy(zone_second_array *seconds, const struct zone_tree *zones);

#endif
