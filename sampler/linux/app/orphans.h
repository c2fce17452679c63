/* The processes that a launched command leaves running when it exits. */
#ifndef CSAMP_SAMPLER_LINUX_APP_ORPHANS_H
#define CSAMP_SAMPLER_LINUX_APP_ORPHANS_H

#include "sampler/record/config.h"

/* Call it when the command has exited. Tells the user of any orphans, and returns whether the
 * recording continues for them, which requires --duration. */
bool orphans_begin_following(const struct options *options);

bool orphans_are_running(void);

#endif
