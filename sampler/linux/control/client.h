/* `csamp ctl`: sends one command to a recorder. */
#ifndef CSAMP_SAMPLER_LINUX_CONTROL_CLIENT_H
#define CSAMP_SAMPLER_LINUX_CONTROL_CLIENT_H

#include "sampler/record/config.h"

[[nodiscard]] bool control_client_run_command(const struct options *options, struct error *error);

#endif
