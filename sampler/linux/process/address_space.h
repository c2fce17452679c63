/* A snapshot of the executable mappings of a process. The kernel does not report dlclose or exec to
 * a sampler, so the snapshot has fingerprints: bytes of the process that stay the same while it is
 * valid. It is immutable except for opening its binaries; a refresh replaces it. */
#ifndef CSAMP_SAMPLER_LINUX_PROCESS_ADDRESS_SPACE_H
#define CSAMP_SAMPLER_LINUX_PROCESS_ADDRESS_SPACE_H

#include "sampler/linux/process/binary_cache.h"

#include <stdatomic.h>

struct target_process;

struct region {
    struct code_region code;
    _Atomic(struct binary *) binary; /* once this is set, so are `code` and head_addr */
    uint64_t head_addr;              /* of binary->head; 0 if it needs no fingerprint */
    struct mapping mapping;
    /* The next snapshot has taken ownership of mapping.path, and of the reference to `binary`. */
    bool is_path_moved, is_binary_moved;
};

typedef ARRAY(struct region) region_array; /* in address order */

constexpr size_t EXEC_FINGERPRINT_BYTES = 16;

struct address_space {
    struct target_process *process;
    struct binary_cache *binaries;
    region_array regions;
    /* AT_RANDOM, which the kernel regenerates at each exec. */
    uint64_t fingerprint_addr;
    uint8_t fingerprint[EXEC_FINGERPRINT_BYTES];
    uint64_t entry_addr, exec_path_addr, vdso_start, vdso_end;
    enum cpu_kind cpu;
    bool has_unsupported_abi; /* see has_unsupported_abi */
    uint32_t serial;          /* increases with each snapshot of the process */
    size_t mapping_count;     /* at the last refresh, including those that are not executable */
    /* Until then, an unmapped return address does not justify an update. */
    _Atomic uint64_t trusted_until_ns;
    /* An update has read one mapping only, so the others are refreshed from refresh_due_ns on. */
    atomic_bool is_partial;
    _Atomic uint64_t refresh_due_ns;
};

/* Replaces `stale`, which may be nullptr, by reading the mappings through thread `tid`. `suspect`
 * is a region of `stale` whose fingerprint did not match, or nullptr. Returns the current snapshot,
 * or nullptr if the mappings cannot be read. */
struct address_space *address_space_refresh(struct target_process *process, pid_t tid,
                                            const struct address_space *stale,
                                            const struct region *suspect);

/* As address_space_refresh, for a thread that is stopped: if the process has many mappings, it
 * reads only the one at `runtime_addr`. `stale` is a snapshot of the current program. */
struct address_space *address_space_update(struct target_process *process, pid_t tid,
                                           const struct address_space *stale,
                                           const struct region *suspect, uint64_t runtime_addr);

/* Returns a snapshot of the current program, or nullptr. It may lack recently loaded libraries. */
struct address_space *address_space_get_current(struct target_process *process, pid_t tid);

/* csamp can neither unwind these programs nor restart their system calls, so it must not stop them.
 */
#define UNSUPPORTED_ABI_MESSAGE                                                                    \
    "csamp does not handle x32 or 32-bit ARM programs; profile a 64-bit build"
bool has_unsupported_abi(pid_t tid);

/* As has_unsupported_abi, using the snapshot if it is current. */
bool address_space_has_unsupported_abi(struct target_process *process, pid_t tid);

/* Returns the region that contains `runtime_addr`, with its binary open, or nullptr. */
const struct region *address_space_find_region(struct address_space *space, pid_t tid,
                                               uint64_t runtime_addr);

/* Opens every binary now, so that this is not done while a thread is stopped. */
void address_space_open_binaries(struct address_space *space, pid_t tid);

/* Returns the index of the first region that ends above `runtime_addr`. */
size_t regions_find_index(const region_array *regions, uint64_t runtime_addr);

/* Returns the region that contains `runtime_addr`, or nullptr. */
struct region *regions_find(const region_array *regions, uint64_t runtime_addr);

/* Returns the base address of the PE image that contains `runtime_addr`, if it also contains the
 * nearest region that starts below that; otherwise 0. */
uint64_t regions_find_pe_base(const region_array *regions, uint64_t runtime_addr);

/* Sets the members of region->code that depend on `binary`, which is loaded at `bias`. */
void region_describe_code(struct region *region, const struct binary *binary, uint64_t bias);

static inline struct recorded_frame region_make_frame(const struct region *region,
                                                      uint64_t runtime_addr)
{
    return (struct recorded_frame){&region->binary->recorded, runtime_addr - region->code.bias};
}

/* Accepts nullptr. */
void address_space_destroy(void *space);

#endif
