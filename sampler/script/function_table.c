#include "sampler/script/function_table.h"

constexpr size_t MAX_TABLE_BYTES = 16U << 20;

struct function_entry {
    string_id name, file;
    uint32_t first_line;
    /* Not part of the key: */
    uint32_t unused;
    struct script_function *function;
};

struct function_table {
    struct string_pool strings;
    TABLE_KEYED_BEFORE(struct function_entry, unused) entries;
    size_t estimated_bytes;
};

struct function_table *function_table_create(void)
{
    return allocate(1, sizeof(struct function_table));
}

void function_table_destroy(void *object)
{
    struct function_table *table = object;
    array_for_each(entry, &table->entries)
        free(entry->function);
    table_deinit(&table->entries);
    string_pool_deinit(&table->strings);
    free(table);
}

struct script_function *function_table_intern(struct function_table *table, const char *name,
                                              const char *file, uint32_t first_line)
{
    struct function_entry key = {.first_line = first_line};
    key.name = string_pool_add(&table->strings, *name ? name : UNKNOWN_SCRIPT_TEXT);
    key.file = string_pool_add(&table->strings, *file ? file : UNKNOWN_SCRIPT_TEXT);
    struct function_entry *entry = table_intern_row(&table->entries, &key);
    if (!entry->function) {
        entry->function = allocate(1, sizeof *entry->function);
        script_function_init(entry->function, string_pool_get(&table->strings, key.name),
                             string_pool_get(&table->strings, key.file), first_line);
        table->estimated_bytes += sizeof *entry->function + strlen(name) + strlen(file);
    }
    return entry->function;
}

bool function_table_is_full(const struct function_table *table)
{
    return table->estimated_bytes > MAX_TABLE_BYTES;
}
