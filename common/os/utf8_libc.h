/* Force-included in every C file of the Windows build. The portable code passes UTF-8 paths, which
 * Microsoft's C library would interpret in the system code page. */
#ifndef CSAMP_COMMON_OS_UTF8_LIBC_H
#define CSAMP_COMMON_OS_UTF8_LIBC_H

#include <stdio.h>
#include <sys/stat.h>

FILE *utf8_fopen(const char *path, const char *mode);
/* Sets only st_size and the file type in st_mode. */
int utf8_stat(const char *path, struct stat *status);
/* Replaces an existing file at `to`, as POSIX requires. */
int utf8_rename(const char *from, const char *to);
int utf8_remove(const char *path);

#define fopen utf8_fopen
#define rename utf8_rename
#define remove(path) utf8_remove(path)
/* mingw-w64 defines stat as _stat64. */
#define _stat64(path, status) utf8_stat(path, status)

#endif
