/* Reads one region into the profile builder. The region is untrusted and may change at any time;
 * each call still does bounded work and records only valid rows. The reader makes no system calls,
 * so tests can use a plain buffer. */
#ifndef CSAMP_SAMPLER_LINUX_ZONES_READER_H
#define CSAMP_SAMPLER_LINUX_ZONES_READER_H

#include "common/protocol/zones.h"
#include "sampler/linux/zones/cycle_scale.h"
#include "sampler/record/profile_builder.h"

struct zone_reader;

/* Queries about the process. Thread IDs are in the process's own PID namespace. */
struct zone_reader_ops {
    /* Returns nullptr if the thread is unknown. */
    struct recorded_thread *(*find_thread)(struct zone_reader *, uint32_t inner_tid, uint32_t slot);
    /* The frame's module must stay valid until zone_reader_pause. It is nullptr if `runtime_addr`
     * is in no module. */
    struct recorded_frame (*resolve_address)(struct zone_reader *, uint64_t runtime_addr);
    void (*mark_frame_thread)(struct zone_reader *, uint32_t inner_tid);
};

struct loaded_zone {
    uint64_t calls, ticks; /* as last read */
    uint64_t function_addr;
    struct recorded_frame function;
    string_id name; /* in reader.names */
    uint32_t parent, slot, depth;
    uint32_t next_in_slot; /* plus 1 */
    bool loaded;
    bool has_ended; /* whether the duration of any call has been recorded */
    /* Its row in the profile, for this epoch and thread: */
    zone_id id;
    thread_id thread;
    uint32_t epoch;
};

struct loaded_slot {
    struct recorded_thread thread;
    uint32_t inner_tid;  /* 0 until its thread has been seen */
    uint32_t first_zone; /* plus 1 */
    uint32_t intervals_read;
};

struct zone_reader {
    /* The caller sets these members and zeroes the others. */
    const struct zone_reader_ops *ops;
    struct shared_region *region;
    struct profile_builder *builder;
    const struct cycle_scale *scale;
    uint32_t pid;
    bool ignores_frames; /* --frames-at defines the frames instead */
    char process_name[THREAD_NAME_BYTES];

    bool recording; /* if false, the region is polled but nothing is recorded */
    bool is_corrupt;
    uint64_t resumed_ns, totals_ns, quota_start_ns;
    ARRAY(struct loaded_zone) zones;
    id_array unfinished; /* indexes of zones that were not yet initialized when read */
    uint32_t loaded_count, name_bytes;
    struct string_pool names;
    ARRAY(struct loaded_slot) slots;
    uint32_t frames_read, calls_read, call_limit;
    uint32_t pending_warnings, recorded_warnings, warnings_epoch;
};

/* Starts recording. If `from_now`, discards the counts so far. */
void zone_reader_resume(struct zone_reader *reader, bool from_now);
void zone_reader_pause(struct zone_reader *reader);

/* Reads new frames, calls and ended threads. Call it every few milliseconds. */
void zone_reader_poll(struct zone_reader *reader);

/* Polls, and also reads the zone totals. If `last`, open calls are treated as ending now. */
void zone_reader_flush(struct zone_reader *reader, bool last);

/* Returns the profile row of the region's zone `index` in the tree of `thread`, or 0 for a root or
 * an invalid index. */
zone_id zone_reader_intern_zone(struct zone_reader *reader, uint32_t index, thread_id thread);

/* Returns the profile row of the zone that was open at the recent `time_ns` in the current or
 * previous thread of `slot`, or 0 if unknown. Successive calls must have increasing `time_ns`. */
zone_id zone_reader_find_zone_at(struct zone_reader *reader, uint32_t slot, uint32_t inner_tid,
                                 thread_id thread, uint64_t time_ns);

void zone_reader_deinit(struct zone_reader *reader);

#endif
