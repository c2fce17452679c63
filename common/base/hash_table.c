#include "common/base/hash_table.h"

static void insert_slot(struct hash_index *index, struct hash_slot slot)
{
    size_t slot_index = slot.hash & index->mask;
    while (index->slots[slot_index].id_plus_one)
        slot_index = (slot_index + 1) & index->mask;
    index->slots[slot_index] = slot;
}

void hash_index_add(struct hash_index *index, uint32_t hash, uint32_t id)
{
    if (!index->slots || index->count > index->mask / 2) {
        struct hash_index old = *index;
        index->mask = old.slots ? old.mask * 2 + 1 : 15;
        index->slots = allocate(index->mask + 1, sizeof *index->slots);
        for (size_t i = 0; old.slots && i <= old.mask; i++)
            if (old.slots[i].id_plus_one)
                insert_slot(index, old.slots[i]);
        free(old.slots);
    }
    insert_slot(index, (struct hash_slot){hash, id + 1});
    index->count++;
}

void hash_index_deinit(struct hash_index *index)
{
    free(index->slots);
    *index = (struct hash_index){};
}

static size_t find_slot(const struct hash_index *index, uint32_t hash, uint32_t id)
{
    size_t slot_index = hash & index->mask;
    while (index->slots[slot_index].id_plus_one != id + 1)
        slot_index = (slot_index + 1) & index->mask;
    return slot_index;
}

void rows_remove(struct hash_index *index, void *rows, size_t *count, size_t row_size,
                 size_t key_size, uint32_t id)
{
    char *row = (char *)rows + id * row_size;
    size_t slot_index = find_slot(index, hash_bytes(row, key_size), id);
    index->slots[slot_index].id_plus_one = 0;
    index->count--;
    /* Reinsert the rest of the cluster, because an empty slot ends a linear probe. */
    while (index->slots[slot_index = (slot_index + 1) & index->mask].id_plus_one) {
        struct hash_slot moved = index->slots[slot_index];
        index->slots[slot_index].id_plus_one = 0;
        insert_slot(index, moved);
    }
    uint32_t last = (uint32_t)(*count -= 1);
    if (id != last) {
        memcpy(row, (char *)rows + last * row_size, row_size);
        index->slots[find_slot(index, hash_bytes(row, key_size), last)].id_plus_one = id + 1;
    }
}
