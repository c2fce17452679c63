/* Opens files with the credentials of the profiled process's user. */
#ifndef CSAMP_COMMON_OS_USER_FILES_H
#define CSAMP_COMMON_OS_USER_FILES_H

#include <sys/types.h>

/* Opens the regular file `path` without blocking. If the caller is root, uses the credentials of
 * `user`. Returns -1 and sets errno on failure. Thread-safe. */
int open_as_user(uid_t user, const char *path, int extra_flags);

/* Returns `fd` if it is a regular file. Otherwise closes it and returns -1. */
int close_unless_regular(int fd);

#endif
