/* Searches PATH for a command. */
#ifndef CSAMP_SAMPLER_LINUX_PROCFS_COMMAND_PATH_H
#define CSAMP_SAMPLER_LINUX_PROCFS_COMMAND_PATH_H

/* Returns `name` if it has a slash, and otherwise the first existing file with that name in a
 * directory of PATH, or nullptr. The caller frees the result. */
char *find_command_path(const char *name);

#endif
