/* Names for Lua functions, which have none of their own: the expression that a caller evaluates to
 * get the function, such as `update` or `love.draw`. */
#ifndef CSAMP_SAMPLER_SCRIPT_LUA_NAMES_H
#define CSAMP_SAMPLER_SCRIPT_LUA_NAMES_H

#include "common/base/hash_table.h"
#include "sampler/script/memory_cache.h"

/* Offsets in a string object of every supported version: its hash (LuaJIT's ID), and its text. */
constexpr uint64_t LUA_STRING_HASH_OFFSET = 12;
constexpr uint64_t LUA_STRING_HEADER_BYTES = 24;
constexpr size_t MAX_LUA_NAME_BYTES = 160;
constexpr size_t MAX_PATH_KEYS = 4;
/* The search for the instruction that sets a register looks this far back from its use. */
constexpr uint32_t MAX_SEARCHED_INSTRUCTIONS = 1024;
/* The limit for the chain of instructions that one name is derived from. */
constexpr unsigned MAX_EXPRESSION_DEPTH = 8;

enum name_rank : uint8_t {
    NAME_NONE,
    NAME_WEAK, /* a local variable or a metamethod, which may stand for many functions */
    NAME_STRONG,
};

enum path_root : uint8_t { ROOT_UNKNOWN, ROOT_LOCAL, ROOT_UPVALUE, ROOT_GLOBALS };

/* How a value is computed: a variable, indexed by constant strings. */
struct value_path {
    enum path_root root;
    uint8_t root_index; /* of the register or upvalue */
    uint8_t key_count;
    uint64_t key_addrs[MAX_PATH_KEYS]; /* string objects */
};

struct expression {
    struct value_path path;
    enum name_rank rank;
    char text[MAX_LUA_NAME_BYTES];
};

/* A forward scan for the instruction that sets a register before its use. */
struct definition_search {
    uint32_t use_index;
    uint32_t definition_index; /* NOT_FOUND if there is none or it is conditional */
    int64_t conditional_end;   /* the instructions before this may have been jumped over */
};

static inline uint32_t search_get_start(const struct definition_search *search)
{
    return subtract_saturating(search->use_index, MAX_SEARCHED_INSTRUCTIONS);
}

static inline void search_add_jump(struct definition_search *search, uint32_t index, int offset)
{
    int64_t target = (int64_t)index + 1 + offset;
    if (target <= search->use_index)
        search->conditional_end = MAX(search->conditional_end, target);
}

static inline void search_add_definition(struct definition_search *search, uint32_t index)
{
    search->definition_index = index < search->conditional_end ? NOT_FOUND : index;
}

/* Copies the NUL-terminated string at `runtime_addr`, truncated to fit `size`. Returns its length;
 * the string is empty if it is unreadable. */
size_t lua_read_text(struct memory_cache *memory, uint64_t runtime_addr, char *text, size_t size);

/* Sets `expression` to a variable. `name_addr` is the address of its name, or 0. */
void expression_set_variable(struct expression *expression, struct memory_cache *memory,
                             enum path_root root, unsigned index, uint64_t name_addr);

/* Sets `expression` to the metamethod `name`, or to nothing if that is nullptr. */
void expression_set_metamethod(struct expression *expression, const char *name);

/* Indexes `expression` with the string object at `key_addr`. The name of a method omits its object,
 * which differs between calls. */
void expression_add_key(struct expression *expression, struct memory_cache *memory,
                        uint64_t key_addr, bool is_method);

/* Returns true if `expression` is pcall or xpcall, which calls its first argument. */
bool expression_is_protected_call(const struct expression *expression);

#endif
