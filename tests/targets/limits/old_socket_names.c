/* A preloaded library that names every socket's protocol as Linux 5.14 names a Unix stream's. */
#include <stdio.h>
#include <sys/xattr.h>

ssize_t fgetxattr(int, const char *, void *value, size_t size)
{
    return snprintf(value, size, "UNIX") + 1;
}
