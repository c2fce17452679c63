#include "common/profile/profile.h"

#include "common/profile/source.h"

void profile_init(struct profile *profile)
{
    *profile = (struct profile){};
    table_intern(&profile->modules, &(struct module){});
    table_intern(&profile->locations, &(struct location){});
    table_intern(&profile->stacks, &(struct stack_node){});
    table_intern(&profile->threads, &(struct thread){});
    table_intern(&profile->functions, &(struct function){});
    table_intern(&profile->source_locations, &(struct source_location){});
    table_intern(&profile->zones, &(struct zone){});
}

static void destroy_source(struct pr0f_source *source)
{
    fclose(source->file);
    for (size_t table = 0; table < TABLE_COUNT; table++)
        free(source->ids[table].items);
    free(source->deferred.items);
    free(source->buckets.items);
    free(source);
}

void profile_deinit(struct profile *profile)
{
    string_pool_deinit(&profile->strings);
    table_deinit(&profile->modules);
    table_deinit(&profile->locations);
    table_deinit(&profile->stacks);
    table_deinit(&profile->threads);
    table_deinit(&profile->functions);
    table_deinit(&profile->source_locations);
    table_deinit(&profile->zones);
    array_deinit(&profile->recordings);
    array_deinit(&profile->frames);
    array_deinit(&profile->notes);
    array_for_each(source, &profile->sources)
        destroy_source(*source);
    array_deinit(&profile->sources);
}

module_id profile_add_module(struct profile *profile, struct module module)
{
    return table_intern(&profile->modules, &module);
}

location_id profile_add_location(struct profile *profile, module_id module, uint64_t address)
{
    return profile_add_versioned_location(profile, module, address, 0);
}

location_id profile_add_versioned_location(struct profile *profile, module_id module,
                                           uint64_t address, uint64_t code_version)
{
    return table_intern(&profile->locations, &(struct location){address, code_version, module, 0});
}

location_id profile_add_marker(struct profile *profile, const char *name)
{
    struct module marker = {.path = profile_add_string(profile, name), .kind = MODULE_MARKER};
    return profile_add_location(profile, profile_add_module(profile, marker), 0);
}

stack_id profile_add_stack(struct profile *profile, stack_id parent, location_id location)
{
    struct stack_node node = {parent, location, profile->stacks.items[parent].depth + 1};
    return table_intern_child(&profile->stacks, &node);
}

thread_id profile_add_thread(struct profile *profile, struct thread thread)
{
    return table_intern(&profile->threads, &thread);
}

function_id profile_add_function(struct profile *profile, struct function function)
{
    return table_intern(&profile->functions, &function);
}

source_location_id profile_add_source_location(struct profile *profile,
                                               struct source_location source_location)
{
    source_location.depth = profile->source_locations.items[source_location.inlined_at].depth + 1;
    return table_intern(&profile->source_locations, &source_location);
}

zone_id profile_add_zone(struct profile *profile, struct zone zone)
{
    zone.depth = profile->zones.items[zone.parent].depth + 1;
    return table_intern(&profile->zones, &zone);
}

void health_add(struct health *sum, const struct health *span)
{
    sum->time_ns = MAX(sum->time_ns, span->time_ns);
    sum->span_ns += span->span_ns;
    sum->samples += span->samples;
    sum->lost += span->lost;
    sum->truncated += span->truncated;
    sum->pause_ns += span->pause_ns;
    sum->cpu_ns += span->cpu_ns;
}
