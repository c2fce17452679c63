/* Selects the one program that a classic histogram covers: that of the root process, unless the
 * root is only a launcher for a program that uses far more CPU time. */
#ifndef CSAMP_SAMPLER_RECORD_CLASSIC_SELECTOR_H
#define CSAMP_SAMPLER_RECORD_CLASSIC_SELECTOR_H

#include "common/profile/classic.h"

struct recorded_frame;
struct recorded_module;

struct classic_program {
    uint64_t file_size, mtime_ns;
    string_id path, build_id;
    /* Not part of the key: */
    uint64_t code_start, code_end;
    uint64_t sample_count; /* of its processes, including the samples in their libraries */
};

/* Programs are identified by their index plus 1, so 0 means none. */
struct classic_process {
    uint32_t pid, program;
};

struct classic_bucket {
    uint64_t address, program;
    uint64_t sample_count;
};

/* A zeroed struct is empty. */
struct classic_selector {
    struct string_pool strings;
    TABLE_KEYED_BEFORE(struct classic_program, code_start) programs;
    TABLE_KEYED_BEFORE(struct classic_process, program) processes;
    TABLE_KEYED_BEFORE(struct classic_bucket, sample_count) buckets; /* of every program */
    uint32_t root_pid;
    uint32_t executed; /* by the root process; it may be the dynamic loader */
    uint32_t root_program, covered;
};

void classic_selector_deinit(struct classic_selector *selector);

/* Notes that the root process `pid` has executed `module`. */
void classic_selector_set_root(struct classic_selector *selector,
                               struct classic_histogram *histogram, uint32_t pid,
                               const struct recorded_module *module);

/* Counts a sample of process `pid` in `histogram`. `frame` is nullptr if it is unknown. */
void classic_selector_count_sample(struct classic_selector *selector,
                                   struct classic_histogram *histogram, uint32_t pid,
                                   const struct recorded_frame *frame);

/* Forgets the samples so far, which the caller is about to remove from the histogram. */
void classic_selector_clear_samples(struct classic_selector *selector);

/* Returns the path of the covered program if the root process did not execute it, or nullptr. */
const char *classic_selector_get_followed_path(const struct classic_selector *selector);

#endif
