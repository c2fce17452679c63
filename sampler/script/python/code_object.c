#include "sampler/script/python/code_object.h"

#include "common/base/byte_reader.h"
#include "common/base/search.h"

constexpr uint64_t MAX_LINE_TABLE_BYTES = 1U << 20;
constexpr uint32_t CODE_UNIT_BYTES = 2;
constexpr size_t MAX_UTF8_BYTES = 4;

/* Either memory_cache_read or memory_cache_read_once. */
typedef bool memory_reader(struct memory_cache *cache, uint64_t runtime_addr, void *bytes,
                           size_t size);

/* Returns the number of bytes written to `text`. */
static size_t encode_utf8(char *text, uint32_t code_point)
{
    /* Python represents an undecodable byte of a path as a lone surrogate. */
    if (code_point < 0x80 || (code_point >= 0xdc80 && code_point <= 0xdcff)) {
        *text = (char)code_point;
        return 1;
    }
    size_t size = code_point < 0x800 ? 2 : code_point < 0x10000 ? 3 : 4;
    for (size_t i = size - 1; i > 0; i--, code_point >>= 6)
        text[i] = (char)(0x80 | (code_point & 0x3f));
    text[0] = (char)(0xff00U >> size | code_point);
    return size;
}

/* Converts the str object at `runtime_addr` to UTF-8, and truncates it if it is too long. */
static bool read_string(struct script_walk *walk, memory_reader *read_memory, uint64_t runtime_addr,
                        char text[MAX_SCRIPT_TEXT_BYTES])
{
    const struct python_layout *layout = python_get_layout(walk);
    uint64_t length;
    uint32_t state;
    if (!read_memory(walk->memory, runtime_addr + layout->string_length, &length, sizeof length) ||
        !read_memory(walk->memory, runtime_addr + layout->string_state, &state, sizeof state))
        return false;
    state >>= layout->string_kind_shift;
    size_t character_bytes = state & 7;
    bool is_compact = state & 8, is_ascii = state & 16;
    if (character_bytes != 1 && character_bytes != 2 && character_bytes != 4)
        return false;
    /* Only an instance of a subclass is not compact. */
    length = is_compact ? MIN(length, MAX_SCRIPT_TEXT_BYTES) : 0;
    uint8_t characters[MAX_SCRIPT_TEXT_BYTES * sizeof(uint32_t)];
    uint32_t data_offset = is_ascii ? layout->string_ascii_data : layout->string_compact_data;
    if (!read_memory(walk->memory, runtime_addr + data_offset, characters,
                     length * character_bytes))
        return false;
    size_t size = 0;
    for (size_t i = 0; i < length && size + MAX_UTF8_BYTES < MAX_SCRIPT_TEXT_BYTES; i++) {
        uint32_t code_point = characters[i];
        if (character_bytes > 1) {
            code_point = 0;
            memcpy(&code_point, characters + i * character_bytes, character_bytes);
        }
        size += encode_utf8(text + size, code_point);
    }
    text[size] = '\0';
    return true;
}

static bool is_code_object(struct script_walk *walk, uint64_t runtime_addr)
{
    const struct python_layout *layout = python_get_layout(walk);
    uint64_t type, name_addr;
    char name[sizeof "code"];
    return memory_cache_read_once(walk->memory, runtime_addr + layout->object_type, &type,
                                  sizeof type) &&
           memory_cache_read_once(walk->memory, type + layout->type_name, &name_addr,
                                  sizeof name_addr) &&
           memory_cache_read_once(walk->memory, name_addr, name, sizeof name) &&
           memcmp(name, "code", sizeof name) == 0;
}

/* Reads a signed varint of a location table: 6 bits in each byte, least significant first. */
static uint32_t read_line_delta(const uint8_t *next, const uint8_t *end)
{
    uint32_t value = 0;
    for (unsigned shift = 0; next < end && shift < 32; shift += 6) {
        value |= (*next & 63U) << shift;
        if (!(*next++ & 64))
            break;
    }
    return value & 1 ? 0 - (value >> 1) : value >> 1;
}

/* Only the first byte of an entry has bit 7 set. It has the form in bits 3 to 6, and the number of
 * code units minus 1 in bits 0 to 2. An instruction without a location keeps the previous line. */
static void decode_line_table(struct code_object *code, const uint8_t *table, size_t size,
                              uint32_t first_line)
{
    enum { FORM_SAME_LINE = 10, FORM_TWO_LINES_ON = 12, FORM_NO_COLUMNS, FORM_LONG };
    uint32_t line = first_line, end_offset = 0;
    for (const uint8_t *next = table, *end = table + size; next < end; next++) {
        if (!(*next & 0x80))
            continue;
        unsigned form = *next >> 3 & 15;
        if (form == FORM_NO_COLUMNS || form == FORM_LONG)
            line += read_line_delta(next + 1, end);
        else if (form >= FORM_SAME_LINE && form <= FORM_TWO_LINES_ON)
            line += form - FORM_SAME_LINE;
        end_offset += ((*next & 7U) + 1) * CODE_UNIT_BYTES;
        /* A module's first instruction is on line 0. */
        struct line_range range = {end_offset, line ? line : first_line};
        if (code->lines.count && array_get_last(&code->lines).line == range.line)
            array_get_last(&code->lines) = range;
        else
            array_push(&code->lines, range);
    }
}

/* Leaves the code without lines if its table is unreadable. */
static void read_line_table(struct code_object *code, struct script_walk *walk,
                            uint64_t runtime_addr, uint32_t first_line)
{
    const struct python_layout *layout = python_get_layout(walk);
    uint64_t size;
    if (!memory_cache_read_once(walk->memory, runtime_addr + layout->bytes_size, &size,
                                sizeof size) ||
        size > MAX_LINE_TABLE_BYTES)
        return;
    AUTO_FREE uint8_t *table = allocate(size + 1, 1);
    if (memory_cache_read_once(walk->memory, runtime_addr + layout->bytes_data, table, size))
        decode_line_table(code, table, size, first_line);
}

static size_t get_identity_size(const struct python_layout *layout)
{
    return layout->code_line_table + sizeof(uint64_t) - layout->code_first_line;
}

/* Returns the pointer at `offset` in the code object. */
static uint64_t get_member(const struct code_object *code, const struct python_layout *layout,
                           uint32_t offset)
{
    return python_get_word(code->identity, offset - layout->code_first_line);
}

bool code_object_init(struct code_object *code, struct script_walk *walk, uint64_t runtime_addr)
{
    const struct python_layout *layout = python_get_layout(walk);
    *code = (struct code_object){};
    struct code_object read = {};
    if (!is_code_object(walk, runtime_addr) ||
        !memory_cache_read_once(walk->memory, runtime_addr + layout->code_first_line, read.identity,
                                get_identity_size(layout)))
        return false;
    uint32_t first_line = (uint32_t)python_get_word(read.identity, 0);
    uint64_t name_addr = get_member(&read, layout, layout->code_name);
    uint64_t file_addr = get_member(&read, layout, layout->code_file);
    char name[MAX_SCRIPT_TEXT_BYTES], file[MAX_SCRIPT_TEXT_BYTES];
    if (!read_string(walk, memory_cache_read_once, name_addr, name) ||
        !read_string(walk, memory_cache_read_once, file_addr, file))
        return false;
    /* From 3.13, a specialized call to a class pushes such a shim below __init__. */
    bool is_shim = !first_line && name_addr == file_addr;
    if (!is_shim) {
        read.function = function_table_intern(walk->functions, name, file, first_line);
        read_line_table(&read, walk, get_member(&read, layout, layout->code_line_table),
                        first_line);
    }
    *code = read;
    return true;
}

void code_object_deinit(struct code_object *code)
{
    array_deinit(&code->lines);
}

static bool is_string_equal(struct script_walk *walk, uint64_t runtime_addr, const char *expected)
{
    char text[MAX_SCRIPT_TEXT_BYTES];
    return read_string(walk, memory_cache_read, runtime_addr, text) &&
           strcmp(*text ? text : UNKNOWN_SCRIPT_TEXT, expected) == 0;
}

bool code_object_is_current(const struct code_object *code, struct script_walk *walk,
                            uint64_t runtime_addr)
{
    const struct python_layout *layout = python_get_layout(walk);
    uint8_t identity[PYTHON_MAX_IDENTITY_BYTES];
    size_t size = get_identity_size(layout);
    if (!memory_cache_read(walk->memory, runtime_addr + layout->code_first_line, identity, size) ||
        memcmp(identity, code->identity, size) != 0)
        return false;
    /* From 3.12, the identity includes co_version, which is unique. Before that, a new object and
     * its strings can all have the addresses of freed ones. */
    return layout->minor_version >= 12 || !code->function ||
           (is_string_equal(walk, get_member(code, layout, layout->code_name),
                            code->function->name) &&
            is_string_equal(walk, get_member(code, layout, layout->code_file),
                            code->function->module.path));
}

uint32_t code_object_get_line(const struct code_object *code, int64_t offset)
{
    /* Up to 3.12, a frame that has not started points one unit before its bytecode. */
    if (offset == -(int64_t)CODE_UNIT_BYTES)
        return code->function->first_line;
    size_t index = find_partition_point(i, code->lines.count,
                                        code->lines.items[i].end_offset <= (uint64_t)offset);
    return index < code->lines.count ? code->lines.items[index].line : 0;
}
