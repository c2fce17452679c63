/* Names the code that several functions share after identical code folding. */
#ifndef CSAMP_SYMBOLIZE_CORE_FOLDED_NAMES_H
#define CSAMP_SYMBOLIZE_CORE_FOLDED_NAMES_H

#include "symbolize/core/symbol_table.h"

/* Returns the display name of `symbol_name`, which the caller frees. */
typedef char *name_formatter(const char *symbol_name);

/* Returns the formatted name of `symbol`, an element of `table`, followed by the names of the
 * functions that were folded into it, separated by FOLDED_NAME_SEPARATOR. The caller frees it. */
char *format_folded_names(const struct symbol_table *table, const struct symbol *symbol,
                          name_formatter *format_name);

#endif
