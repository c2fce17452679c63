/* The code symbols of one module, from an ELF file, a linker map or a JIT. A zeroed table is
 * empty. */
#ifndef CSAMP_SYMBOLIZE_CORE_SYMBOL_TABLE_H
#define CSAMP_SYMBOLIZE_CORE_SYMBOL_TABLE_H

#include "symbolize/core/range_map.h"

/* Among symbols at the same address, the higher rank takes precedence. */
enum symbol_rank : uint8_t {
    RANK_SECTION,
    RANK_LABEL,
    RANK_LOCAL,
    RANK_WEAK,
    RANK_GLOBAL,
    RANK_VERBATIM, /* Go symbols: not mangled, and main.cold is not a part of main */
};

struct symbol {
    uint64_t start, size; /* `size` is 0 if unknown */
    const char *name;     /* borrowed and mangled; empty at the start of unnamed code */
    enum symbol_rank rank;
    uint32_t object_file;    /* common to the local symbols of one source file; otherwise 0 */
    uint64_t function_start; /* common to a function, its cold part and clones; computed if 0 */
};

struct symbol_table {
    ARRAY(struct symbol) symbols;
    range_map ranges;
    ARRAY(struct symbol) shadowed; /* the other symbols at those addresses, by address and name */
    bool may_be_folded;            /* the linker may have folded identical functions */
};

/* Sorts `table` and keeps the preferred symbol at each address. Call it after adding the last
 * symbol. */
void symbol_table_build_index(struct symbol_table *table);
void symbol_table_deinit(struct symbol_table *table);

/* Returns the innermost symbol that contains `address`, or nullptr. */
const struct symbol *symbol_table_find_containing(const struct symbol_table *table,
                                                  uint64_t address);
const struct symbol *symbol_table_find_preceding(const struct symbol_table *table,
                                                 uint64_t address);

/* Returns true if a function starts after `start` and within its bucket of `bucket_bytes`. */
bool is_bucket_straddling(const struct symbol_table *table, uint64_t start, uint32_t bucket_bytes);

/* Returns `symbol_name` demangled, without a version or a compiler suffix such as .cold. The caller
 * frees the result. */
char *format_function_name(const char *symbol_name);

#endif
