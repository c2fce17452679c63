#include "report/model/groups.h"

#include "report/model/model.h"

static constexpr size_t KEY_BYTES = offsetof(struct sample_group, weight);
static constexpr int BLOCK_SAMPLES = 64;
static constexpr size_t MAX_MATRIX_CELLS = 8 << 20;
static constexpr stack_id STACKS_PER_SHRINK = 1 << 14;

struct matrix_cell {
    uint64_t weight, samples;
};

struct grouper {
    TABLE(struct sample_group, KEY_BYTES) groups;
    id_array representative_threads; /* by column */
    uint32_t *column_of_thread;      /* the threads of one group have the same column */
    size_t stack_count;
    /* Running samples by stack and then by column. This is faster than `groups`, but is nullptr if
     * most cells would be empty. */
    struct matrix_cell *matrix;
};

static void assign_columns(struct grouper *grouper, const struct model *model,
                           enum grouping grouping)
{
    TABLE(uintptr_t, sizeof(uintptr_t)) keys = {};
    grouper->column_of_thread = allocate(model->profile.threads.count, sizeof(uint32_t));
    for (thread_id id = 0; id < model->profile.threads.count; id++) {
        /* Names are interned, so equal names have equal addresses. */
        uintptr_t key =
            grouping == GROUP_BY_THREAD ? id : (uintptr_t)model_get_thread_name(model, id);
        grouper->column_of_thread[id] = table_intern(&keys, &key);
        if (keys.count > grouper->representative_threads.count)
            array_push(&grouper->representative_threads, id);
    }
    table_deinit(&keys);
}

struct grouper *grouper_create(const struct model *model, enum grouping grouping)
{
    struct grouper *grouper = allocate(1, sizeof *grouper);
    grouper->stack_count = model->profile.stacks.count;
    assign_columns(grouper, model, grouping);
    uint64_t cell_count = (uint64_t)grouper->stack_count * grouper->representative_threads.count;
    if (cell_count <= MIN(model->profile.health.samples, MAX_MATRIX_CELLS))
        grouper->matrix = allocate(cell_count, sizeof *grouper->matrix);
    return grouper;
}

/* The table can be much larger than the CPU cache, so this prefetches the hash slots of the block,
 * then its rows. */
static void add_block(struct grouper *grouper, const struct sample *samples, size_t count)
{
    const struct hash_index *index = &grouper->groups.index;
    struct sample_group keys[BLOCK_SAMPLES];
    uint32_t hashes[BLOCK_SAMPLES];
    const thread_id *threads = grouper->representative_threads.items;
    for (size_t i = 0; i < count; i++)
        keys[i] =
            (struct sample_group){.thread = threads[grouper->column_of_thread[samples[i].thread]],
                                  .stack = samples[i].stack,
                                  .state = samples[i].state,
                                  .system_call = samples[i].system_call};
    for (size_t i = 0; index->slots && i < count; i++) {
        hashes[i] = hash_bytes(&keys[i], KEY_BYTES);
        __builtin_prefetch(&index->slots[hashes[i] & index->mask]);
    }
    for (size_t i = 0; index->slots && i < count; i++) {
        uint32_t id = hash_index_find_next(index, hashes[i], &(size_t){});
        __builtin_prefetch(&grouper->groups.items[id == NOT_FOUND ? 0 : id]);
    }
    for (size_t i = 0; i < count; i++) {
        struct sample_group *group = table_intern_row(&grouper->groups, &keys[i]);
        group->weight += samples[i].weight;
        group->samples += samples[i].count;
    }
}

static void add_block_to_matrix(struct grouper *grouper, const struct sample *samples, size_t count)
{
    struct matrix_cell *cells[BLOCK_SAMPLES];
    for (size_t i = 0; i < count; i++) {
        cells[i] = &grouper->matrix[samples[i].stack * grouper->representative_threads.count +
                                    grouper->column_of_thread[samples[i].thread]];
        __builtin_prefetch(cells[i]);
    }
    for (size_t i = 0; i < count; i++) {
        if (samples[i].state != STATE_RUNNING) {
            add_block(grouper, &samples[i], 1);
            continue;
        }
        cells[i]->weight += samples[i].weight;
        cells[i]->samples += samples[i].count;
    }
}

void grouper_add_samples(struct grouper *grouper, const struct sample *samples, size_t count)
{
    for (size_t offset = 0; offset < count; offset += BLOCK_SAMPLES)
        (grouper->matrix ? add_block_to_matrix : add_block)(grouper, samples + offset,
                                                            MIN(count - offset, BLOCK_SAMPLES));
}

static bool is_cell_used(const struct matrix_cell *cell)
{
    return cell->weight || cell->samples;
}

/* Merges the matrix into `groups`, which are sorted by stack. It works from the end and shrinks the
 * matrix meanwhile, so that the samples are not in memory twice. */
static void merge_matrix(struct grouper *grouper, sample_group_array *groups)
{
    const id_array *threads = &grouper->representative_threads;
    size_t used_count = 0, unmoved_count = groups->count;
    for (size_t i = 0; i < grouper->stack_count * threads->count; i++)
        used_count += is_cell_used(&grouper->matrix[i]);
    array_reserve(groups, used_count);
    groups->count += used_count;
    struct sample_group *next = groups->items + groups->count;
    for (stack_id stack = (stack_id)grouper->stack_count; stack--;) {
        for (size_t column = threads->count; column--;) {
            const struct matrix_cell *cell = &grouper->matrix[stack * threads->count + column];
            if (is_cell_used(cell))
                *--next = (struct sample_group){.thread = threads->items[column],
                                                .stack = stack,
                                                .weight = cell->weight,
                                                .samples = cell->samples};
        }
        while (unmoved_count && groups->items[unmoved_count - 1].stack == stack)
            *--next = groups->items[--unmoved_count];
        if (stack % STACKS_PER_SHRINK == 0)
            grouper->matrix =
                reallocate(grouper->matrix, stack * threads->count, sizeof *grouper->matrix);
    }
}

sample_group_array grouper_finish(struct grouper *grouper)
{
    hash_index_deinit(&grouper->groups.index);
    size_t count = grouper->groups.count;
    sample_group_array sorted = {
        copy_sorted_by_id(grouper->groups.items, count, sizeof(struct sample_group),
                          offsetof(struct sample_group, stack), grouper->stack_count),
        count, count};
    free(grouper->groups.items);
    if (grouper->matrix)
        merge_matrix(grouper, &sorted);
    free(grouper->matrix);
    free(grouper->column_of_thread);
    free(grouper->representative_threads.items);
    free(grouper);
    return sorted;
}
