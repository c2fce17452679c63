/* Reads a function prototype of LuaJIT: its lines, and the names of the functions that it calls. */
#ifndef CSAMP_SAMPLER_SCRIPT_LUA_LUAJIT_PROTOTYPE_H
#define CSAMP_SAMPLER_SCRIPT_LUA_LUAJIT_PROTOTYPE_H

#include "sampler/script/lua/luajit_object.h"

struct prototype {
    struct memory_cache *memory;
    uint64_t bytecode_addr;
    struct luajit_prototype header;
};

/* Reads the prototype whose bytecode starts at `bytecode_addr`. Returns false if there is none. */
[[nodiscard]] bool luajit_read_prototype(struct prototype *prototype, struct memory_cache *memory,
                                         uint64_t bytecode_addr);

/* Reads the prototype that has the instruction before `pc`. Returns false if there is none. */
[[nodiscard]] bool luajit_find_prototype(struct prototype *prototype, struct memory_cache *memory,
                                         uint64_t pc);

/* Returns the index of the instruction before `pc`, or NOT_FOUND if that is in another function. */
uint32_t luajit_get_instruction_index(const struct prototype *prototype, uint64_t pc);

struct prototype_identity luajit_get_identity(const struct prototype *prototype);

/* Returns the line of instruction `index`, or 0. */
uint32_t luajit_read_line(const struct prototype *prototype, uint32_t index);

/* Sets the callee of `site`. */
void luajit_find_callee(const struct prototype *prototype, struct function_cache *cache,
                        struct lua_site *site);

#endif
