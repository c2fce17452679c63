/* The records that the kernel writes for csamp's perf events, decoded. */
#ifndef CSAMP_SAMPLER_LINUX_PERF_RECORD_H
#define CSAMP_SAMPLER_LINUX_PERF_RECORD_H

#include "sampler/linux/procfs/proc.h"
#include "sampler/unwind/unwind.h"

#include <linux/perf_event.h>

/* The fields of every record, and the additional fields of a sample. */
#define RECORD_FIELDS (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID)
#define SAMPLE_FIELDS (PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER)

enum perf_record_kind {
    RECORD_SAMPLE,
    RECORD_MAPPING, /* of code */
    RECORD_NAME,
    RECORD_EXEC, /* with the new name */
    RECORD_FORK,
    RECORD_EXIT,
    RECORD_LOST,
    RECORD_GAP, /* synthesized: from here on, records other than samples may be missing */
};

struct perf_record {
    enum perf_record_kind kind;
    int cpu;
    pid_t pid, tid;
    uint64_t time_ns;
    uint64_t event_id; /* of the event that was opened, even if this thread inherited it */
    union {
        struct {
            bool in_kernel, has_registers;
            struct unwind_registers registers;
            struct memory_window stack;
        } sample;
        struct mapping mapping;
        const char *name;
        struct {
            pid_t pid, tid;
        } parent;
        uint64_t lost_count;
    };
    size_t size;
    uint8_t bytes[]; /* the raw record, which the members above point into */
};

/* Returns the size of the record without the unfilled part of a sample's stack copy. `last_word` is
 * the record's last word, which holds the filled size. */
size_t perf_record_get_used_size(struct perf_event_header header, uint64_t last_word);

/* Decodes `bytes` into the other members. Returns false for an unused or malformed record. */
bool perf_record_decode(struct perf_record *record);

#endif
