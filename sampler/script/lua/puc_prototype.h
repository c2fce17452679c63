/* Reads a function prototype of PUC Lua: its lines, and the names of the functions that it calls.
 */
#ifndef CSAMP_SAMPLER_SCRIPT_LUA_PUC_PROTOTYPE_H
#define CSAMP_SAMPLER_SCRIPT_LUA_PUC_PROTOTYPE_H

#include "sampler/script/lua/function_cache.h"
#include "sampler/script/lua/puc_layout.h"

struct puc_array {
    uint64_t addr, count;
};

struct puc_prototype {
    const struct puc_layout *layout;
    struct memory_cache *memory;
    struct prototype_identity identity;
    uint8_t parameter_count;
    struct puc_array code, constants, locals, upvalues, lines, absolute_lines;
};

/* Returns the field of `size` bytes at `offset` in a local copy of a struct. */
static inline uint64_t get_field(const uint8_t *bytes, size_t offset, size_t size)
{
    uint64_t value = 0;
    memcpy(&value, bytes + offset, size);
    return value;
}

/* Returns false if there is no prototype at `runtime_addr`. */
[[nodiscard]] bool puc_read_prototype(struct puc_prototype *prototype,
                                      const struct puc_layout *layout, struct memory_cache *memory,
                                      uint64_t runtime_addr);

/* Sets the line and the instruction of `site`. */
void puc_decode_site(const struct puc_prototype *prototype, struct lua_site *site);

/* Sets the callee of `site`, which must have been decoded. */
void puc_find_callee(const struct puc_prototype *prototype, struct function_cache *cache,
                     struct lua_site *site);

#endif
