#include "report/analysis/stays.h"

/* This many consecutive truncated stacks are skipped, since they do not show that a stay ended. */
static constexpr uint32_t MAX_SKIPPED_SAMPLES = 3;
static constexpr uint64_t MAX_JOINED_GAP_NS = 2 * NS_PER_US; /* files store microseconds */
static constexpr size_t BLOCK_SAMPLES = 256;

/* The stays that began with one event: at `inner` and its ancestors below `boundary`. */
struct open_stay {
    uint64_t from_ns, prior_observed_ns;
    uint32_t prior_event_count;
    node_id inner, boundary;
};

struct thread_cursor {
    ARRAY(struct open_stay) open; /* outermost first */
    uint64_t end_ns, observed_ns, max_gap_ns;
    size_t next_wait;
    uint64_t next_wait_ns; /* UINT64_MAX if there is no further wait */
    node_id node;
    uint32_t event_count, skipped_count;
};

static size_t get_bucket_index(uint64_t duration_ns)
{
    uint64_t units = duration_ns / (MIN_STALL_NS / 4);
    size_t exponent = 62 - (size_t)__builtin_clzll(units);
    return MIN(2 * exponent + (units >> exponent & 1), STAY_BUCKET_COUNT - 1);
}

static struct stay_bucket *intern_bucket(struct stay_statistics *statistics, size_t bucket_index)
{
    struct stay_histogram *histogram = statistics->histogram;
    uint32_t used_buckets = histogram ? histogram->used_buckets : 0, bit = 1U << bucket_index;
    size_t position = (size_t)__builtin_popcount(used_buckets & (bit - 1));
    if (histogram && used_buckets & bit)
        return &histogram->buckets[position];
    size_t count = (size_t)__builtin_popcount(used_buckets);
    histogram = statistics->histogram =
        reallocate(histogram, 1, sizeof *histogram + (count + 1) * sizeof *histogram->buckets);
    histogram->used_buckets = used_buckets | bit;
    struct stay_bucket *bucket = &histogram->buckets[position];
    memmove(bucket + 1, bucket, (count - position) * sizeof *bucket);
    *bucket = (struct stay_bucket){};
    return bucket;
}

static void add_to_bucket(struct stay_statistics *statistics, size_t bucket_index,
                          struct stay_bucket addend)
{
    struct stay_bucket *bucket = intern_bucket(statistics, bucket_index);
    bucket->count += addend.count;
    bucket->ns += addend.ns;
}

/* The histograms get only differences here, which sum_subtrees adds up. */
static void add_long_stay(struct stays *stays, struct long_stay stay)
{
    size_t bucket_index = get_bucket_index(stay.observed_ns);
    add_to_bucket(&stays->statistics[stay.inner], bucket_index,
                  (struct stay_bucket){1, stay.observed_ns});
    add_to_bucket(&stays->statistics[stay.boundary], bucket_index,
                  (struct stay_bucket){UINT64_MAX, 0 - stay.observed_ns});
    if (stay.observed_ns >= MIN_STALL_NS)
        array_push(&stays->threads[stay.thread].long_stays, stay);
}

/* Ends the thread's stays below `ancestor`. */
[[gnu::always_inline]] static inline void close_stays(struct stays *stays, thread_id thread,
                                                      node_id ancestor)
{
    struct thread_cursor *cursor = &stays->cursors[thread];
    while (cursor->open.count && array_get_last(&cursor->open).inner > ancestor) {
        struct open_stay *open = &array_get_last(&cursor->open);
        uint64_t observed_ns = cursor->observed_ns - open->prior_observed_ns;
        if (observed_ns >= MIN_STALL_NS / 2)
            add_long_stay(stays,
                          (struct long_stay){open->from_ns, cursor->end_ns, observed_ns,
                                             cursor->event_count - open->prior_event_count, thread,
                                             open->inner, MAX(open->boundary, ancestor)});
        open->inner = ancestor;
        cursor->open.count -= open->boundary >= ancestor;
    }
}

/* The statistics get only differences here, which sum_subtrees adds up. */
[[gnu::always_inline]] static inline void
add_event(struct stays *stays, thread_id thread, node_id node, uint64_t from_ns, uint64_t weight_ns)
{
    struct thread_cursor *cursor = &stays->cursors[thread];
    node_id ancestor = stay_tree_find_common_ancestor(&stays->tree, cursor->node, node);
    stays->statistics[node].count++;
    stays->statistics[node].observed_ns += weight_ns;
    stays->statistics[ancestor].count--;
    if (!cursor->node)
        stays->threads[thread].from_ns = from_ns;
    if (from_ns > cursor->end_ns + cursor->max_gap_ns)
        ancestor = 0;
    close_stays(stays, thread, ancestor);
    if (node != ancestor)
        array_push(&cursor->open, (struct open_stay){from_ns, cursor->observed_ns,
                                                     cursor->event_count, node, ancestor});
    cursor->node = node;
    cursor->observed_ns += weight_ns;
    cursor->event_count++;
    cursor->end_ns = MAX(cursor->end_ns, from_ns + weight_ns);
}

static void add_waits_until(struct stays *stays, thread_id thread, uint64_t time_ns)
{
    struct thread_cursor *cursor = &stays->cursors[thread];
    cursor->next_wait_ns = UINT64_MAX;
    for (; cursor->next_wait < stays->threads[thread].end_wait; cursor->next_wait++) {
        struct stay_wait *wait = &stays->waits.items[cursor->next_wait];
        if (wait->from_ns > time_ns) {
            cursor->next_wait_ns = wait->from_ns;
            return;
        }
        /* The recorded stack may be that of a sample from before the thread last blocked. */
        if (wait->state == STATE_RUNQUEUE && cursor->node)
            wait->node = cursor->node;
        add_event(stays, thread, wait->node, wait->from_ns, wait->to_ns - wait->from_ns);
    }
}

static inline void add_sample(struct stays *stays, const struct sample *sample, node_id node)
{
    struct thread_cursor *cursor = &stays->cursors[sample->thread];
    const bool *is_truncated = stays->tree.is_truncated;
    if (cursor->next_wait_ns <= sample->time_ns)
        add_waits_until(stays, sample->thread, sample->time_ns);
    if (!is_truncated[node])
        cursor->skipped_count = 0;
    else if (cursor->node && cursor->skipped_count++ < MAX_SKIPPED_SAMPLES)
        return;
    stays->statistics[node].cpu_ns += sample->weight_ns;
    add_event(stays, sample->thread, node, sample->time_ns, sample->weight_ns);
}

/* The tables can exceed the CPU cache, so this prefetches the rows for a block of samples. */
static void add_samples(void *context, const struct sample *samples, size_t count)
{
    struct stays *stays = context;
    node_id nodes[BLOCK_SAMPLES];
    for (size_t offset = 0; offset < count; offset += BLOCK_SAMPLES) {
        const struct sample *block = samples + offset;
        size_t block_count = MIN(count - offset, BLOCK_SAMPLES);
        for (size_t i = 0; i < block_count; i++) {
            nodes[i] = stays->tree.node_of_stack[block[i].stack];
            __builtin_prefetch(&stays->tree.nodes[nodes[i]]);
            __builtin_prefetch(&stays->tree.is_truncated[nodes[i]]);
            /* A row can span two cache lines. */
            __builtin_prefetch(&stays->statistics[nodes[i]].count);
            __builtin_prefetch(&stays->statistics[nodes[i]].cpu_ns);
        }
        for (size_t i = 0; i < block_count; i++)
            if (block[i].count && nodes[i])
                add_sample(stays, &block[i], nodes[i]);
    }
}

static void collect_waits(void *context, const struct sample *waits, size_t count)
{
    struct stays *stays = context;
    for (const struct sample *wait = waits; wait < waits + count; wait++)
        if (stays->tree.node_of_stack[wait->stack])
            array_push(&stays->waits,
                       (struct stay_wait){.from_ns = wait->time_ns,
                                          .to_ns = wait->time_ns +
                                                   MIN(wait->weight_ns, UINT64_MAX - wait->time_ns),
                                          .thread = wait->thread,
                                          .node = stays->tree.node_of_stack[wait->stack],
                                          .state = wait->state,
                                          .system_call = wait->system_call,
                                          .has_lock_holder = wait->lock_holder});
}

static int compare_waits(const void *left, const void *right)
{
    const struct stay_wait *a = left, *b = right;
    return a->thread != b->thread ? COMPARE(a->thread, b->thread) : COMPARE(a->from_ns, b->from_ns);
}

static void sort_and_join_waits(struct stays *stays)
{
    array_sort(&stays->waits, compare_waits);
    struct stay_wait *waits = stays->waits.items;
    size_t count = 0;
    array_for_each(wait, &stays->waits) {
        struct thread_activity *thread = &stays->threads[wait->thread];
        struct stay_wait *last = thread->end_wait ? &waits[count - 1] : nullptr;
        if (last && last->node == wait->node && last->state == wait->state &&
            wait->from_ns <= last->to_ns + MAX_JOINED_GAP_NS) {
            last->to_ns = MAX(last->to_ns, wait->to_ns);
            continue;
        }
        if (!last)
            thread->first_wait = count;
        waits[count++] = *wait;
        thread->end_wait = count;
    }
    stays->waits.count = count;
}

static void add_histogram(struct stay_statistics *sum, const struct stay_histogram *histogram)
{
    const struct stay_bucket *bucket = histogram->buckets;
    for (uint32_t mask = histogram->used_buckets; mask; mask &= mask - 1, bucket++)
        if (bucket->count)
            add_to_bucket(sum, (size_t)__builtin_ctz(mask), *bucket);
}

static void sum_subtrees(struct stays *stays)
{
    for (node_id id = stays->tree.node_count - 1; id; id--) {
        const struct stay_statistics *node = &stays->statistics[id];
        struct stay_statistics *parent = &stays->statistics[stays->tree.nodes[id].parent];
        parent->count += node->count;
        parent->observed_ns += node->observed_ns;
        parent->cpu_ns += node->cpu_ns;
        if (node->histogram)
            add_histogram(parent, node->histogram);
    }
}

static bool begin_scan(void *context, const struct model *model, struct error *error)
{
    struct stays *stays = context;
    const struct profile *profile = &model->profile;
    stays->model = model;
    stay_tree_init(&stays->tree, model);
    stays->statistics = allocate(stays->tree.node_count, sizeof *stays->statistics);
    stays->threads = allocate(profile->threads.count, sizeof *stays->threads);
    stays->cursors = allocate(profile->threads.count, sizeof *stays->cursors);
    if (!profile_scan_waits(profile, collect_waits, stays, error))
        return false;
    sort_and_join_waits(stays);
    for (thread_id id = 0; id < profile->threads.count; id++) {
        stays->cursors[id].max_gap_ns =
            get_max_gap_ns(&profile->recordings.items[profile->threads.items[id].recording]);
        stays->cursors[id].next_wait = stays->threads[id].first_wait;
    }
    return true;
}

struct scan_observer stays_get_observer(struct stays *stays)
{
    return (struct scan_observer){begin_scan, add_samples, stays};
}

bool stays_finish(struct stays *stays, const struct model *model, struct error *error)
{
    if (!stays->model && !(begin_scan(stays, model, error) &&
                           profile_scan_samples(&model->profile, add_samples, stays, error)))
        return false;
    for (thread_id id = 0; id < model->profile.threads.count; id++) {
        add_waits_until(stays, id, UINT64_MAX);
        close_stays(stays, id, 0);
        stays->threads[id].to_ns = stays->cursors[id].end_ns;
        stays->threads[id].observed_ns = stays->cursors[id].observed_ns;
    }
    sum_subtrees(stays);
    return true;
}

void stays_deinit(struct stays *stays)
{
    for (node_id id = 0; id < stays->tree.node_count; id++)
        free(stays->statistics[id].histogram);
    for (thread_id id = 0; stays->model && id < stays->model->profile.threads.count; id++) {
        free(stays->threads[id].long_stays.items);
        free(stays->cursors[id].open.items);
    }
    free(stays->statistics);
    free(stays->threads);
    free(stays->cursors);
    free(stays->waits.items);
    stay_tree_deinit(&stays->tree);
    *stays = (struct stays){};
}
