#include "symbolize/jit/jitdump.h"

#include "common/protocol/jitdump.h"

/* V8 adds the size of an ELF header to the address of each line, for the sake of `perf inject`. Its
 * header's padding identifies it. */
constexpr uint32_t V8_PADDING = 0xdeadbeef;
constexpr uint64_t V8_LINE_SHIFT_BYTES = 64;
#define SAME_FILE_NAME "\xff"

struct pending_lines {
    uint64_t code_addr;
    struct byte_reader lines;
};

struct loaded_code {
    uint64_t code_index;
    struct code_entry entry;
};

struct jitdump_parser {
    code_lookups *lookups;
    uint64_t line_shift;
    TABLE_KEYED_BEFORE(struct pending_lines, lines) pending;
    TABLE_KEYED_BEFORE(struct loaded_code, entry) loaded;
};

static bool read_struct(struct byte_reader *reader, void *object, size_t size)
{
    const uint8_t *bytes = reader_read_bytes(reader, size);
    if (bytes)
        memcpy(object, bytes, size);
    return bytes;
}

static void parse_lines(struct jitdump_parser *parser, struct byte_reader body)
{
    struct jitdump_lines header;
    if (!read_struct(&body, &header, sizeof header))
        return;
    struct byte_reader rest = body;
    for (uint64_t i = 0; i < header.line_count && !rest.failed; i++) {
        reader_read_bytes(&rest, sizeof(struct jitdump_line));
        reader_read_string(&rest);
    }
    body.end = rest.next;
    table_intern_row(&parser->pending, &(struct pending_lines){.code_addr = header.code_addr})
        ->lines = body;
}

static void parse_load(struct jitdump_parser *parser, struct byte_reader body, uint64_t time_ns)
{
    struct jitdump_load load;
    if (!read_struct(&body, &load, sizeof load))
        return;
    const char *name = reader_read_string(&body);
    struct code_entry entry = {.start = load.code_addr,
                               .size = load.code_bytes,
                               .name = reader_from_bytes(name, strlen(name)),
                               .lines_start = load.code_addr + parser->line_shift};
    uint32_t id = table_find(&parser->pending, &load.code_addr);
    if (id != NOT_FOUND) {
        entry.lines = parser->pending.items[id].lines;
        table_remove(&parser->pending, id);
    }
    table_intern_row(&parser->loaded, &(struct loaded_code){.code_index = load.code_index})->entry =
        entry;
    code_lookups_add_entry(parser->lookups, &entry, CODE_VERSION_TIME, time_ns);
}

static void parse_move(struct jitdump_parser *parser, struct byte_reader body, uint64_t time_ns)
{
    struct jitdump_move move;
    uint32_t id = read_struct(&body, &move, sizeof move)
                      ? table_find(&parser->loaded, &move.code_index)
                      : NOT_FOUND;
    if (id == NOT_FOUND)
        return;
    struct code_entry entry = parser->loaded.items[id].entry;
    entry.start = move.code_addr;
    code_lookups_add_entry(parser->lookups, &entry, CODE_VERSION_TIME, time_ns);
}

void jitdump_add_entries(struct byte_reader dump, code_lookups *lookups)
{
    struct jitdump_header header;
    if (!read_struct(&dump, &header, sizeof header) || header.magic != JITDUMP_MAGIC ||
        !reader_read_bytes(&dump, (uint64_t)header.header_bytes - sizeof header))
        return;
    struct jitdump_parser parser = {
        .lookups = lookups, .line_shift = header.padding == V8_PADDING ? V8_LINE_SHIFT_BYTES : 0};
    for (struct jitdump_prefix prefix; read_struct(&dump, &prefix, sizeof prefix);) {
        uint64_t body_bytes = (uint64_t)prefix.record_bytes - sizeof prefix;
        const uint8_t *bytes = reader_read_bytes(&dump, body_bytes);
        if (!bytes)
            break;
        struct byte_reader body = reader_from_bytes(bytes, body_bytes);
        uint64_t time_ns = header.flags & JITDUMP_USES_CYCLE_COUNTER ? 0 : prefix.time_ns;
        if (prefix.kind == JITDUMP_LINES)
            parse_lines(&parser, body);
        else if (prefix.kind == JITDUMP_LOAD)
            parse_load(&parser, body, time_ns);
        else if (prefix.kind == JITDUMP_MOVE)
            parse_move(&parser, body, time_ns);
    }
    table_deinit(&parser.pending);
    table_deinit(&parser.loaded);
}

uint32_t jitdump_find_line(const struct code_entry *entry, uint64_t address, const char **file)
{
    uint64_t logged_addr = entry->lines_start + (address - entry->start);
    struct byte_reader lines = entry->lines;
    uint32_t line = 0;
    /* The prologue, which precedes the first entry, belongs to that entry's line. */
    for (struct jitdump_line next;
         read_struct(&lines, &next, sizeof next) && (!line || next.code_addr <= logged_addr);) {
        const char *name = reader_read_string(&lines);
        if (strcmp(name, SAME_FILE_NAME) != 0)
            *file = name;
        line = next.line;
    }
    return line;
}
