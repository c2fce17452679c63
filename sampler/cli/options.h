/* Parses csamp's command line. */
#ifndef CSAMP_SAMPLER_CLI_OPTIONS_H
#define CSAMP_SAMPLER_CLI_OPTIONS_H

#include "sampler/record/config.h"

/* Call options_deinit even on failure. `options` keeps pointers into `argv`. */
[[nodiscard]] bool options_parse(struct options *options, int argc, char **argv,
                                 struct error *error);
void options_deinit(struct options *options);

extern const char options_help[];

#endif
