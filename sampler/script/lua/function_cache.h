/* The Lua functions and bytecode positions that one sampling thread has decoded. */
#ifndef CSAMP_SAMPLER_SCRIPT_LUA_FUNCTION_CACHE_H
#define CSAMP_SAMPLER_SCRIPT_LUA_FUNCTION_CACHE_H

#include "common/base/string_pool.h"
#include "sampler/script/lua/names.h"
#include "sampler/script/runtime.h"

/* The bytecode of a function. Each instruction has 4 bytes. */
struct lua_code {
    uint64_t addr, count;
};

/* Returns the index of the instruction before `pc`, or NOT_FOUND if that is outside `code`. */
static inline uint32_t lua_get_instruction_index(struct lua_code code, uint64_t pc)
{
    uint64_t offset = pc - 4 - code.addr;
    return offset % 4 == 0 && offset / 4 < code.count ? (uint32_t)(offset / 4) : NOT_FOUND;
}

/* The fields of a function prototype that identify it. */
struct prototype_identity {
    uint64_t prototype_addr;
    struct lua_code code;
    uint64_t chunk_name_addr; /* a string object, or 0 */
    /* A hash of other immutable fields. It tells the prototype from a freed one at its address. */
    uint32_t fingerprint;
    uint32_t first_line;
    bool is_main_chunk;
};

struct lua_function {
    uint64_t process_key, prototype_addr, fingerprint;
    struct script_function *function; /* interned on first use under the present name */
    struct lua_code code;
    string_id name, file;
    uint32_t first_line;
    enum name_rank rank;
    uint8_t vote_count; /* the calls that have used `name` */
};

struct callee_name {
    struct value_path path;
    string_id text;
    enum name_rank rank;
    bool is_protected_call; /* the name is that of pcall's first argument */
};

/* An instruction of a function. */
struct lua_site {
    uint32_t function_index, instruction_index;
    uint32_t line, instruction;
    bool is_decoded; /* `line` and `instruction` are set */
    bool has_callee; /* `callee` is set */
    struct callee_name callee;
};

struct function_cache {
    TABLE_KEYED_BEFORE(struct lua_function, function) functions;
    TABLE_KEYED_BEFORE(struct lua_site, line) sites;
    struct string_pool strings;
};

void function_cache_deinit(struct function_cache *cache);

/* Returns true if `cache` has grown past its limit. */
bool function_cache_is_full(const struct function_cache *cache);

/* Returns the index of the function, or NOT_FOUND if its chunk name is unreadable. */
uint32_t function_cache_intern(struct function_cache *cache, struct script_walk *walk,
                               const struct prototype_identity *identity);

/* Returns the site, which is valid until the next call. */
struct lua_site *function_cache_get_site(struct function_cache *cache, uint32_t function_index,
                                         uint32_t instruction_index);

/* Returns the site if it has been decoded, or nullptr. */
const struct lua_site *function_cache_find_site(const struct function_cache *cache,
                                                uint32_t function_index,
                                                uint32_t instruction_index);

void function_cache_set_callee(struct function_cache *cache, struct lua_site *site,
                               const struct expression *expression, bool is_protected_call);

/* Returns false if function_cache_propose_name would ignore a name of `rank`. */
bool function_cache_accepts_name(const struct function_cache *cache, uint32_t function_index,
                                 enum name_rank rank);

/* Reports that a caller used `name` for the function. The function keeps the best name for calls
 * that give none, so that its samples are in one row. */
void function_cache_propose_name(struct function_cache *cache, uint32_t function_index,
                                 string_id name, enum name_rank rank);

struct script_function *function_cache_get_function(struct function_cache *cache,
                                                    struct function_table *table,
                                                    uint32_t function_index);

#endif
