#include "common/profile/copy.h"

void profile_copier_init(struct profile_copier *copier, struct profile *to,
                         const struct profile *from)
{
    *copier = (struct profile_copier){.to = to,
                                      .from = from,
                                      .modules = allocate(from->modules.count, sizeof(module_id)),
                                      .stacks = allocate(from->stacks.count, sizeof(stack_id))};
}

void profile_copier_deinit(struct profile_copier *copier)
{
    free(copier->modules);
    free(copier->stacks);
}

static string_id copy_string(struct profile_copier *copier, string_id id)
{
    return profile_add_string(copier->to, profile_get_string(copier->from, id));
}

module_id profile_copy_module(struct profile_copier *copier, module_id id)
{
    if (id && !copier->modules[id]) {
        struct module module = copier->from->modules.items[id];
        module.path = copy_string(copier, module.path);
        module.build_id = copy_string(copier, module.build_id);
        module.jitdump_path = copy_string(copier, module.jitdump_path);
        copier->modules[id] = profile_add_module(copier->to, module);
    }
    return copier->modules[id];
}

source_location_id profile_copy_source_location(struct profile_copier *copier,
                                                source_location_id id)
{
    if (!id)
        return 0;
    struct source_location source_location = copier->from->source_locations.items[id];
    struct function function = copier->from->functions.items[source_location.function];
    source_location.inlined_at = profile_copy_source_location(copier, source_location.inlined_at);
    function.module = profile_copy_module(copier, function.module);
    function.name = copy_string(copier, function.name);
    function.file = copy_string(copier, function.file);
    source_location.function = profile_add_function(copier->to, function);
    source_location.file = copy_string(copier, source_location.file);
    return profile_add_source_location(copier->to, source_location);
}

static location_id copy_location(struct profile_copier *copier, location_id id)
{
    struct location location = copier->from->locations.items[id];
    location.module = profile_copy_module(copier, location.module);
    location.source_location = profile_copy_source_location(copier, location.source_location);
    return table_intern(&copier->to->locations, &location);
}

stack_id profile_copy_stack(struct profile_copier *copier, stack_id id)
{
    const struct stack_node *nodes = copier->from->stacks.items;
    AUTO_ARRAY id_array missing = {};
    for (stack_id node = id; node && !copier->stacks[node]; node = nodes[node].parent)
        array_push(&missing, node);
    while (missing.count) {
        stack_id node = missing.items[--missing.count];
        copier->stacks[node] = profile_add_stack(copier->to, copier->stacks[nodes[node].parent],
                                                 copy_location(copier, nodes[node].location));
    }
    return copier->stacks[id];
}

thread_id profile_copy_thread(struct profile_copier *copier, thread_id id)
{
    struct thread thread = copier->from->threads.items[id];
    thread.name = copy_string(copier, thread.name);
    thread.process_name = copy_string(copier, thread.process_name);
    thread.process_title = copy_string(copier, thread.process_title);
    return profile_add_thread(copier->to, thread);
}
