/* Chooses and weights the samples. Each thread draws exponential gaps between sampled bytes, so an
 * allocation of `size` bytes is sampled with probability 1 - exp(-size / MEAN_GAP_BYTES). */
#include "libcsamp/heap_hook/hook.h"

#include <unistd.h>

constexpr double MEAN_GAP_BYTES = 512 << 10;
constexpr double LN_2 = 0.6931471805599453;

/* A loop that allocates and frees a large buffer would be sampled in every iteration. So within
 * each window of 67 ms, a call site's probability is halved whenever FREES_PER_HALVING more of its
 * samples have been freed. The next sample carries the weight of those that were skipped. */
constexpr unsigned WINDOW_SHIFT = 26;
constexpr uint64_t FREES_PER_HALVING = 32;
constexpr uint64_t UNTHINNED_FREES = 64;
constexpr uint64_t MAX_HALVINGS = 24;
constexpr unsigned DEFERRED_PROBE_COUNT = 8;
/* A skipped block that stays live takes its site's latest stack, but several functions can share a
 * site through a wrapper or an interpreter. So a site has only as many such blocks as its loop
 * keeps in use at once, within these bounds. */
constexpr uint64_t MIN_DEFERRED_LIMIT = 2;
constexpr uint64_t MAX_DEFERRED_LIMIT = DEFERRED_PROBE_COUNT;

THREAD_LOCAL uint64_t bytes_until_sample;
static THREAD_LOCAL uint64_t random_state;

/* SplitMix64. */
static uint64_t draw_random(void)
{
    uint64_t bits = random_state += 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return bits ^ bits >> 31;
}

/* Returns -ln(u) for a uniform u, to 5 digits. The target need not have libm. */
static double draw_exponential(void)
{
    uint64_t bits = draw_random() | 1;
    int zero_count = __builtin_clzll(bits);
    double mantissa = (double)(bits << zero_count) * 0x1p-64; /* from 0.5 to 1 */
    double z = (1 - mantissa) / (1 + mantissa), square = z * z;
    return zero_count * LN_2 + 2 * z * (1 + square * (1. / 3 + square * (1. / 5 + square / 7)));
}

static uint64_t compute_weight_bytes(size_t size)
{
    double ratio = (double)size / MEAN_GAP_BYTES;
    if (ratio > 16)
        return size;
    /* The series of expm1(ratio / 32), and then five doublings of the argument. */
    double x = ratio / 32, expm1 = x * (1 + x / 2 * (1 + x / 3 * (1 + x / 4 * (1 + x / 5))));
    for (int i = 0; i < 5; i++)
        expm1 *= expm1 + 2;
    return (uint64_t)((double)size * (expm1 + 1) / expm1);
}

static void draw_gap(void)
{
    bytes_until_sample = (uint64_t)(draw_exponential() * MEAN_GAP_BYTES) + 1;
}

/* Starts the next gap. Returns the state if this allocation is a sample, or nullptr. */
static struct process_state *begin_sample(const void *memory, size_t size, uintptr_t caller)
{
    /* A sanitizer allocates before libc has an environment, and before its clock_gettime works. */
    if (!process_state && !environ)
        return nullptr;
    if (!random_state) {
        random_state = read_clock_ns() * 0xd6e8feb86659fd93U ^ (uintptr_t)&random_state;
        draw_gap();
        if (skip_sample(size))
            return nullptr;
    }
    draw_gap();
    /* The allocator's own calls obtain memory that is counted when the program allocates it. */
    return memory && size && !is_in_allocator(caller) ? get_active_state() : nullptr;
}

/* Returns the caller's site, or nullptr if another has its slot during this window. */
static struct call_site *claim_site(struct process_state *state, uintptr_t caller, size_t size,
                                    uint64_t time_ns)
{
    /* The stack depth and the size class distinguish many callers of a wrapper. */
    uint64_t context = (uintptr_t)__builtin_frame_address(0) << 6 | (unsigned)__builtin_clzll(size);
    uint64_t hash = (caller ^ context << 10) * 0x9e3779b97f4a7c15U;
    struct call_site *site = &state->sites[hash >> (64 - HEAP_SITE_BITS)];
    /* Skipped bytes must not pass to another call site. */
    if (site->window != time_ns >> WINDOW_SHIFT &&
        (site->hash == hash || !state->ring->skipped_bytes[site - state->sites])) {
        site->window = time_ns >> WINDOW_SHIFT;
        site->free_count = 0;
        site->hash = hash;
    }
    return site->hash == hash ? site : nullptr;
}

static bool should_skip(const struct call_site *site)
{
    uint64_t free_count = site->free_count;
    uint64_t deferred_count = site->deferred_count;
    if (free_count < UNTHINNED_FREES || deferred_count >= MAX_DEFERRED_LIMIT ||
        (deferred_count >= MIN_DEFERRED_LIMIT && deferred_count > site->lifetime))
        return false;
    uint64_t halvings = (free_count - UNTHINNED_FREES) / FREES_PER_HALVING + 1;
    return draw_random() >> (64 - (halvings < MAX_HALVINGS ? halvings : MAX_HALVINGS));
}

/* Replaces `expected` with `key` in one of the slots of `site_index`, and returns that slot. */
static struct deferred_block *exchange_deferred_key(struct heap_ring *ring, uint32_t site_index,
                                                    uint64_t expected, uint64_t key)
{
    for (unsigned i = 0; i < DEFERRED_PROBE_COUNT; i++) {
        struct deferred_block *slot = &ring->deferred[(site_index + i) % HEAP_DEFERRED_COUNT];
        uint64_t found = slot->key;
        if (found == expected && atomic_compare_exchange_strong(&slot->key, &found, key))
            return slot;
    }
    return nullptr;
}

/* Publishes the block of a skipped sample, in case it stays live. Returns false if there is no
 * room. */
static bool defer_block(struct heap_ring *ring, const void *block, const struct heap_record *record)
{
    uint64_t key = record->key | HEAP_KEY_IS_DEFERRED;
    struct deferred_block *slot =
        exchange_deferred_key(ring, heap_key_get_site(key), 0, HEAP_KEY_BUSY);
    if (!slot)
        return false;
    atomic_store_explicit(&slot->time_ns, record->time_ns, memory_order_relaxed);
    atomic_store_explicit(&slot->size, record->size, memory_order_relaxed);
    atomic_store_explicit(&slot->weight_bytes, record->weight_bytes, memory_order_relaxed);
    bool is_inserted = insert_block(block, key);
    atomic_store_explicit(&slot->key, is_inserted ? key : 0, memory_order_release);
    return is_inserted;
}

static struct heap_record make_sample(enum heap_record_kind kind, size_t size)
{
    return (struct heap_record){.kind = kind,
                                .time_ns = read_clock_ns(),
                                .size = size,
                                .weight_bytes = compute_weight_bytes(size)};
}

void *sample_block(void *block, size_t size, uintptr_t caller)
{
    struct process_state *state = begin_sample(block, size, caller);
    if (!state)
        return block;
    struct heap_record record = make_sample(HEAP_BLOCK, size);
    /* The previous block at this address may have been freed by a function that has no hook. */
    release_block(block);
    record.key = ++state->block_count * HEAP_KEY_SERIAL_UNIT;
    struct call_site *site = claim_site(state, caller, size, record.time_ns);
    if (site) {
        struct heap_ring *ring = state->ring;
        size_t site_index = (size_t)(site - state->sites);
        record.key |= HEAP_KEY_OWNS_SITE | site_index;
        if (should_skip(site) && defer_block(ring, block, &record)) {
            site->deferred_count++;
            ring->skipped_bytes[site_index] += record.weight_bytes;
            if (!ring->has_skipped_bytes)
                ring->has_skipped_bytes = true;
            return block;
        }
        record.skipped_bytes = atomic_exchange(&ring->skipped_bytes[site_index], 0);
    }
    if (!insert_block(block, record.key))
        state->ring->lost_sample_count++;
    else if (!write_record(state, record))
        remove_block(block);
    return block;
}

void sample_mapping(void *start, size_t size, uintptr_t caller, uint8_t flags)
{
    struct process_state *state = begin_sample(start, size, caller);
    if (!state)
        return;
    struct heap_record record = make_sample(HEAP_MAPPING, size);
    record.key = (uintptr_t)start;
    record.flags = flags;
    state->has_sampled_mappings = true;
    write_record(state, record);
}

void record_free(uint64_t key)
{
    if (!key)
        return;
    struct process_state *state = process_state;
    uint32_t site_index = heap_key_get_site(key);
    struct call_site *site = &state->sites[site_index];
    if (key & HEAP_KEY_OWNS_SITE)
        atomic_store_explicit(&site->lifetime, state->block_count - key / HEAP_KEY_SERIAL_UNIT,
                              memory_order_relaxed);
    if (key & HEAP_KEY_IS_DEFERRED) {
        site->deferred_count--;
        if (exchange_deferred_key(state->ring, site_index, key, 0))
            return;
    }
    if (!is_reader_running(state))
        return;
    if (key & HEAP_KEY_OWNS_SITE)
        site->free_count++;
    write_record(state,
                 (struct heap_record){.kind = HEAP_FREE, .time_ns = read_clock_ns(), .key = key});
}

void release_block(const void *block)
{
    record_free(remove_block(block));
}

void reset_thread_sampling(void)
{
    random_state = bytes_until_sample = 0;
}
