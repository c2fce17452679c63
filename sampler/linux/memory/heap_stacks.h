/* Finds the thread and the call stack of a heap sample. Only the heap reader's thread calls these
 * functions, under reclaim_read_lock. */
#ifndef CSAMP_SAMPLER_LINUX_MEMORY_HEAP_STACKS_H
#define CSAMP_SAMPLER_LINUX_MEMORY_HEAP_STACKS_H

#include "sampler/linux/memory/heap_ring.h"
#include "sampler/linux/memory/heap_server.h"
#include "sampler/linux/perf/stack_walk.h"
#include "sampler/linux/process/stack_capture.h"

constexpr size_t KERNEL_NAME_BYTES = 16;

/* Identifies a thread even after it has exited. */
struct thread_identity {
    pid_t tid;
    uint32_t serial;
    uint64_t name_time_ns;
    char name[KERNEL_NAME_BYTES], process_name[KERNEL_NAME_BYTES];
};

struct known_thread {
    uint32_t inner_tid;
    struct thread_identity identity;
};

/* What is known of a client's program. A copied stack is unwound later, when the process may have
 * exited, so this has its own references to the binaries. Zero it to initialize it. */
struct heap_program {
    region_array regions; /* only `code` and `binary` are set */
    uint8_t fingerprint[EXEC_FINGERPRINT_BYTES];
    bool has_interpreter, is_stale;
    unsigned futile_count; /* of the latest refreshes */
    uint64_t refresh_due_ns;
    TABLE(struct known_thread, sizeof(uint32_t)) threads;
};

struct heap_unwinder {
    struct target *target;
    struct perf_walker *walker;
    struct capture *capture;
    struct prefetch_pages pages;
    pid_t pages_tid;
};

void heap_unwinder_init(struct heap_unwinder *unwinder, struct target *target);
void heap_unwinder_deinit(struct heap_unwinder *unwinder);
void heap_program_deinit(struct heap_program *program, struct target *target);

/* Returns the identity of thread `inner_tid`, or that of the main thread if the client has no such
 * thread. */
struct thread_identity heap_identify_thread(struct target *target, struct heap_program *program,
                                            const struct heap_client *client, uint32_t inner_tid);

/* Returns the stack of the sample `entry`, without the hook's frames. It is valid until the next
 * call. */
struct recorded_stack heap_unwind_sample(struct heap_unwinder *unwinder,
                                         struct heap_program *program,
                                         const struct heap_client *client,
                                         const struct ring_entry *entry,
                                         const struct thread_identity *identity);

#endif
