/* Serializes a growing profile in the extended layout. It does no I/O: the caller may consume and
 * clear `bytes` at any time.
 *
 * A file is pr0f_write_header, one or more epochs, and pr0f_write_done. An epoch is self-contained,
 * so epochs may be dropped or concatenated. */
#ifndef CSAMP_COMMON_PROFILE_WRITER_H
#define CSAMP_COMMON_PROFILE_WRITER_H

#include "common/profile/schema.h"

/* Events since the last flush. IDs are those of the epoch's profile. */
struct events {
    ARRAY(struct thread_name) thread_names;
    ARRAY(struct frame) frames;
    ARRAY(struct zone_total) zone_totals;
    ARRAY(struct note) notes;
    ARRAY(struct health) health;
    ARRAY(struct cpu_time) cpu_times; /* a sample that none covers weighs one period */
    ARRAY(struct sample) samples;     /* only time, thread, stack and zone are stored */
    ARRAY(struct sample) waits;
    ARRAY(struct wakeup) wakeups;
    ARRAY(struct call) calls;
    ARRAY(struct allocation) allocations;
    ARRAY(struct deallocation) deallocations;
    ARRAY(struct page_fault) page_faults;
};

/* A zeroed writer is ready to use. */
struct pr0f_writer {
    byte_array bytes;
    size_t rows_written[TABLE_COUNT];
    byte_array inflated;
    struct z_stream_s *deflater;
};

void pr0f_writer_deinit(struct pr0f_writer *writer);
void events_deinit(struct events *events);

/* Writes the file header. `command` and `engine` replace the string IDs in `recording`. */
void pr0f_write_header(struct pr0f_writer *writer, struct recording recording, const char *command,
                       const char *engine);

/* Starts an epoch. All its flushes must pass the same profile, to which rows may only be added. */
void pr0f_write_epoch(struct pr0f_writer *writer);

/* Writes the new rows of `profile` and then `events`, which it clears. */
void pr0f_write_flush(struct pr0f_writer *writer, const struct profile *profile,
                      struct events *events);

void pr0f_write_done(struct pr0f_writer *writer);

/* Writes the names epoch for the locations of `profile`. It must be last in the file. */
void pr0f_write_names(struct pr0f_writer *writer, const struct profile *profile);

#endif
