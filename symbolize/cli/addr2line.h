#ifndef CSAMP_SYMBOLIZE_CLI_ADDR2LINE_H
#define CSAMP_SYMBOLIZE_CLI_ADDR2LINE_H

#include "symbolize/driver/symbolize.h"

/* Prints the output of `addr2line -a -f -i -C` for options->executable. The hexadecimal addresses
 * come from `arguments`, or from standard input if `argument_count` is 0. */
[[nodiscard]] bool print_as_addr2line(const struct symbolize_options *options,
                                      char *const *arguments, size_t argument_count,
                                      struct error *error);

#endif
