#include "report/format/short_names.h"

#include "common/base/text.h"
#include "report/format/function_name.h"
#include "report/format/truncate.h"

#include <ctype.h>

constexpr size_t MIN_DETAIL_COLUMNS = 4;
constexpr size_t MAX_DETAIL_COLUMNS = 20;

struct entry {
    struct short_name *row;
    const char *name;
    char *truncated;
};

static struct short_name *intern_row(struct short_names *set, const char *name, size_t columns)
{
    struct short_name key = {string_pool_add(&set->names, name), (uint32_t)MIN(columns, UINT32_MAX),
                             nullptr};
    return table_intern_row(&set->rows, &key);
}

void short_names_add(struct short_names *set, const char *name, size_t columns)
{
    intern_row(set, name, columns);
}

const char *short_names_get(struct short_names *set, const char *name, size_t columns)
{
    return intern_row(set, name, columns)->text;
}

void short_names_deinit(struct short_names *set)
{
    array_for_each(row, &set->rows)
        free(row->text);
    table_deinit(&set->rows);
    string_pool_deinit(&set->names);
}

static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    int order = strcmp(a->truncated, b->truncated);
    order = order ? order : strcmp(a->name, b->name);
    return order ? order : COMPARE(a->row->columns, b->row->columns);
}

/* Returns the offset at which the names of `entry` and `other` differ. */
static size_t find_difference(const struct entry *entry, const struct entry *other)
{
    size_t offset = 0;
    while (entry->name[offset] && entry->name[offset] == other->name[offset])
        offset++;
    return offset;
}

static bool is_word_byte(char byte)
{
    return isalnum((uint8_t)byte) || (uint8_t)byte >= 0x80;
}

/* Returns the word of `name` at `offset`, or else the next word. */
static char *copy_word_at(const char *name, size_t offset)
{
    const char *start = name + offset;
    while (start > name && is_word_byte(start[-1]))
        start--;
    while (*start && !is_word_byte(*start))
        start++;
    const char *end = start;
    while (is_word_byte(*end) || *end == '_')
        end++;
    return string_format("%.*s", (int)(end - start), start);
}

static char *append_suffix(const struct entry *entry, const char *suffix)
{
    size_t columns = entry->row->columns, suffix_width = get_display_width(suffix);
    if (suffix_width >= columns)
        return string_copy(entry->truncated);
    AUTO_FREE char *truncated = truncate_function_name(entry->name, columns - suffix_width);
    return string_format("%s%s", truncated, suffix);
}

/* Returns the text of `entry` followed by the word at `offset`, or nullptr if that does not fit. */
static char *append_detail(const struct entry *entry, size_t offset)
{
    size_t columns = entry->row->columns, name_width = get_unqualified_width(entry->name);
    /* A name that is truncated anyway gives up half of the width. */
    size_t reserved = (name_width > columns ? columns / 2 : name_width) + strlen(" []");
    AUTO_FREE char *word = copy_word_at(entry->name, offset);
    if (!*word || columns < reserved + MIN_DETAIL_COLUMNS)
        return nullptr;
    AUTO_FREE char *detail = truncate_text(word, MIN(columns - reserved, MAX_DETAIL_COLUMNS));
    AUTO_FREE char *suffix = string_format(" [%s]", detail);
    return append_suffix(entry, suffix);
}

/* Adds `text` to `used`. Returns false if it was already there. */
static bool claim_text(struct string_pool *used, const char *text)
{
    size_t previous_count = used->strings.count;
    return string_pool_add(used, text) > previous_count;
}

/* The `count` entries have one truncated text and are sorted by name, so the most similar name to
 * each is adjacent to it. */
static void disambiguate_entries(struct entry *entries, size_t count, struct string_pool *used)
{
    size_t number = 0;
    for (size_t i = 0, end = 0; i < count; i = end) {
        struct entry *entry = &entries[i];
        while (end < count && entries[end].row->name == entry->row->name)
            end++;
        if (strcmp(entry->name, entry->truncated) == 0)
            continue;
        size_t offset = MAX(i ? find_difference(entry, entry - 1) : 0,
                            end < count ? find_difference(entry, &entries[end]) : 0);
        char *text = append_detail(entry, offset);
        while (!text || !claim_text(used, text)) {
            free(text);
            AUTO_FREE char *suffix = string_format(" #%zu", ++number);
            text = append_suffix(entry, suffix);
            if (strlen(suffix) >= entry->row->columns)
                break;
        }
        /* The first entry of a name is the narrowest, so its text fits the others. */
        for (size_t j = i; j < end; j++)
            entries[j].row->text = string_copy(text);
        free(text);
    }
}

void short_names_build(struct short_names *set)
{
    AUTO_ARRAY ARRAY(struct entry) entries = {};
    CLEANUP(string_pool_deinit) struct string_pool used = {};
    array_for_each(row, &set->rows) {
        const char *name = string_pool_get(&set->names, row->name);
        array_push(&entries, (struct entry){row, name, truncate_function_name(name, row->columns)});
        string_pool_add(&used, array_get_last(&entries).truncated);
    }
    array_sort(&entries, compare_entries);
    for (size_t first = 0, end = 0; first < entries.count; first = end) {
        struct entry *group = &entries.items[first];
        while (end < entries.count && strcmp(entries.items[end].truncated, group->truncated) == 0)
            end++;
        if (group->row->name != entries.items[end - 1].row->name)
            disambiguate_entries(group, end - first, &used);
    }
    array_for_each(entry, &entries) {
        if (entry->row->text)
            free(entry->truncated);
        else
            entry->row->text = entry->truncated;
    }
}
