/* Reads profile files of either layout. Loading keeps the tables; samples are streamed from the
 * file on each scan, so memory use depends on the number of distinct stacks, not on duration. */
#ifndef CSAMP_COMMON_PROFILE_READER_H
#define CSAMP_COMMON_PROFILE_READER_H

#include "common/profile/header.h"
#include "common/profile/profile.h"

/* Merges the file at `path` into `profile` and adds its recording. A truncated or damaged file is
 * loaded up to the fault, which the recording's `ending` reports. After a failure, `profile` may
 * only be passed to profile_deinit. */
[[nodiscard]] bool profile_load(struct profile *profile, const char *path, struct error *error);

/* Visitors receive rows in batches, in file order, which only approximates time order. Every ID is
 * in range, but may be 0. */
typedef void sample_visitor(void *context, const struct sample *samples, size_t count);
typedef void call_visitor(void *context, const struct call *calls, size_t count);
typedef void wakeup_visitor(void *context, const struct wakeup *wakeups, size_t count);
typedef void zone_total_visitor(void *context, const struct zone_total *totals, size_t count);
typedef void allocation_visitor(void *context, const struct allocation *allocations, size_t count);
typedef void page_fault_visitor(void *context, const struct page_fault *faults, size_t count);

[[nodiscard]] bool profile_scan_samples(const struct profile *profile, sample_visitor *visit,
                                        void *context, struct error *error);
/* Visits only the waits among the samples. */
[[nodiscard]] bool profile_scan_waits(const struct profile *profile, sample_visitor *visit,
                                      void *context, struct error *error);
/* Visits only the waits and the unattributed CPU time, which are the rows whose `count` is 0. */
[[nodiscard]] bool profile_scan_unsampled_time(const struct profile *profile, sample_visitor *visit,
                                               void *context, struct error *error);
[[nodiscard]] bool profile_scan_calls(const struct profile *profile, call_visitor *visit,
                                      void *context, struct error *error);
[[nodiscard]] bool profile_scan_wakeups(const struct profile *profile, wakeup_visitor *visit,
                                        void *context, struct error *error);
[[nodiscard]] bool profile_scan_zone_totals(const struct profile *profile,
                                            zone_total_visitor *visit, void *context,
                                            struct error *error);
/* Visits each allocation once for each file that has it, with `ending` and `end_ns` set. They come
 * in the order in which they ended, and the live ones come last. */
[[nodiscard]] bool profile_scan_allocations(const struct profile *profile,
                                            allocation_visitor *visit, void *context,
                                            struct error *error);
[[nodiscard]] bool profile_scan_page_faults(const struct profile *profile,
                                            page_fault_visitor *visit, void *context,
                                            struct error *error);

/* The closed interval that contains some samples and waits. `first_ns` is the greater if there are
 * none. */
struct chunk_times {
    uint64_t first_ns, last_ns;
};

/* Lets a scan skip parts of the files. A zeroed index is not built yet. */
struct sample_index {
    uint64_t *last_start_ns; /* by thread_id: the latest time_ns of a sample or a blocked wait */
    ARRAY(struct chunk_times) chunks; /* private */
};

typedef bool time_predicate(void *context, uint64_t first_ns, uint64_t last_ns);

/* Like profile_scan_samples, and builds `index` if it is not built yet. No file may be loaded
 * afterwards. Unless `is_needed` is nullptr, the scan may omit unattributed CPU time, and the rows
 * within a closed interval for which it returns false. */
[[nodiscard]] bool profile_scan_indexed_samples(const struct profile *profile,
                                                struct sample_index *index,
                                                time_predicate *is_needed, sample_visitor *visit,
                                                void *context, struct error *error);
void sample_index_deinit(struct sample_index *index);

/* Atomically replaces the names in the file that `profile` was loaded from with those in `profile`.
 * Exactly one file must have been loaded. */
[[nodiscard]] bool profile_save_names(const struct profile *profile, struct error *error);

#endif
