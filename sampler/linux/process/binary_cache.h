/* The files that contain the target's code. Each is opened once, shared by every process that maps
 * it, and kept open so that it can be symbolized after its path is gone. */
#ifndef CSAMP_SAMPLER_LINUX_PROCESS_BINARY_CACHE_H
#define CSAMP_SAMPLER_LINUX_PROCESS_BINARY_CACHE_H

#include "sampler/linux/process/reclaim.h"
#include "sampler/linux/procfs/proc.h"
#include "sampler/unwind/unwind.h"

/* The maximum size of a file's fingerprint. */
constexpr size_t BINARY_HEAD_BYTES = 1024;

struct binary {
    struct recorded_module recorded;
    struct elf_file elf;              /* zeroed for generated code */
    struct unwind_table *table;       /* nullptr for generated code */
    int fd;                           /* for the symbolizer, or -1 */
    int jitdump_fd;                   /* likewise */
    struct generated_code *generated; /* nullptr for a file */
    uint8_t head[BINARY_HEAD_BYTES];
    size_t head_offset, head_size;
    uint64_t inode;
    bool is_copy; /* of the image in a process's memory */
    /* In the vDSO: the tables that only the kernel reads, and the .comment section after them. */
    uint64_t unused_vaddr, unused_end_vaddr;
    bool checks_leaks;               /* it has LeakSanitizer, which must trace the process itself */
    struct interpreter *interpreter; /* or nullptr */
    /* For the main thread, if there is an interpreter: */
    bool has_perf_samples;
    uint32_t interpreter_note_epoch;
    size_t reference_count;
    uint64_t released_ns;
};

struct binary_cache {
    pthread_mutex_t lock;
    ARRAY(struct binary *) all;
    _Atomic bool has_opened_pe;
};

/* The open functions return a binary that the caller must release. They are thread-safe. */

/* Returns the ELF or PE file of `mapping`, or nullptr if it is neither. If the file cannot be
 * opened, as with the vDSO or a deleted library, its image is copied from the process. */
struct binary *binary_cache_open(struct binary_cache *binaries, pid_t tid,
                                 const struct mapping *mapping, uid_t owner);

/* Takes ownership of the allocated `binary`, and returns it. */
struct binary *binary_cache_insert(struct binary_cache *binaries, struct binary *binary);

void binary_cache_retain(struct binary_cache *binaries, struct binary *binary);
void binary_cache_release(struct binary_cache *binaries, struct binary *binary);

/* Computes the run-time minus the link-time address, if `mapping` is that of `segment`. Returns
 * false if `segment` is not loadable or has no byte in `mapping`. */
bool mapping_compute_segment_bias(const struct mapping *mapping, const GElf_Phdr *segment,
                                  uint64_t *bias);

/* As mapping_compute_segment_bias, for the segment of `elf` that the executable `mapping` holds. */
bool mapping_compute_bias(const struct elf_file *elf, const struct mapping *mapping,
                          uint64_t *bias);

/* Closes the least recently used unreferenced binaries when there are too many. */
void binary_cache_trim(struct binary_cache *binaries, struct reclaimer *reclaimer);
void binary_cache_deinit(struct binary_cache *binaries);

#endif
