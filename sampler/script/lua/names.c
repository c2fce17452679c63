#include "sampler/script/lua/names.h"

size_t lua_read_text(struct memory_cache *memory, uint64_t runtime_addr, char *text, size_t size)
{
    size_t length = 0;
    while (length < size - 1) {
        /* The page after the terminator may be unmapped. */
        size_t chunk_bytes =
            MIN(size - 1 - length, PAGE_BYTES - (runtime_addr + length) % PAGE_BYTES);
        if (!memory_cache_read_once(memory, runtime_addr + length, text + length, chunk_bytes)) {
            length = 0;
            break;
        }
        size_t text_bytes = strnlen(text + length, chunk_bytes);
        length += text_bytes;
        if (text_bytes < chunk_bytes)
            break;
    }
    text[length] = '\0';
    return length;
}

/* A key can be any string constant, but a profile must hold no data of the target. */
static bool is_identifier(const char *text)
{
    for (const char *next = text; *next; next++) {
        bool is_letter = (*next | 0x20) >= 'a' && (*next | 0x20) <= 'z';
        bool is_digit = *next >= '0' && *next <= '9' && next != text;
        if (!is_letter && !is_digit && *next != '_' && !(*next & 0x80))
            return false;
    }
    return *text;
}

void expression_set_variable(struct expression *expression, struct memory_cache *memory,
                             enum path_root root, unsigned index, uint64_t name_addr)
{
    *expression = (struct expression){.path = {.root = root, .root_index = (uint8_t)index}};
    if (name_addr)
        lua_read_text(memory, name_addr, expression->text, sizeof expression->text);
    if (is_identifier(expression->text) && strcmp(expression->text, "_ENV") != 0)
        expression->rank = root == ROOT_LOCAL ? NAME_WEAK : NAME_STRONG;
    else
        expression->text[0] = '\0';
}

void expression_set_metamethod(struct expression *expression, const char *name)
{
    *expression = (struct expression){.rank = name ? NAME_WEAK : NAME_NONE};
    snprintf(expression->text, sizeof expression->text, "%s", name ? name : "");
}

void expression_add_key(struct expression *expression, struct memory_cache *memory,
                        uint64_t key_addr, bool is_method)
{
    char key[MAX_LUA_NAME_BYTES];
    size_t key_length = lua_read_text(memory, key_addr + LUA_STRING_HEADER_BYTES, key, sizeof key);
    if (!is_identifier(key)) {
        *expression = (struct expression){};
        return;
    }
    struct value_path *path = &expression->path;
    if (path->key_count == MAX_PATH_KEYS)
        path->root = ROOT_UNKNOWN;
    else
        path->key_addrs[path->key_count++] = key_addr;
    size_t length = strlen(expression->text);
    if (is_method || length + 1 + key_length >= sizeof expression->text)
        length = 0;
    if (length)
        expression->text[length++] = '.';
    memcpy(expression->text + length, key, key_length + 1);
    expression->rank = NAME_STRONG;
}

bool expression_is_protected_call(const struct expression *expression)
{
    return strcmp(expression->text, "pcall") == 0 || strcmp(expression->text, "xpcall") == 0;
}
