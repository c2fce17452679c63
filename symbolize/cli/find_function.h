/* --find: the entry addresses of the functions that have a given name. */
#ifndef CSAMP_SYMBOLIZE_CLI_FIND_FUNCTION_H
#define CSAMP_SYMBOLIZE_CLI_FIND_FUNCTION_H

#include "symbolize/core/options.h"

/* Searches options->executable, which may be nullptr, and then `libraries`. csamp-symbolize(1)
 * describes the output. */
[[nodiscard]] bool print_function_entries(const struct symbolize_options *options, const char *name,
                                          char *const *libraries, size_t library_count,
                                          struct error *error);

#endif
