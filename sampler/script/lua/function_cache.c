#include "sampler/script/lua/function_cache.h"

constexpr size_t MAX_CACHED_ROWS = 1U << 16;
/* A stop in the middle of a call can pair a function with the wrong call site, so a name is final
 * only after this many calls in a row have used it. */
constexpr uint8_t FINAL_VOTE_COUNT = 3;

void function_cache_deinit(struct function_cache *cache)
{
    table_deinit(&cache->functions);
    table_deinit(&cache->sites);
    string_pool_deinit(&cache->strings);
    *cache = (struct function_cache){};
}

bool function_cache_is_full(const struct function_cache *cache)
{
    return cache->functions.count + cache->sites.count > MAX_CACHED_ROWS;
}

/* A chunk name without the prefix '@' or '=' is source text by default, but some hosts pass a bare
 * path. No chunk that defines or calls a function consists of these characters. */
static const char *get_chunk_file(const char *chunk_name)
{
    static const char path_characters[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./";
    if (chunk_name[0] == '@' || chunk_name[0] == '=')
        return chunk_name[1] ? chunk_name + 1 : "?";
    if (!chunk_name[0])
        return "?";
    return chunk_name[strspn(chunk_name, path_characters)] ? "[string]" : chunk_name;
}

uint32_t function_cache_intern(struct function_cache *cache, struct script_walk *walk,
                               const struct prototype_identity *identity)
{
    uint32_t chunk_key = 0;
    if (identity->chunk_name_addr &&
        !memory_cache_read(walk->memory, identity->chunk_name_addr + LUA_STRING_HASH_OFFSET,
                           &chunk_key, sizeof chunk_key))
        return NOT_FOUND;
    struct lua_function row = {.process_key = walk->process_key,
                               .prototype_addr = identity->prototype_addr,
                               .fingerprint = (uint64_t)chunk_key << 32 | identity->fingerprint};
    uint32_t id = table_find(&cache->functions, &row);
    if (id != NOT_FOUND)
        return id;
    char chunk_name[MAX_SCRIPT_TEXT_BYTES] = "";
    if (identity->chunk_name_addr)
        lua_read_text(walk->memory, identity->chunk_name_addr + LUA_STRING_HEADER_BYTES, chunk_name,
                      sizeof chunk_name);
    row.file = string_pool_add(&cache->strings, get_chunk_file(chunk_name));
    row.code = identity->code;
    row.first_line = identity->first_line;
    if (identity->is_main_chunk) {
        row.name = string_pool_add(&cache->strings, "<main chunk>");
        row.rank = NAME_STRONG;
        row.vote_count = FINAL_VOTE_COUNT;
    }
    return table_intern(&cache->functions, &row);
}

struct lua_site *function_cache_get_site(struct function_cache *cache, uint32_t function_index,
                                         uint32_t instruction_index)
{
    struct lua_site row = {.function_index = function_index,
                           .instruction_index = instruction_index};
    return table_intern_row(&cache->sites, &row);
}

const struct lua_site *function_cache_find_site(const struct function_cache *cache,
                                                uint32_t function_index, uint32_t instruction_index)
{
    const uint32_t key[] = {function_index, instruction_index};
    uint32_t id = table_find(&cache->sites, key);
    return id != NOT_FOUND && cache->sites.items[id].is_decoded ? &cache->sites.items[id] : nullptr;
}

void function_cache_set_callee(struct function_cache *cache, struct lua_site *site,
                               const struct expression *expression, bool is_protected_call)
{
    site->has_callee = true;
    site->callee =
        (struct callee_name){expression->path, string_pool_add(&cache->strings, expression->text),
                             expression->rank, is_protected_call};
}

bool function_cache_accepts_name(const struct function_cache *cache, uint32_t function_index,
                                 enum name_rank rank)
{
    const struct lua_function *function = &cache->functions.items[function_index];
    return rank > function->rank ||
           (rank != NAME_NONE && rank == function->rank && function->vote_count < FINAL_VOTE_COUNT);
}

void function_cache_propose_name(struct function_cache *cache, uint32_t function_index,
                                 string_id name, enum name_rank rank)
{
    if (!function_cache_accepts_name(cache, function_index, rank))
        return;
    struct lua_function *function = &cache->functions.items[function_index];
    if (name != function->name)
        function->function = nullptr;
    function->vote_count =
        name == function->name && rank == function->rank ? function->vote_count + 1 : 1;
    function->name = name;
    function->rank = rank;
}

struct script_function *function_cache_get_function(struct function_cache *cache,
                                                    struct function_table *table,
                                                    uint32_t function_index)
{
    struct lua_function *row = &cache->functions.items[function_index];
    if (row->function)
        return row->function;
    const char *file = string_pool_get(&cache->strings, row->file);
    const char *name = string_pool_get(&cache->strings, row->name);
    char location[MAX_SCRIPT_TEXT_BYTES];
    if (!row->name) {
        const char *slash = strrchr(file, '/');
        snprintf(location, sizeof location, "%.255s:%u", slash ? slash + 1 : file, row->first_line);
        name = location;
    }
    row->function = function_table_intern(table, name, file, row->first_line);
    return row->function;
}
