#include "sampler/linux/zones/reader_tree.h"

#include "sampler/linux/zones/reader_notes.h"

#include <inttypes.h>

/* An upper bound on the zones that can be under construction at once. */
constexpr size_t MAX_UNFINISHED = 2 * MAX_ZONE_THREADS;

struct loaded_zone *get_loaded_zone(const struct zone_reader *reader, uint32_t index)
{
    return index < reader->zones.count && reader->zones.items[index].loaded
               ? &reader->zones.items[index]
               : nullptr;
}

static void resolve_zone_function(struct zone_reader *reader, struct loaded_zone *zone)
{
    zone->function = reader->recording && zone->function_addr
                         ? reader->ops->resolve_address(reader, zone->function_addr)
                         : (struct recorded_frame){};
    zone->epoch = 0;
}

void resolve_zone_functions(struct zone_reader *reader)
{
    array_for_each(zone, &reader->zones)
        resolve_zone_function(reader, zone);
}

/* Returns false if zone `index` is uninitialized or invalid. */
static bool load_zone(struct zone_reader *reader, uint32_t index)
{
    const struct shared_zone *shared = &reader->region->zones[index];
    struct loaded_zone zone = {.slot = LOAD_ACQUIRE(shared->thread_plus_one) - 1, .loaded = true};
    zone.parent = LOAD(shared->parent);
    const struct loaded_zone *parent = get_loaded_zone(reader, zone.parent);
    if (zone.slot >= MAX_ZONE_THREADS || reader->name_bytes > NAME_POOL_BYTES)
        return false;
    if (zone.parent != index) {
        if (!parent || parent->slot != zone.slot || parent->depth >= MAX_ZONE_DEPTH)
            return false;
        char name[MAX_ZONE_NAME_BYTES + 1] = "";
        zone.depth = parent->depth + 1;
        zone.function_addr = LOAD(shared->function_addr);
        if (!zone.function_addr)
            region_copy_name(reader->region, LOAD(shared->name_offset), name);
        reader->name_bytes += strlen(name);
        zone.name = string_pool_add(&reader->names, name);
        resolve_zone_function(reader, &zone);
    }
    array_extend_to(&reader->slots, zone.slot + 1);
    zone.next_in_slot = reader->slots.items[zone.slot].first_zone;
    reader->slots.items[zone.slot].first_zone = index + 1;
    reader->zones.items[index] = zone;
    reader->loaded_count++;
    return true;
}

void load_new_zones(struct zone_reader *reader)
{
    uint32_t finished = LOAD_ACQUIRE(reader->region->zone_count);
    if (reader->loaded_count >= finished || reader->is_corrupt)
        return;
    size_t kept = 0;
    array_for_each(index, &reader->unfinished)
        if (!load_zone(reader, *index))
            reader->unfinished.items[kept++] = *index;
    reader->unfinished.count = kept;
    /* Zones initialized after zone_count was read may have lower indexes, so continue to the first
     * uninitialized entry. */
    for (uint32_t index = (uint32_t)reader->zones.count; index < MAX_ZONES; index++) {
        if (reader->loaded_count >= finished && !LOAD(reader->region->zones[index].thread_plus_one))
            break;
        if (reader->unfinished.count == MAX_UNFINISHED) {
            add_warning(reader, WARNING_CORRUPT_REGION);
            break;
        }
        array_extend_to(&reader->zones, index + 1);
        if (!load_zone(reader, index))
            array_push(&reader->unfinished, index);
    }
}

const struct loaded_zone *find_zone(struct zone_reader *reader, uint32_t index)
{
    if (!get_loaded_zone(reader, index))
        load_new_zones(reader);
    return get_loaded_zone(reader, index);
}

static void add_row(struct zone_reader *reader, struct loaded_zone *zone, thread_id thread)
{
    struct profile *profile = &reader->builder->profile;
    struct zone row = {.thread = thread, .parent = reader->zones.items[zone->parent].id};
    char address[24];
    if (zone->function.module) {
        row.location = builder_intern_location(reader->builder, zone->function);
    } else if (zone->function_addr) {
        snprintf(address, sizeof address, "0x%" PRIx64, zone->function_addr);
        row.name = profile_add_string(profile, address);
    } else {
        row.name = profile_add_string(profile, string_pool_get(&reader->names, zone->name));
    }
    zone->id = profile_add_zone(profile, row);
    zone->thread = thread;
    zone->epoch = reader->builder->epoch;
}

static bool needs_row(const struct zone_reader *reader, const struct loaded_zone *zone,
                      thread_id thread)
{
    return zone->depth && (zone->epoch != reader->builder->epoch || zone->thread != thread);
}

static void add_rows_for_path(struct zone_reader *reader, uint32_t index, thread_id thread)
{
    struct loaded_zone *zones = reader->zones.items;
    AUTO_ARRAY id_array missing = {};
    for (; needs_row(reader, &zones[index], thread); index = zones[index].parent)
        array_push(&missing, index);
    while (missing.count)
        add_row(reader, &zones[missing.items[--missing.count]], thread);
}

zone_id zone_reader_intern_zone(struct zone_reader *reader, uint32_t index, thread_id thread)
{
    const struct loaded_zone *zone = find_zone(reader, index);
    if (zone && needs_row(reader, zone, thread))
        add_rows_for_path(reader, index, thread);
    return zone ? zone->id : 0;
}
