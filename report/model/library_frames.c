#include "report/model/library_frames.h"

#include "common/base/text.h"
#include "report/model/shown_stacks.h"

static const char *const library_modules[] = {
    "libc.so",     "libc-2.",      "libpthread",   "ld-linux",     "ld-musl",
    "libgcc_s.",   "libstdc++.so", "libc++.so",    "libc++abi.so", "libjemalloc",
    "libtcmalloc", "libmimalloc",  "libcsamp-heap"};

static const char *const library_prefixes[] = {
    "std::",           "__gnu_cxx::", "operator new", "__rust_", "__rustc::",
    "__rdl_",          "tcmalloc::",  "_PyMem_",      "PyMem_",  "_PyObject_Malloc",
    "PyObject_Malloc", "_int_malloc", "ngx_alloc"};

/* A C++ program may have its own namespaces with these names. */
static const char *const rust_prefixes[] = {"alloc::", "core::", "hashbrown::"};

/* An allocation function is one of these prefixes followed by one of these names. */
static const char *const wrapper_prefixes[] = {
    "",    "x",       "z",   "ztry", "g_",       "g_try_",  "je_",  "tc_",
    "mi_", "__libc_", "av_", "SDL_", "sqlite3_", "CRYPTO_", "ngx_", "Perl_safesys"};
static const char *const allocation_names[] = {
    "malloc", "calloc",  "realloc",       "reallocarray",  "malloc0",        "zalloc",
    "strdup", "strndup", "memdup",        "memalign",      "posix_memalign", "aligned_alloc",
    "mmap",   "mremap",  "malloc_usable", "calloc_usable", "realloc_usable"};

/* The name of a C++ function template begins with its return type. */
static const char *skip_return_type(const char *name)
{
    const char *start = name;
    int depth = 0;
    for (const char *next = name; *next; next++) {
        if (!depth && ((*next == '(' && next > start) || text_starts_with(next, "operator")))
            break;
        depth += (*next == '<' || *next == '(') - (*next == '>' || *next == ')');
        if (!depth && *next == ' ')
            start = next + 1;
    }
    return start;
}

/* A suffix such as .part.0 names a clone of the function. */
static bool is_allocation_name(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(wrapper_prefixes); i++) {
        if (!text_starts_with(name, wrapper_prefixes[i]))
            continue;
        const char *rest = name + strlen(wrapper_prefixes[i]);
        size_t length = strcspn(rest, ".@ (");
        for (size_t j = 0; j < COUNT_OF(allocation_names); j++)
            if (strlen(allocation_names[j]) == length &&
                text_starts_with(rest, allocation_names[j]))
                return true;
    }
    return false;
}

static bool is_rust_library_function(const char *name, const char *file)
{
    if (*file ? !text_ends_with(file, ".rs") : strchr(name, '(') != nullptr)
        return false;
    return text_starts_with(file, "/rustc/") || strstr(name, " as alloc::") ||
           text_starts_with_any(name + (*name == '<'), rust_prefixes, COUNT_OF(rust_prefixes));
}

bool model_is_library_function(const struct model *model, function_id function)
{
    const struct function *row = &model->profile.functions.items[function];
    const struct module *module = &model->profile.modules.items[row->module];
    if (module->kind == MODULE_MARKER || module->role == ROLE_SCRIPT)
        return false;
    const char *name = model_get_function_name(model, function);
    const char *file = model_get_string(model, row->file);
    return text_starts_with_any(model_get_function_module(model, function), library_modules,
                                COUNT_OF(library_modules)) ||
           text_starts_with_any(skip_return_type(name), library_prefixes,
                                COUNT_OF(library_prefixes)) ||
           strstr(file, "/include/c++/") || strstr(file, "/bits/string_fortified.h") ||
           is_allocation_name(name) || is_rust_library_function(name, file);
}

/* Returns location `id` without its innermost library frames, or 0 if it has no other frame. */
static location_id trim_location(struct model *model, const bool *is_library, location_id id)
{
    const struct source_location *sources = model->profile.source_locations.items;
    source_location_id source = model->profile.locations.items[id].source_location;
    while (source && is_library[sources[source].function])
        source = sources[source].inlined_at;
    return model_derive_location(model, id, source);
}

/* Returns true for a frame that is at the root of stacks without being a useful site. */
static bool is_root_stub(const struct model *model, const struct stack_node *node)
{
    const char *name = model_get_function_name(
        model, model_get_function_at(model, model_get_physical_source(model, node->location)));
    return strcmp(name, "_start") == 0 || strcmp(name, MARKER_TRUNCATED) == 0;
}

stack_id *model_build_site_stacks(struct model *model)
{
    struct profile *profile = &model->profile;
    AUTO_FREE bool *is_library = allocate(profile->functions.count, sizeof *is_library);
    for (function_id id = 1; id < profile->functions.count; id++)
        is_library[id] = model_is_library_function(model, id);
    size_t location_count = profile->locations.count, stack_count = profile->stacks.count;
    AUTO_FREE location_id *locations = allocate(location_count, sizeof *locations);
    for (location_id id = 1; id < location_count; id++)
        locations[id] = trim_location(model, is_library, id);

    /* For each stack, the innermost node that has one of the program's frames. */
    AUTO_FREE stack_id *site_nodes = allocate(stack_count, sizeof *site_nodes);
    for (stack_id id = 1; id < stack_count; id++) {
        const struct stack_node *node = &profile->stacks.items[id];
        bool is_site = locations[node->location] && (node->parent || !is_root_stub(model, node));
        site_nodes[id] = is_site ? id : site_nodes[node->parent];
    }
    stack_id *sites = allocate(model->recorded_stack_count, sizeof *sites);
    for (stack_id id = 1; id < model->recorded_stack_count; id++) {
        stack_id shown = model_get_shown_stack(model, id);
        struct stack_node site = profile->stacks.items[site_nodes[shown]];
        sites[id] = site.location ? derive_stack(profile, site_nodes[shown], site.parent,
                                                 locations[site.location])
                                  : shown;
    }
    return sites;
}
