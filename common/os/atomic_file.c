/* The system-independent part. os_posix.c and os_windows.c define atomic_file_init. */
#include "common/os/atomic_file.h"

#include <errno.h>
#include <string.h>

bool atomic_file_set_error(const struct atomic_file *atomic, struct error *error)
{
    const char *hint = errno == ENOENT || errno == ENOTDIR
                           ? "create its directory, or choose another path"
                           : "check the free space and the directory's permissions";
    return fail(error, "cannot write %s: %s; %s", atomic->path, strerror(errno), hint);
}

bool atomic_file_commit(struct atomic_file *atomic, struct error *error)
{
    bool written = !ferror(atomic->file);
    int write_errno = errno;
    if (fclose(atomic->file) != 0) {
        written = false;
        write_errno = errno;
    }
    atomic->file = nullptr;
    errno = write_errno;
    return written ? atomic_file_publish(atomic, error) : atomic_file_set_error(atomic, error);
}

bool atomic_file_publish(struct atomic_file *atomic, struct error *error)
{
    if (rename(atomic->temporary_path, atomic->path) != 0)
        return atomic_file_set_error(atomic, error);
    free(atomic->temporary_path);
    atomic->temporary_path = nullptr;
    return true;
}

void atomic_file_deinit(struct atomic_file *atomic)
{
    fclose_indirect(&atomic->file);
    if (atomic->temporary_path)
        remove(atomic->temporary_path);
    free(atomic->temporary_path);
    free(atomic->path);
    *atomic = (struct atomic_file){};
}
