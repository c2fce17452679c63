/* Encodes part of a model as a complete pprof profile. export_pprof encodes all of it. */
#ifndef CSAMP_REPORT_EXPORT_PPROF_H
#define CSAMP_REPORT_EXPORT_PPROF_H

#include "report/export/pprof_heap.h"

/* The thread label of the samples that pprof_part.is_thread_merged flags. */
#define MERGED_THREAD_LABEL "[other]"

struct pprof_part {
    size_t first_group, group_count;       /* a range of model.groups; each is one pprof sample */
    uint32_t max_depth;                    /* deeper stacks lose their outermost frames */
    module_id executable;                  /* the first mapping; 0 for none */
    uint64_t time_offset_ns;               /* added to the start time */
    const bool *is_thread_merged;          /* indexed like model.groups; may be nullptr */
    const heap_sample_table *heap_samples; /* replaces the groups for a heap metric */
};

/* Returns the part that has all of `model`. */
struct pprof_part pprof_get_whole_part(const struct model *model);

/* Returns the uncompressed size of `part` without its sample labels. */
size_t pprof_measure_part(const struct model *model, const struct pprof_part *part);

/* Writes `part` to `file`, gzipped. Returns the uncompressed size. */
size_t pprof_write_part(const struct model *model, const struct pprof_part *part, FILE *file);

#endif
