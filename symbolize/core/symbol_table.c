#include "symbolize/core/symbol_table.h"

#include "common/base/hash_table.h"
#include "common/base/text.h"
#include "symbolize/core/demangle.h"
#include "symbolize/core/msvc_name.h"

/* Suffixes of a function's split-off part or specialized clone. */
static const char *const clone_suffixes[] = {".cold",       ".part",        ".isra", ".constprop",
                                             ".localalias", ".specialized", nullptr};
/* Suffixes that make a static function's name unique, and symbol versions. */
static const char *const private_suffixes[] = {".lto_priv", ".llvm",   ".__uniq", "@@",
                                               "@GLIBC",    "@CXXABI", nullptr};

static size_t find_suffix_offset(const char *name, const char *const *suffixes)
{
    const char *separator = name + strcspn(name, ".@");
    for (; *separator; separator += 1 + strcspn(separator + 1, ".@"))
        for (const char *const *suffix = suffixes; *suffix; suffix++)
            if (separator > name && text_starts_with(separator, *suffix) &&
                (*separator == '@' || strchr(".", separator[strlen(*suffix)])))
                return (size_t)(separator - name);
    return (size_t)(separator - name);
}

char *format_function_name(const char *symbol_name)
{
    if (*symbol_name == '?')
        return undecorate_msvc_name(symbol_name);
    AUTO_FREE char *stem = string_copy(symbol_name);
    stem[find_suffix_offset(stem, clone_suffixes)] = '\0';
    stem[find_suffix_offset(stem, private_suffixes)] = '\0';
    return demangle_symbol(stem);
}

static int compare_by_start(const void *left, const void *right)
{
    return COMPARE(((const struct symbol *)left)->start, ((const struct symbol *)right)->start);
}

static int compare_by_start_and_name(const void *left, const void *right)
{
    const struct symbol *a = left, *b = right;
    return a->start != b->start ? COMPARE(a->start, b->start) : strcmp(a->name, b->name);
}

/* Prefers the public alias: malloc rather than __libc_malloc. */
static bool is_preferred_alias(const struct symbol *a, const struct symbol *b)
{
    int order = COMPARE(a->size != 0, b->size != 0);
    if (!order)
        order = COMPARE(a->rank == RANK_VERBATIM, b->rank == RANK_VERBATIM);
    if (!order)
        order = COMPARE(a->rank > RANK_LOCAL ? RANK_WEAK : a->rank,
                        b->rank > RANK_LOCAL ? RANK_WEAK : b->rank);
    if (!order)
        order = COMPARE(strspn(b->name, "_"), strspn(a->name, "_"));
    if (!order)
        order = COMPARE(a->rank, b->rank);
    if (!order)
        order = COMPARE(strlen(b->name), strlen(a->name));
    return (order ? order : strcmp(b->name, a->name)) > 0;
}

struct clone_group {
    uint32_t stem_hash, object_file;
    const char *stem;
    size_t stem_length;
    uint64_t start;
    bool has_original;
};

typedef TABLE_KEYED_BEFORE(struct clone_group, stem) clone_group_table;

static struct clone_group make_group_key(const struct symbol *symbol, size_t stem_length)
{
    return (struct clone_group){hash_bytes(symbol->name, stem_length),
                                symbol->object_file,
                                symbol->name,
                                stem_length,
                                symbol->start,
                                false};
}

static struct clone_group *find_clone_group(clone_group_table *groups,
                                            const struct clone_group *key)
{
    uint32_t id = table_find(groups, key);
    struct clone_group *clone_group = id == NOT_FOUND ? nullptr : &groups->items[id];
    bool same = clone_group && clone_group->stem_length == key->stem_length &&
                memcmp(clone_group->stem, key->stem, key->stem_length) == 0;
    return same ? clone_group : nullptr;
}

/* A clone is local even if its original is global, so search the clone's object file first. */
static void merge_clones(struct symbol_table *table)
{
    clone_group_table groups = {};
    AUTO_ARRAY ARRAY(struct symbol *) clones = {};
    array_for_each(symbol, &table->symbols) {
        if (!symbol->function_start)
            symbol->function_start = symbol->start;
        size_t stem_length = find_suffix_offset(symbol->name, clone_suffixes);
        if (!symbol->name[stem_length] || symbol->rank == RANK_VERBATIM)
            continue;
        array_push(&clones, symbol);
        struct clone_group key = make_group_key(symbol, stem_length);
        table_intern(&groups, &key);
        key.object_file = 0;
        table_intern(&groups, &key);
    }
    for (size_t i = 0; clones.count && i < table->symbols.count; i++) {
        const struct symbol *symbol = &table->symbols.items[i];
        struct clone_group key = make_group_key(symbol, strlen(symbol->name));
        struct clone_group *clone_group = find_clone_group(&groups, &key);
        if (clone_group) {
            clone_group->start = symbol->start;
            clone_group->has_original = true;
        }
    }
    array_for_each(clone, &clones) {
        struct clone_group key =
            make_group_key(*clone, find_suffix_offset((*clone)->name, clone_suffixes));
        const struct clone_group *local = find_clone_group(&groups, &key);
        key.object_file = 0;
        const struct clone_group *global = find_clone_group(&groups, &key);
        if (local)
            (*clone)->function_start = !local->has_original && global && global->has_original
                                           ? global->start
                                           : local->start;
    }
    table_deinit(&groups);
}

void symbol_table_build_index(struct symbol_table *table)
{
    array_sort(&table->symbols, compare_by_start);
    merge_clones(table);
    struct symbol *unique = table->symbols.items;
    size_t count = 0;
    array_for_each(symbol, &table->symbols) {
        if (!count || unique[count - 1].start != symbol->start) {
            unique[count++] = *symbol;
        } else if (is_preferred_alias(symbol, &unique[count - 1])) {
            array_push(&table->shadowed, unique[count - 1]);
            unique[count - 1] = *symbol;
        } else {
            array_push(&table->shadowed, *symbol);
        }
    }
    array_sort(&table->shadowed, compare_by_start_and_name);
    table->symbols.count = count;
    for (size_t i = 0; i < count; i++)
        range_map_add(&table->ranges, unique[i].start, unique[i].start + MAX(unique[i].size, 1), i);
    range_map_build_index(&table->ranges);
}

void symbol_table_deinit(struct symbol_table *table)
{
    array_deinit(&table->symbols);
    array_deinit(&table->ranges);
    array_deinit(&table->shadowed);
}

const struct symbol *symbol_table_find_containing(const struct symbol_table *table,
                                                  uint64_t address)
{
    const struct range *range = range_map_find(&table->ranges, address);
    /* A zero-size label inside a function does not override the function. */
    if (range && !table->symbols.items[range->value].size && address) {
        const struct range *enclosing = range_map_find(&table->ranges, address - 1);
        range = enclosing && enclosing->end > address ? enclosing : range;
    }
    return range ? &table->symbols.items[range->value] : nullptr;
}

const struct symbol *symbol_table_find_preceding(const struct symbol_table *table, uint64_t address)
{
    size_t count = range_map_count_preceding(&table->ranges, address);
    return count ? &table->symbols.items[table->ranges.items[count - 1].value] : nullptr;
}

bool is_bucket_straddling(const struct symbol_table *table, uint64_t start, uint32_t bucket_bytes)
{
    const struct symbol *last =
        bucket_bytes ? symbol_table_find_preceding(table, start + bucket_bytes - 1) : nullptr;
    return last && last->start > start;
}
