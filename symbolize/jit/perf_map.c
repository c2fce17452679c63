#include "symbolize/jit/perf_map.h"

#include <ctype.h>

constexpr size_t MAX_NUMBER_FIELD_BYTES = 128;

/* START SIZE NAME */
static bool parse_line(const uint8_t *line, size_t length, struct code_entry *entry)
{
    char numbers[MAX_NUMBER_FIELD_BYTES + 1] = "", *size_text, *rest;
    memcpy(numbers, line, MIN(length, MAX_NUMBER_FIELD_BYTES));
    entry->start = strtoull(numbers, &size_text, 16);
    entry->size = strtoull(size_text, &rest, 16);
    const uint8_t *name = line + (rest - numbers), *end = line + length;
    if (rest == size_text || (name < end && !isblank(*name)))
        return false;
    while (name < end && isblank(*name))
        name++;
    while (name < end && isblank(end[-1]))
        end--;
    entry->name = reader_from_bytes(name, end - name);
    return true;
}

void perf_map_add_entries(struct byte_reader map, code_lookups *lookups)
{
    /* A zero byte ends the text, since it may start a hole of any size. */
    for (const uint8_t *line = map.next; line < map.end && *line;) {
        const uint8_t *end = line;
        while (end < map.end && *end && *end != '\n' && *end != '\r')
            end++;
        struct code_entry entry = {};
        if (parse_line(line, end - line, &entry))
            code_lookups_add_entry(lookups, &entry, CODE_VERSION_MAP_SIZE, end + 1 - map.next);
        line = end + (end < map.end && *end);
    }
}
