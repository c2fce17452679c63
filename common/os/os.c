#include "common/os/os.h"

#include <errno.h>
#include <sys/stat.h>

bool copy_file_region(FILE *from, uint64_t offset, uint64_t end, FILE *to)
{
    char buffer[65536];
    for (size_t bytes_read; offset < end; offset += bytes_read) {
        errno = EIO;
        bytes_read = file_read_at(from, offset, buffer, MIN(end - offset, sizeof buffer));
        if (!bytes_read || fwrite(buffer, bytes_read, 1, to) != 1)
            return false;
    }
    return fflush(to) == 0;
}

bool path_is_directory(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}
