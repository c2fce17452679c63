/* The internal interface of the heap hook, which `csamp run --heap` preloads.
 *
 * It runs inside malloc, in any thread or signal handler. After its initialization it takes no
 * lock and calls no allocator, and it never changes errno or reaches a cancellation point. */
#ifndef CSAMP_LIBCSAMP_HEAP_HOOK_HOOK_H
#define CSAMP_LIBCSAMP_HEAP_HOOK_HOOK_H

#include "common/protocol/heap.h"

#define EXPORTED __attribute__((visibility("default")))
#define HIDDEN __attribute__((visibility("hidden")))
#define SLOW_PATH __attribute__((noinline, cold))
#define THREAD_LOCAL __attribute__((tls_model("initial-exec"))) thread_local
#define RETURN_ADDRESS ((uintptr_t)__builtin_return_address(0))

constexpr unsigned BUCKET_BITS = 16;
constexpr unsigned BUCKET_SLOTS = 16;

/* A sampled block that has not been freed. */
struct sampled_block {
    _Atomic uintptr_t address;
    uint64_t key;
};

/* A call site that frees its blocks quickly is sampled less often; see sampling.c. */
struct call_site {
    _Atomic uint64_t hash, window, free_count;
    _Atomic uint64_t deferred_count; /* of the live blocks whose samples were skipped */
    _Atomic uint64_t lifetime;       /* of its latest freed block, in samples of the process */
};

enum connection_state : uint32_t { NOT_CONNECTED, CONNECTING, CONNECTED, CONNECTION_FAILED };

/* The kernel zeroes this in a child process, however the child was created. */
struct process_state {
    /* Bit n is set if blocks[n][bucket] is in use. Most of `blocks` is therefore never touched. */
    _Atomic uint16_t bucket_masks[1U << BUCKET_BITS];
    _Atomic(enum connection_state) connection;
    struct heap_ring *ring;
    struct heap_control *control;
    _Atomic uint64_t stalled_tail; /* 1 + the ring's tail at the latest timeout */
    _Atomic uint64_t block_count;
    atomic_bool has_samples, has_sampled_mappings;
    struct call_site sites[HEAP_SITE_COUNT];
    struct sampled_block blocks[BUCKET_SLOTS][1U << BUCKET_BITS];
};

/* nullptr until the first sample or the constructor. */
extern HIDDEN struct process_state *_Atomic process_state;
extern HIDDEN THREAD_LOCAL uint64_t bytes_until_sample;

/* allocators.c */

/* Returns false inside the dlsym calls that find the next definitions. */
bool resolve_allocator(void);
/* Returns true if `address` is in the library that defines malloc, unless that is libc. */
bool is_in_allocator(uintptr_t address);
/* Returns true if the program's calls of malloc bypass the hook. */
bool has_private_allocator(void);

/* mappings.c and operators.c */

void resolve_mapping_functions(void);
/* For the constructor. */
void initialize_operators(void);

/* exports.c */

/* Makes later symbol lookups skip the hook's definitions of `functions`, if that is possible. */
void withdraw_exports(void *const *functions, size_t count);

/* connection.c */

/* Returns the state if csamp is sampling this process, or nullptr. It connects if necessary. */
struct process_state *get_active_state(void);
bool is_reader_running(const struct process_state *state);

/* kernel.c */

/* Returns the result of the system call, or the negated error number. */
long call_kernel(long number, long a, long b, long c, long d, long e, long f);
uint64_t read_clock_ns(void);
/* Blocks the asynchronous signals, and returns the previous mask. */
uint64_t block_signals(void);
void restore_signals(uint64_t saved_mask);

/* ring_writer.c */

/* Appends `record`, and the caller's stack if it is a sample. Returns false if it was lost. */
bool write_record(struct process_state *state, struct heap_record record);

/* sampling.c */

/* Subtracts `size` from the thread's gap. Returns false if the allocation must be passed to
 * sample_block or sample_mapping instead. */
static inline bool skip_sample(size_t size)
{
    uint64_t remaining = bytes_until_sample;
    if (__builtin_expect(size >= remaining, false))
        return false;
    bytes_until_sample = remaining - size;
    return true;
}

/* `caller` is the return address of the hooked function. `block` and `start` may be nullptr.
 * sample_block returns `block`. */
void *sample_block(void *block, size_t size, uintptr_t caller);
void sample_mapping(void *start, size_t size, uintptr_t caller, uint8_t flags);
/* Does nothing if `key` is 0. */
void record_free(uint64_t key);
/* Makes the calling thread draw gaps that are independent of its earlier ones. */
void reset_thread_sampling(void);
/* Forgets `block`, which is about to be freed, and records that if it was sampled. */
void release_block(const void *block);

/* block_table.c */

/* Blocks in one page share a bucket, so that consecutive frees read the same cache line. */
static inline size_t get_bucket_index(const void *block)
{
    return (size_t)(((uint64_t)(uintptr_t)block >> 12) * 0x9e3779b97f4a7c15U >> (64 - BUCKET_BITS));
}

/* Returns true before the state exists, so that the slow path handles the initialization. */
static inline bool may_be_sampled(const void *block)
{
    const struct process_state *state = atomic_load_explicit(&process_state, memory_order_relaxed);
    return !state || atomic_load_explicit(&state->bucket_masks[get_bucket_index(block)],
                                          memory_order_relaxed);
}

/* Returns false if the block's bucket is full. `key` is not 0. */
bool insert_block(const void *block, uint64_t key);
/* Returns the key of `block`, or 0 if it is not in the table. */
uint64_t remove_block(const void *block);

#endif
