#include "report/export/push_limits.h"

#include "common/os/os.h"

/* Half of the server's burst of 2 MiB, which leaves room for labels and for other clients. */
static constexpr size_t MAX_REQUEST_BYTES = 1 << 20;
static constexpr size_t MAX_REQUEST_SAMPLES = 16000;
static constexpr uint64_t MAX_BYTES_PER_SECOND = 4 << 20;
/* The server counts a series until 10 to 11 minutes after its last profile. */
static constexpr uint64_t SERIES_TIMEOUT_NS = 15 * NS_PER_SECOND * 60;

/* Reduces the samples of `part`, and then the depth of its only sample, until it fits. */
static void shrink_part(const struct model *model, struct pprof_part *part)
{
    size_t size;
    while ((size = pprof_measure_part(model, part)) > MAX_REQUEST_BYTES && part->max_depth > 1) {
        /* Samples share symbols, so the size falls more slowly than the count. */
        double fraction = 0.9 * (double)MAX_REQUEST_BYTES / (double)size;
        if (part->group_count > 1) {
            part->group_count = MAX((size_t)((double)part->group_count * fraction), 1);
            continue;
        }
        stack_id stack = model->groups.items[part->first_group].stack;
        uint32_t depth = MIN(part->max_depth, model->profile.stacks.items[stack].depth);
        part->max_depth = MAX((uint32_t)(depth * fraction), 1);
    }
}

void push_split_profile(const struct model *model, pprof_part_array *parts)
{
    const struct pprof_part whole = pprof_get_whole_part(model);
    for (size_t first_group = 0; first_group < whole.group_count;) {
        struct pprof_part part = whole;
        part.first_group = first_group;
        part.group_count = MIN(whole.group_count - first_group, MAX_REQUEST_SAMPLES);
        /* The server treats profiles of one series with equal timestamps as replicas. */
        part.time_offset_ns = parts->count * NS_PER_MS;
        shrink_part(model, &part);
        array_push(parts, part);
        first_group += part.group_count;
    }
}

uint64_t push_compute_delay_ns(size_t uncompressed_size)
{
    return uncompressed_size * NS_PER_SECOND / MAX_BYTES_PER_SECOND;
}

static uint32_t hash_text(const char *text)
{
    return hash_bytes(text, strlen(text));
}

/* Returns a hash of the labels of `group` that is equal in every window. */
static uint32_t hash_labels(const struct model *model, const struct sample_group *group)
{
    const uint32_t labels[] = {hash_text(model_get_thread_name(model, group->thread)), group->state,
                               hash_text(model_get_string(model, group->system_call))};
    return hash_bytes(labels, sizeof labels);
}

static bool admit_series(struct push_state *state, uint32_t label_hash, uint64_t now_ns)
{
    struct push_series *slot = nullptr;
    for (size_t i = 0; i < COUNT_OF(state->series); i++) {
        struct push_series *series = &state->series[i];
        if (series->label_hash == label_hash || (!slot && series->expiry_ns <= now_ns))
            slot = series;
    }
    if (slot)
        *slot = (struct push_series){now_ns + SERIES_TIMEOUT_NS, label_hash};
    return slot;
}

bool *push_admit_series(const struct model *model, struct push_state *state, uint64_t now_ns)
{
    TABLE(uint32_t, sizeof(uint32_t)) label_hashes = {};
    AUTO_ARRAY ranking ranks = {};
    AUTO_ARRAY id_array series_of_group = {};
    array_for_each(group, &model->groups) {
        uint32_t label_hash = hash_labels(model, group);
        uint32_t id = table_intern(&label_hashes, &label_hash);
        array_extend_to(&ranks, id + 1);
        ranks.items[id].id = id;
        ranks.items[id].weight += group->weight;
        array_push(&series_of_group, id);
    }
    ranking_sort(&ranks);
    AUTO_FREE bool *is_admitted = allocate(ranks.count, sizeof *is_admitted);
    array_for_each(rank, &ranks)
        is_admitted[rank->id] = admit_series(state, label_hashes.items[rank->id], now_ns);
    table_deinit(&label_hashes);
    bool *is_thread_merged = allocate(series_of_group.count, sizeof *is_thread_merged);
    for (size_t i = 0; i < series_of_group.count; i++)
        is_thread_merged[i] = !is_admitted[series_of_group.items[i]];
    return is_thread_merged;
}
