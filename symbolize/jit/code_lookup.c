#include "symbolize/jit/code_lookup.h"

#include "common/base/search.h"

static bool precedes_sample(uint64_t code_version, enum code_version_kind kind, uint64_t position)
{
    return !code_version || get_code_version_kind(code_version) != kind ||
           make_code_version(kind, position) <= code_version;
}

void code_lookups_add_entry(code_lookups *lookups, const struct code_entry *entry,
                            enum code_version_kind kind, uint64_t position)
{
    size_t first =
        find_partition_point(i, lookups->count, lookups->items[i].address < entry->start);
    for (size_t i = first; i < lookups->count; i++) {
        struct code_lookup *lookup = &lookups->items[i];
        if (lookup->address - entry->start >= entry->size)
            return;
        if (!lookup->entry.size ||
            (lookup->entry_kind == kind && precedes_sample(lookup->code_version, kind, position))) {
            lookup->entry = *entry;
            lookup->entry_kind = kind;
        }
    }
}
