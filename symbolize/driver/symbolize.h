/* Resolves the locations of a profile to functions, source lines and inline chains. */
#ifndef CSAMP_SYMBOLIZE_DRIVER_SYMBOLIZE_H
#define CSAMP_SYMBOLIZE_DRIVER_SYMBOLIZE_H

#include "common/profile/profile.h"
#include "symbolize/core/options.h"

/* Returns true if all files and directories in `options` are readable. */
[[nodiscard]] bool symbolize_check_options(const struct symbolize_options *options,
                                           struct error *error);

/* Sets the source location of every location and the name quality of every module. A name is never
 * replaced by a less detailed one. An unreadable module gets module+0xADDRESS names, and the first
 * few log a warning each. Fails only because of a file given in `options`. */
[[nodiscard]] bool symbolize_profile(struct profile *profile,
                                     const struct symbolize_options *options, struct error *error);

#endif
