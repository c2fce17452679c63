/* The environment variables that load the hooks of `csamp run --frames` and `--heap`. */
#ifndef CSAMP_SAMPLER_LINUX_APP_PRELOAD_H
#define CSAMP_SAMPLER_LINUX_APP_PRELOAD_H

#include "sampler/record/config.h"

/* NAME=VALUE strings owned by the array. */
typedef ARRAY(char *) environment_array;

/* Appends the variables that `options` need. Each value includes the variable's existing value. */
[[nodiscard]] bool preload_build_environment(const struct options *options,
                                             environment_array *settings, struct error *error);
void environment_deinit(environment_array *settings);

#endif
