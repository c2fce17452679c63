#include "report/model/sample_subset.h"

#include "common/base/hash_table.h"

constexpr size_t MAX_KEPT_COUNT = 1'500'000;
constexpr size_t THINNED_COUNT = MAX_KEPT_COUNT * 2 / 3;

/* A priority's bucket is the leading bits of its float: the exponent and 3 bits of the fraction. */
constexpr int BUCKET_SHIFT = 20;
constexpr size_t BUCKET_COUNT = 1U << (31 - BUCKET_SHIFT);

union float_bits {
    float value;
    uint32_t bits;
};

/* The running samples, or the waits. */
struct reservoir {
    size_t count;
    uint32_t min_bucket; /* its lower bound is the threshold */
    uint32_t bucket_counts[BUCKET_COUNT];
};

struct sample_subset {
    struct reservoir reservoirs[2]; /* indexed by is_wait */
    timed_sample_array *lanes;      /* by thread, then state */
    size_t lane_count;
};

struct sample_subset *sample_subset_create(size_t thread_count)
{
    struct sample_subset *subset = allocate(1, sizeof *subset);
    subset->lane_count = thread_count * SAMPLE_STATE_COUNT;
    subset->lanes = allocate(subset->lane_count, sizeof *subset->lanes);
    return subset;
}

void sample_subset_destroy(struct sample_subset *subset)
{
    if (!subset)
        return;
    for (size_t i = 0; i < subset->lane_count; i++)
        free(subset->lanes[i].items);
    free(subset->lanes);
    free(subset);
}

static struct reservoir *get_reservoir(struct sample_subset *subset, size_t lane_index)
{
    return &subset->reservoirs[lane_index % SAMPLE_STATE_COUNT != STATE_RUNNING];
}

/* The random fraction is a hash, so that it need not be stored. */
[[gnu::always_inline]] static inline uint32_t
compute_priority_bucket(const struct timed_sample *sample, size_t lane_index)
{
    uint64_t source = (uint64_t)lane_index << 32 | sample->stack;
    uint64_t key = sample->time_ns + source * UINT64_C(0x9e3779b97f4a7c15);
    float fraction = ((float)hash_bytes(&key, sizeof key) + 1) * 0x1p-32F;
    return (union float_bits){(float)sample->weight / fraction}.bits >> BUCKET_SHIFT;
}

static void raise_threshold(struct sample_subset *subset, struct reservoir *reservoir)
{
    while (reservoir->count > THINNED_COUNT)
        reservoir->count -= reservoir->bucket_counts[reservoir->min_bucket++];
    for (size_t index = 0; index < subset->lane_count; index++) {
        if (get_reservoir(subset, index) != reservoir)
            continue;
        timed_sample_array *lane = &subset->lanes[index];
        size_t kept_count = 0;
        array_for_each(sample, lane) {
            bool is_kept = compute_priority_bucket(sample, index) >= reservoir->min_bucket;
            lane->items[kept_count] = *sample;
            kept_count += is_kept;
        }
        lane->count = kept_count;
    }
}

void sample_subset_add(struct sample_subset *subset, const struct sample *samples, size_t count)
{
    for (const struct sample *sample = samples; sample < samples + count; sample++) {
        size_t index = sample->thread * SAMPLE_STATE_COUNT + sample->state;
        struct reservoir *reservoir = &subset->reservoirs[sample->state != STATE_RUNNING];
        struct timed_sample timed = {sample->time_ns, sample->weight, sample->stack, sample->zone};
        uint32_t bucket = compute_priority_bucket(&timed, index);
        if (bucket < reservoir->min_bucket)
            continue;
        array_push(&subset->lanes[index], timed);
        reservoir->bucket_counts[bucket]++;
        if (++reservoir->count > MAX_KEPT_COUNT)
            raise_threshold(subset, reservoir);
    }
}

static int compare_by_time(const void *left, const void *right)
{
    const struct timed_sample *a = left, *b = right;
    return COMPARE(a->time_ns, b->time_ns);
}

const timed_sample_array *sample_subset_finish_lane(struct sample_subset *subset, thread_id thread,
                                                    enum sample_state state)
{
    size_t index = thread * SAMPLE_STATE_COUNT + state;
    union float_bits threshold = {.bits = get_reservoir(subset, index)->min_bucket << BUCKET_SHIFT};
    uint64_t min_weight = (uint64_t)MIN(threshold.value + 0.5, 0x1p63);
    timed_sample_array *lane = &subset->lanes[index];
    bool is_sorted = true;
    array_for_each(sample, lane) {
        sample->weight = MAX(sample->weight, min_weight);
        is_sorted &= sample == lane->items || sample[-1].time_ns <= sample->time_ns;
    }
    if (!is_sorted)
        array_sort(lane, compare_by_time);
    return lane;
}

bool sample_subset_is_thinned(const struct sample_subset *subset)
{
    return subset->reservoirs[0].min_bucket || subset->reservoirs[1].min_bucket;
}
