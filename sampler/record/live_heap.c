#include "sampler/record/live_heap.h"

#include "common/profile/copy.h"

static uint64_t retain_allocation(struct profile_builder *builder, struct allocation allocation)
{
    /* IDs start at the time, so that those of different recordings are unlikely to overlap. */
    if (!builder->allocation_id)
        builder->allocation_id = get_unix_time_ns();
    allocation.id = ++builder->allocation_id;
    table_intern(&builder->live_allocations,
                 &(struct retained_allocation){allocation.id, allocation});
    return allocation.id;
}

uint64_t live_heap_add(struct profile_builder *builder, struct allocation allocation)
{
    allocation.id = retain_allocation(builder, allocation);
    array_push(&builder->events.allocations, allocation);
    return allocation.id;
}

uint64_t live_heap_add_template(struct profile_builder *builder, thread_id thread, stack_id stack)
{
    return retain_allocation(builder, (struct allocation){.thread = thread, .stack = stack});
}

void live_heap_remove_template(struct profile_builder *builder, uint64_t id)
{
    table_remove(&builder->live_allocations, table_find(&builder->live_allocations, &id));
}

void live_heap_remove(struct profile_builder *builder, uint64_t id, uint64_t time_ns,
                      enum allocation_ending ending)
{
    live_heap_remove_template(builder, id);
    array_push(&builder->events.deallocations, (struct deallocation){time_ns, id, ending});
}

static struct allocation derive_row(const struct profile_builder *builder, uint64_t id,
                                    uint64_t time_ns, uint64_t size, uint64_t weight_bytes)
{
    uint32_t index = table_find(&builder->live_allocations, &id);
    const struct allocation *original = &builder->live_allocations.items[index].row;
    return (struct allocation){.time_ns = time_ns,
                               .size = size,
                               .weight_bytes = weight_bytes,
                               .thread = original->thread,
                               .stack = original->stack};
}

uint64_t live_heap_derive(struct profile_builder *builder, uint64_t id, uint64_t time_ns,
                          uint64_t size, uint64_t weight_bytes)
{
    struct allocation row = derive_row(builder, id, time_ns, size, weight_bytes);
    row.is_carried = true;
    return live_heap_add(builder, row);
}

void live_heap_add_total(struct profile_builder *builder, uint64_t id, uint64_t time_ns,
                         uint64_t size, uint64_t weight_bytes)
{
    struct allocation row = derive_row(builder, id, time_ns, size, weight_bytes);
    live_heap_remove(builder, live_heap_add(builder, row), time_ns, ALLOCATION_NEVER_LIVE);
}

void live_heap_carry(struct profile_builder *builder, const struct profile *previous)
{
    if (!builder->live_allocations.count)
        return;
    CLEANUP(profile_copier_deinit) struct profile_copier copier;
    profile_copier_init(&copier, &builder->profile, previous);
    array_for_each(live, &builder->live_allocations) {
        struct allocation *row = &live->row;
        row->time_ns = builder->span_start_ns;
        row->thread = profile_copy_thread(&copier, row->thread);
        row->stack = profile_copy_stack(&copier, row->stack);
        row->is_carried = true;
        if (row->size)
            array_push(&builder->events.allocations, *row);
    }
}
