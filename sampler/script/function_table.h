/* Interns the script functions that one sampling thread has seen. */
#ifndef CSAMP_SAMPLER_SCRIPT_FUNCTION_TABLE_H
#define CSAMP_SAMPLER_SCRIPT_FUNCTION_TABLE_H

#include "sampler/record/profile_builder.h"

constexpr size_t MAX_SCRIPT_TEXT_BYTES = 1024; /* of a name or a path, with its terminator */
#define UNKNOWN_SCRIPT_TEXT "?"                /* replaces an empty name or path */

struct function_table;

struct function_table *function_table_create(void);
void function_table_destroy(void *table);

/* Returns the function with this key, which is valid until the table is destroyed. The strings are
 * copied. `file` must be a path or a short label, never source text. */
struct script_function *function_table_intern(struct function_table *table, const char *name,
                                              const char *file, uint32_t first_line);

/* Returns true if the table should be replaced, to bound the memory of a long recording. */
bool function_table_is_full(const struct function_table *table);

#endif
