/* The executable mappings of each process at the time of a perf record. When a sample is read, the
 * process may have exited, called exec or unloaded a library, so it is unwound against a replay of
 * the kernel's mapping records. */
#ifndef CSAMP_SAMPLER_LINUX_PERF_MAPPING_HISTORY_H
#define CSAMP_SAMPLER_LINUX_PERF_MAPPING_HISTORY_H

#include "sampler/linux/perf/record.h"
#include "sampler/linux/process/registry.h"

#define UNKNOWN_SPACE UINT64_MAX

struct perf_space {
    pid_t pid;
    /* The space includes all changes before this time, so it is not valid for an earlier sample.
     * UNKNOWN_SPACE until the next refresh, if a record may have been lost. */
    uint64_t since_ns;
    bool in_exec;         /* the thread's user registers are still those of the old program */
    bool pending_removal; /* its process was missing at the last trim */
    size_t max_region_count;
    region_array regions; /* only `code` and `binary` are set */
};

struct cached_file {
    uint64_t inode, path_hash, owner;
    struct binary *binary;
};

struct perf_spaces {
    struct target *target;
    TABLE(struct perf_space, sizeof(pid_t)) by_pid;
    TABLE_KEYED_BEFORE(struct cached_file, binary) recent_files;
    struct binary *vdso;
    bool is_vdso_searched;
};

void perf_spaces_deinit(struct perf_spaces *spaces);

/* A new space is empty and unknown. The result is valid until the next call on `spaces`. */
struct perf_space *perf_spaces_intern(struct perf_spaces *spaces, pid_t pid);

/* Each replays one record of its kind. */
void perf_spaces_fork(struct perf_spaces *spaces, const struct perf_record *fork_record);
void perf_spaces_exec(struct perf_spaces *spaces, const struct perf_record *exec);
void perf_spaces_map(struct perf_spaces *spaces, struct target_process *process,
                     const struct perf_record *record);

/* Makes every space unknown. */
void perf_spaces_invalidate(struct perf_spaces *spaces);

/* Reads the mappings from /proc if the space is unknown or has too many stale regions. */
void perf_spaces_refresh(struct perf_spaces *spaces, struct target_process *process);

/* Frees the spaces of exited processes. */
void perf_spaces_trim(struct perf_spaces *spaces);

#endif
