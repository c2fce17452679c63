#include "common/profile/names.h"

#include "common/profile/copy.h"

static int compare_by_module_then_address(const void *left, const void *right)
{
    const struct location *a = left, *b = right;
    return a->module != b->module ? COMPARE(a->module, b->module) : COMPARE(a->address, b->address);
}

void copy_names_in_address_order(struct profile *names, const struct profile *from)
{
    CLEANUP(profile_copier_deinit) struct profile_copier copier;
    profile_copier_init(&copier, names, from);
    /* Modules are distinct and copied in order, so they keep their IDs. */
    for (module_id id = 1; id < from->modules.count; id++)
        profile_copy_module(&copier, id);
    AUTO_ARRAY ARRAY(struct location) sorted = {};
    array_for_each(location, &from->locations)
        if (location->source_location)
            array_push(&sorted, *location);
    array_sort(&sorted, compare_by_module_then_address);
    array_for_each(location, &sorted) {
        location->source_location =
            profile_copy_source_location(&copier, location->source_location);
        table_intern(&names->locations, location);
    }
}
