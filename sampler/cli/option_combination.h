/* The rules that involve more than one of csamp's options. */
#ifndef CSAMP_SAMPLER_CLI_OPTION_COMBINATION_H
#define CSAMP_SAMPLER_CLI_OPTION_COMBINATION_H

#include "common/base/error.h"
#include "sampler/record/config.h"

/* Sets the defaults that depend on other options. Fails if two options conflict, or if one lacks an
 * option that it requires. */
[[nodiscard]] bool options_resolve_combination(struct options *options, struct error *error);

#endif
