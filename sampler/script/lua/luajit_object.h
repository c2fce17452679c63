/* Reads LuaJIT's heap objects. */
#ifndef CSAMP_SAMPLER_SCRIPT_LUA_LUAJIT_OBJECT_H
#define CSAMP_SAMPLER_SCRIPT_LUA_LUAJIT_OBJECT_H

#include "sampler/script/lua/interleave.h"
#include "sampler/script/lua/luajit_layout.h"

static inline uint64_t luajit_get_address(uint64_t value)
{
    return value & ((UINT64_C(1) << LUAJIT_ADDRESS_BITS) - 1);
}

/* Copies the first `size` bytes of the object of `type` that `value` refers to, or returns false.
 * `value` is a tagged value or an address. */
[[nodiscard]] bool luajit_read_object(struct memory_cache *memory, uint64_t value,
                                      enum luajit_type type, void *object, size_t size);

/* Returns the value of the string key at `key_addr` in `table`, or in the tables that it inherits
 * from through __index. Returns 0 if there is none. */
uint64_t luajit_find_field(struct memory_cache *memory, uint64_t table, uint64_t key_addr);

#endif
