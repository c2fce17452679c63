/* The title that a server such as PostgreSQL or nginx writes over its arguments. */
#ifndef CSAMP_SAMPLER_LINUX_PROCESS_PROCESS_TITLE_H
#define CSAMP_SAMPLER_LINUX_PROCESS_PROCESS_TITLE_H

#include "sampler/record/profile_builder.h"

#include <sys/types.h>

/* A zeroed title is empty. */
struct process_title {
    char text[PROCESS_TITLE_BYTES];
    uint64_t first_read_ns, next_read_ns;
};

/* Reads the title of process `pid`, whose kernel name is `name`, unless it was read recently. An
 * ordinary argument list, which may contain secrets, gives an empty title. */
void process_title_refresh(struct process_title *title, pid_t pid, const char *name);

#endif
