/* The samples of a pprof heap profile, which has four values for each stack. */
#ifndef CSAMP_REPORT_EXPORT_PPROF_HEAP_H
#define CSAMP_REPORT_EXPORT_PPROF_HEAP_H

#include "report/model/model.h"

/* In the order of Go's heap profiles. */
enum heap_value { ALLOC_OBJECTS, ALLOC_SPACE, INUSE_OBJECTS, INUSE_SPACE, HEAP_VALUE_COUNT };

struct heap_sample {
    const char *thread_name; /* interned */
    stack_id stack;
    /* Not part of the key: */
    uint32_t padding;
    double values[HEAP_VALUE_COUNT];
};

typedef TABLE_KEYED_BEFORE(struct heap_sample, padding) heap_sample_table;

/* Fills the empty table `samples`. The in-use values are those at the peak for METRIC_PEAK, and
 * otherwise those at the end. */
void collect_heap_samples(const struct model *model, heap_sample_table *samples);

#endif
