/* Finds a function by name in the target's binaries, by running csamp-symbolize --find. */
#ifndef CSAMP_SAMPLER_LINUX_ZONES_FUNCTION_LOOKUP_H
#define CSAMP_SAMPLER_LINUX_ZONES_FUNCTION_LOOKUP_H

#include "common/base/hash_table.h"
#include "common/elf/elf_file.h"

/* x86 has this many breakpoint registers. */
constexpr size_t MAX_FUNCTION_ENTRIES = 4;

/* The link-time entry addresses of a function and its clones. */
struct function_entries {
    uint64_t elf_vaddrs[MAX_FUNCTION_ENTRIES];
    size_t count;
};

struct lookup_module {
    const struct elf_file *elf;
    const char *path;
    bool is_program;
};

typedef ARRAY(struct lookup_module) lookup_module_array;

struct searched_file {
    uint64_t file_size, mtime_ns;
    char build_id[2 * MAX_BUILD_ID_BYTES];
    struct function_entries entries;
};

/* Set `name` and zero the rest. `name` may also be MODULE+0xADDRESS, as reports print it. */
struct function_lookup {
    const char *name;
    TABLE_KEYED_BEFORE(struct searched_file, entries) files; /* each is searched once */
};

/* Sets `*module_index` and `*entries`, whose count is 0 if no module has the function. Fails if the
 * name is ambiguous or the function is inlined. */
[[nodiscard]] bool function_lookup_search(struct function_lookup *lookup,
                                          const lookup_module_array *modules, size_t *module_index,
                                          struct function_entries *entries, struct error *error);

#endif
