/* Opens the files of a process's mappings with no more permissions than its user has. Each function
 * returns a descriptor, or -1. */
#ifndef CSAMP_SAMPLER_LINUX_PROCESS_MAPPED_FILE_H
#define CSAMP_SAMPLER_LINUX_PROCESS_MAPPED_FILE_H

#include "sampler/linux/procfs/proc.h"

/* Resolves `link` in /proc with csamp's permissions, and `suffix` and the file with those of
 * `owner`. */
int open_through_proc_link(const char *link, const char *suffix, uid_t owner, int flags);

/* Checks read permission too, since a mapped file may be execute-only. */
int open_mapped_file(pid_t tid, const struct mapping *mapping, uid_t owner);

#endif
