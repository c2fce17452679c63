/* The functions in a PE file's unwind table, COFF symbols and exports. */
#ifndef CSAMP_SYMBOLIZE_PE_PE_FUNCTIONS_H
#define CSAMP_SYMBOLIZE_PE_PE_FUNCTIONS_H

#include "common/base/string_pool.h"
#include "common/pe/unwind_info.h"
#include "symbolize/core/symbol_table.h"

struct pe_functions {
    const struct pe_file *file;
    ARRAY(struct pe_function_entry) unwind_table;
    struct symbol_table symbols; /* by RVA */
    struct string_pool names;
    bool has_all_symbols; /* has COFF symbols, which include non-exported functions */
};

struct pe_function {
    uint64_t start_rva;
    const struct symbol *symbol; /* nullptr if unnamed; never an adjacent function's symbol */
};

/* `file` must outlive `functions`. The COFF symbols are read from `symbol_file`, which is `file` or
 * its separate debug file. */
void pe_functions_init(struct pe_functions *functions, const struct pe_file *file,
                       const struct pe_file *symbol_file);
void pe_functions_deinit(struct pe_functions *functions);

struct pe_function pe_functions_find(const struct pe_functions *functions, uint64_t rva);

/* Returns the range of the unwind entry that contains `rva`, or else of the leaf function's symbol
 * up to the next one. Its size is 0 if there is neither. */
struct pe_range pe_functions_find_range(const struct pe_functions *functions, uint64_t rva);

#endif
