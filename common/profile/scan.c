/* Streams samples, calls and zone totals from loaded files, and computes each sample's weight. */
#include "common/profile/chunk_stream.h"
#include "common/profile/reader.h"

/* The part of a thread's latest CPUT row that is not yet assigned to samples. */
struct cpu_share {
    uint64_t each_ns;
    uint32_t samples, rounded_up;
};

struct sample_scan {
    const struct profile *profile;
    sample_visitor *visit;
    void *context;
    struct cpu_share *shares; /* by thread_id */
    uint64_t shared_count;    /* the sum of shares[].samples */
    /* The index that this scan builds, or nullptr. Its chunks from `first_dependent` on can be
     * skipped only together, since their samples share CPUT rows. */
    struct sample_index *index;
    size_t first_dependent;
    struct chunk_times times; /* of those chunks */
};

static void apply_cpu_times(struct sample_scan *scan, const struct chunk *chunk)
{
    const struct cpu_time *times = (const void *)chunk->rows.items;
    for (const struct cpu_time *time = times; time < times + chunk->row_count; time++) {
        struct cpu_share *share = &scan->shares[time->thread];
        if (time->samples) {
            scan->shared_count += (uint64_t)time->samples - share->samples;
            *share = (struct cpu_share){time->cpu_ns / time->samples, time->samples,
                                        (uint32_t)(time->cpu_ns % time->samples)};
        }
        struct sample unattributed = {.time_ns = time->time_ns,
                                      .weight_ns = time->unattributed_ns,
                                      .thread = time->thread,
                                      .stack = time->unattributed_stack};
        if (unattributed.weight_ns)
            scan->visit(scan->context, &unattributed, 1);
    }
}

static void assign_weights(struct sample_scan *scan, struct sample *samples, size_t count,
                           uint64_t period_ns)
{
    uint64_t assigned_count = 0;
    for (struct sample *sample = samples; sample < samples + count; sample++) {
        struct cpu_share *cpu_share = &scan->shares[sample->thread];
        sample->count = 1;
        uint64_t share_ns = period_ns;
        if (cpu_share->samples) {
            share_ns = cpu_share->each_ns + (--cpu_share->samples < cpu_share->rounded_up);
            assigned_count++;
        }
        if (!sample->weight_ns)
            sample->weight_ns = share_ns;
    }
    scan->shared_count -= assigned_count;
}

/* Treats an unknown state, from a later version, as STATE_BLOCKED. */
static void normalize_wait_states(struct sample *waits, size_t count)
{
    for (struct sample *wait = waits; wait < waits + count; wait++)
        if (wait->state != STATE_RUNQUEUE)
            wait->state = STATE_BLOCKED;
}

static void index_samples(struct sample_scan *scan, const struct sample *samples, size_t count)
{
    struct chunk_times times = scan->times;
    uint64_t *last_start_ns = scan->index->last_start_ns;
    for (const struct sample *sample = samples; sample < samples + count; sample++) {
        uint64_t time_ns = sample->time_ns;
        uint64_t length_ns = sample->count ? 0 : MIN(sample->weight_ns, UINT64_MAX - time_ns);
        times.first_ns = MIN(times.first_ns, time_ns);
        times.last_ns = MAX(times.last_ns, time_ns + length_ns);
        if (sample->state != STATE_RUNQUEUE)
            last_start_ns[sample->thread] = MAX(last_start_ns[sample->thread], time_ns);
    }
    scan->times = times;
}

/* Gives the dependent chunks before chunk number `end` their common times. */
static void end_dependent_chunks(struct sample_scan *scan, size_t end)
{
    for (; scan->first_dependent < end; scan->first_dependent++)
        array_push(&scan->index->chunks, scan->times);
    scan->times = (struct chunk_times){.first_ns = UINT64_MAX};
}

static void visit_samples(void *context, struct chunk *chunk, size_t recording)
{
    struct sample_scan *scan = context;
    if (scan->index && !scan->shared_count)
        end_dependent_chunks(scan, chunk->number);
    if (chunk->type == CHUNK_CPU_TIMES) {
        apply_cpu_times(scan, chunk);
        return;
    }
    struct sample *samples = (void *)chunk->rows.items;
    if (chunk->type == CHUNK_SAMPLES)
        assign_weights(scan, samples, chunk->row_count,
                       scan->profile->recordings.items[recording].period_ns);
    else
        normalize_wait_states(samples, chunk->row_count);
    if (scan->index)
        index_samples(scan, samples, chunk->row_count);
    scan->visit(scan->context, samples, chunk->row_count);
}

static constexpr unsigned UNSAMPLED_TYPES = 1U << CHUNK_CPU_TIMES | 1U << CHUNK_WAITS;
static constexpr unsigned SAMPLE_TYPES = UNSAMPLED_TYPES | 1U << CHUNK_SAMPLES;

static bool scan_samples(struct sample_scan *scan, unsigned types, const bool *is_skipped,
                         struct error *error)
{
    const struct profile *profile = scan->profile;
    array_for_each(source, &profile->sources)
        if ((*source)->buckets.count && types & 1U << CHUNK_SAMPLES)
            scan->visit(scan->context, (*source)->buckets.items, (*source)->buckets.count);
    AUTO_FREE struct cpu_share *shares = allocate(profile->threads.count, sizeof *shares);
    scan->shares = shares;
    bool is_valid = scan_some_chunks(profile, types, is_skipped, visit_samples, scan, error);
    scan->shares = nullptr;
    return is_valid;
}

bool profile_scan_samples(const struct profile *profile, sample_visitor *visit, void *context,
                          struct error *error)
{
    struct sample_scan scan = {.profile = profile, .visit = visit, .context = context};
    return scan_samples(&scan, SAMPLE_TYPES, nullptr, error);
}

bool profile_scan_waits(const struct profile *profile, sample_visitor *visit, void *context,
                        struct error *error)
{
    struct sample_scan scan = {.profile = profile, .visit = visit, .context = context};
    return scan_samples(&scan, 1U << CHUNK_WAITS, nullptr, error);
}

bool profile_scan_unsampled_time(const struct profile *profile, sample_visitor *visit,
                                 void *context, struct error *error)
{
    struct sample_scan scan = {.profile = profile, .visit = visit, .context = context};
    return scan_samples(&scan, UNSAMPLED_TYPES, nullptr, error);
}

static bool build_sample_index(struct sample_scan *scan, struct sample_index *index,
                               struct error *error)
{
    size_t chunk_count = 0;
    array_for_each(source, &scan->profile->sources)
        chunk_count += (*source)->deferred.count;
    index->last_start_ns = allocate(scan->profile->threads.count, sizeof *index->last_start_ns);
    scan->index = index;
    end_dependent_chunks(scan, 0);
    if (!scan_samples(scan, SAMPLE_TYPES, nullptr, error)) {
        sample_index_deinit(index);
        return false;
    }
    end_dependent_chunks(scan, chunk_count);
    return true;
}

bool profile_scan_indexed_samples(const struct profile *profile, struct sample_index *index,
                                  time_predicate *is_needed, sample_visitor *visit, void *context,
                                  struct error *error)
{
    struct sample_scan scan = {.profile = profile, .visit = visit, .context = context};
    if (!index->last_start_ns)
        return build_sample_index(&scan, index, error);
    AUTO_FREE bool *is_skipped = allocate(index->chunks.count, sizeof *is_skipped);
    for (size_t i = 0; is_needed && i < index->chunks.count; i++) {
        struct chunk_times times = index->chunks.items[i];
        is_skipped[i] =
            times.first_ns > times.last_ns || !is_needed(context, times.first_ns, times.last_ns);
    }
    return scan_samples(&scan, SAMPLE_TYPES, is_skipped, error);
}

void sample_index_deinit(struct sample_index *index)
{
    array_deinit(&index->chunks);
    free(index->last_start_ns);
    index->last_start_ns = nullptr;
}

struct call_scan {
    call_visitor *visit;
    void *context;
};

static void visit_calls(void *context, struct chunk *chunk, size_t)
{
    const struct call_scan *scan = context;
    scan->visit(scan->context, (const void *)chunk->rows.items, chunk->row_count);
}

bool profile_scan_calls(const struct profile *profile, call_visitor *visit, void *context,
                        struct error *error)
{
    return scan_chunks(profile, 1U << CHUNK_CALLS, visit_calls, &(struct call_scan){visit, context},
                       error);
}

struct wakeup_scan {
    wakeup_visitor *visit;
    void *context;
};

static void visit_wakeups(void *context, struct chunk *chunk, size_t)
{
    const struct wakeup_scan *scan = context;
    scan->visit(scan->context, (const void *)chunk->rows.items, chunk->row_count);
}

bool profile_scan_wakeups(const struct profile *profile, wakeup_visitor *visit, void *context,
                          struct error *error)
{
    return scan_chunks(profile, 1U << CHUNK_WAKEUPS, visit_wakeups,
                       &(struct wakeup_scan){visit, context}, error);
}

struct zone_total_scan {
    zone_total_visitor *visit;
    void *context;
};

static void visit_zone_totals(void *context, struct chunk *chunk, size_t)
{
    const struct zone_total_scan *scan = context;
    scan->visit(scan->context, (const void *)chunk->rows.items, chunk->row_count);
}

bool profile_scan_zone_totals(const struct profile *profile, zone_total_visitor *visit,
                              void *context, struct error *error)
{
    return scan_chunks(profile, 1U << CHUNK_ZONE_TOTALS, visit_zone_totals,
                       &(struct zone_total_scan){visit, context}, error);
}

struct page_fault_scan {
    page_fault_visitor *visit;
    void *context;
};

static void visit_page_faults(void *context, struct chunk *chunk, size_t)
{
    const struct page_fault_scan *scan = context;
    scan->visit(scan->context, (const void *)chunk->rows.items, chunk->row_count);
}

bool profile_scan_page_faults(const struct profile *profile, page_fault_visitor *visit,
                              void *context, struct error *error)
{
    return scan_chunks(profile, 1U << CHUNK_PAGE_FAULTS, visit_page_faults,
                       &(struct page_fault_scan){visit, context}, error);
}

struct live_allocation {
    uint64_t id;
    size_t recording;
    struct allocation row;
};

struct allocation_scan {
    allocation_visitor *visit;
    void *context;
    TABLE_KEYED_BEFORE(struct live_allocation, recording) live;
};

static void end_allocation(struct allocation_scan *scan, uint32_t index,
                           enum allocation_ending ending, uint64_t end_ns)
{
    struct allocation row = scan->live.items[index].row;
    table_remove(&scan->live, index);
    row.ending = ending;
    row.end_ns = MAX(end_ns, row.time_ns);
    scan->visit(scan->context, &row, 1);
}

/* Ignores a row that repeats an allocation of an earlier epoch of the same file. */
static void begin_allocation(struct allocation_scan *scan, const struct allocation *row,
                             size_t recording)
{
    uint32_t index = table_find(&scan->live, &row->id);
    if (index != NOT_FOUND && scan->live.items[index].recording != recording)
        end_allocation(scan, index, row->is_carried ? ALLOCATION_CONTINUED : ALLOCATION_LIVE,
                       UINT64_MAX);
    table_intern(&scan->live, &(struct live_allocation){row->id, recording, *row});
}

static void visit_allocations(void *context, struct chunk *chunk, size_t recording)
{
    struct allocation_scan *scan = context;
    for (size_t i = 0; i < chunk->row_count; i++) {
        if (chunk->type == CHUNK_ALLOCATIONS) {
            begin_allocation(scan, (const struct allocation *)chunk->rows.items + i, recording);
            continue;
        }
        const struct deallocation *row = (const struct deallocation *)chunk->rows.items + i;
        uint32_t index = table_find(&scan->live, &row->id);
        if (index != NOT_FOUND && scan->live.items[index].recording == recording)
            end_allocation(scan, index,
                           row->ending <= ALLOCATION_NEVER_LIVE ? row->ending : ALLOCATION_FREED,
                           row->time_ns);
    }
}

bool profile_scan_allocations(const struct profile *profile, allocation_visitor *visit,
                              void *context, struct error *error)
{
    struct allocation_scan scan = {.visit = visit, .context = context};
    bool is_valid = scan_chunks(profile, 1U << CHUNK_ALLOCATIONS | 1U << CHUNK_DEALLOCATIONS,
                                visit_allocations, &scan, error);
    while (is_valid && scan.live.count)
        end_allocation(&scan, (uint32_t)scan.live.count - 1, ALLOCATION_LIVE, UINT64_MAX);
    table_deinit(&scan.live);
    return is_valid;
}
