#include "sampler/script/lua/luajit_object.h"

constexpr unsigned MAX_CHAIN_NODES = 64;
constexpr unsigned MAX_METATABLE_NODES = 256;
constexpr unsigned MAX_INHERITANCE_DEPTH = 8;
constexpr uint64_t NIL = UINT64_MAX;

static bool has_type(uint64_t value, enum luajit_type type)
{
    return ~value >> LUAJIT_ADDRESS_BITS == type;
}

bool luajit_read_object(struct memory_cache *memory, uint64_t value, enum luajit_type type,
                        void *object, size_t size)
{
    uint64_t runtime_addr = has_type(value, type) ? luajit_get_address(value) : value;
    return is_object_address(runtime_addr) &&
           memory_cache_read(memory, runtime_addr, object, size) &&
           ((const uint8_t *)object)[offsetof(struct luajit_table, type)] == type;
}

static uint64_t find_own_field(struct memory_cache *memory, const struct luajit_table *table,
                               uint64_t key_addr)
{
    uint32_t key_id;
    if (!memory_cache_read_once(memory, key_addr + LUA_STRING_HASH_OFFSET, &key_id, sizeof key_id))
        return 0;
    struct luajit_node node = {.next_addr =
                                   table->nodes_addr + (key_id & table->hash_mask) * sizeof node};
    for (unsigned i = 0; i < MAX_CHAIN_NODES && node.next_addr &&
                         memory_cache_read_once(memory, node.next_addr, &node, sizeof node);
         i++)
        if (has_type(node.key, LUAJIT_STRING) && luajit_get_address(node.key) == key_addr)
            return node.value == NIL ? 0 : node.value;
    return 0;
}

/* Returns the __index field of a metatable if it is a table, or 0. The address of that key is not
 * known, so the keys are compared by their text. */
static uint64_t find_index_table(struct memory_cache *memory, uint64_t metatable_addr)
{
    struct luajit_table metatable;
    if (!luajit_read_object(memory, metatable_addr, LUAJIT_TABLE, &metatable, sizeof metatable))
        return 0;
    for (uint32_t i = 0; i <= MIN(metatable.hash_mask, MAX_METATABLE_NODES - 1); i++) {
        struct luajit_node node;
        char key[sizeof "__index" + 1];
        if (memory_cache_read_once(memory, metatable.nodes_addr + i * sizeof node, &node,
                                   sizeof node) &&
            has_type(node.key, LUAJIT_STRING) && has_type(node.value, LUAJIT_TABLE) &&
            lua_read_text(memory, luajit_get_address(node.key) + LUA_STRING_HEADER_BYTES, key,
                          sizeof key) &&
            strcmp(key, "__index") == 0)
            return node.value;
    }
    return 0;
}

uint64_t luajit_find_field(struct memory_cache *memory, uint64_t table, uint64_t key_addr)
{
    for (unsigned depth = 0; depth < MAX_INHERITANCE_DEPTH; depth++) {
        struct luajit_table object;
        if (luajit_read_object(memory, table, LUAJIT_TABLE, &object, sizeof object)) {
            uint64_t value = find_own_field(memory, &object, key_addr);
            if (value)
                return value;
        } else if (!luajit_read_object(memory, table, LUAJIT_USERDATA, &object,
                                       offsetof(struct luajit_table, nodes_addr))) {
            return 0;
        }
        table = find_index_table(memory, object.metatable_addr);
    }
    return 0;
}
