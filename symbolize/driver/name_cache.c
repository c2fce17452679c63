#include "symbolize/driver/name_cache.h"

/* The range of rows for one address in the module's results. */
struct cached_address {
    uint64_t address;
    size_t first, count;
};

struct cached_module {
    struct symbolize_options options;
    struct module_query query;
    struct symbol_resolver *resolver;
    address_array pending;
    TABLE_KEYED_BEFORE(struct cached_address, first) known;
    struct symbol_results results;
    char *failure;
};

struct module_slot {
    uint64_t file_size, mtime_ns;
    string_id path, build_id;
    uint32_t kind, jit_pid;
    struct cached_module *module; /* not part of the key */
};

struct name_cache {
    struct string_pool strings;
    TABLE_KEYED_BEFORE(struct module_slot, module) slots;
};

struct name_cache *name_cache_create(void)
{
    return allocate(1, sizeof(struct name_cache));
}

void name_cache_destroy(struct name_cache *cache)
{
    array_for_each(slot, &cache->slots) {
        symbol_resolver_destroy(slot->module->resolver);
        free(slot->module->pending.items);
        table_deinit(&slot->module->known);
        symbol_results_deinit(&slot->module->results);
        free(slot->module->failure);
        free(slot->module);
    }
    table_deinit(&cache->slots);
    string_pool_deinit(&cache->strings);
    free(cache);
}

static struct cached_module *get_cached_module(struct name_cache *cache,
                                               const struct module_query *query)
{
    struct module_slot key = {.file_size = query->module.file_size,
                              .mtime_ns = query->module.mtime_ns,
                              .path = string_pool_add(&cache->strings, query->path),
                              .build_id = string_pool_add(&cache->strings, query->build_id),
                              .kind = query->module.kind,
                              .jit_pid = query->module.jit_pid};
    struct module_slot *slot = table_intern_row(&cache->slots, &key);
    if (slot->module)
        return slot->module;
    struct cached_module *module = slot->module = allocate(1, sizeof *module);
    module->options = *query->options;
    module->query = *query;
    module->query.options = &module->options;
    module->query.path = string_pool_get(&cache->strings, key.path);
    module->query.build_id = string_pool_get(&cache->strings, key.build_id);
    module->resolver = symbol_resolver_create(&module->query);
    return module;
}

struct cached_module *name_cache_submit_addresses(struct name_cache *cache,
                                                  const struct module_query *query,
                                                  const address_array *addresses)
{
    struct cached_module *module = get_cached_module(cache, query);
    module->pending.count = 0;
    array_for_each(address, addresses)
        if (!module->failure && table_find(&module->known, address) == NOT_FOUND)
            array_push(&module->pending, *address);
    if (module->pending.count)
        symbol_resolver_submit_addresses(module->resolver, &module->pending);
    return module;
}

static void copy_row(struct symbol_results *to, const struct symbol_results *from,
                     struct symbol_result row)
{
    string_id *strings[] = {&row.name, &row.declared_in, &row.file};
    for (size_t i = 0; i < COUNT_OF(strings); i++)
        *strings[i] = string_pool_add(&to->strings, string_pool_get(&from->strings, *strings[i]));
    array_push(&to->rows, row);
}

static void collect_pending_results(struct cached_module *module)
{
    CLEANUP(symbol_results_deinit) struct symbol_results new_results = {};
    struct error error;
    if (!symbol_resolver_collect_results(module->resolver, &new_results, &error)) {
        module->failure = string_copy(error.message);
        return;
    }
    module->results.summary = new_results.summary;
    size_t offset = 0;
    array_for_each(address, &module->pending) {
        struct cached_address known = {*address, module->results.rows.count, 0};
        for (; offset < new_results.rows.count &&
               (!known.count || new_results.rows.items[offset].inlined);
             offset++) {
            copy_row(&module->results, &new_results, new_results.rows.items[offset]);
            known.count++;
        }
        table_intern(&module->known, &known);
    }
}

bool name_cache_collect_results(struct cached_module *module, const address_array *addresses,
                                struct symbol_results *results, struct error *error)
{
    if (module->pending.count)
        collect_pending_results(module);
    if (module->failure)
        return fail(error, "%s", module->failure);
    results->summary = module->results.summary;
    /* Adding the strings in order preserves their IDs. */
    array_for_each(text, &module->results.strings.strings)
        string_pool_add(&results->strings, *text);
    array_for_each(address, addresses) {
        const struct cached_address *known =
            &module->known.items[table_find(&module->known, address)];
        array_append(&results->rows, module->results.rows.items + known->first, known->count);
    }
    return true;
}
