#include "sampler/linux/process/mapped_file.h"

#include "common/os/user_files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

int open_through_proc_link(const char *link, const char *suffix, uid_t owner, int flags)
{
    int handle = open(link, O_PATH | O_CLOEXEC);
    if (handle < 0)
        return -1;
    AUTO_FREE char *path = string_format("/proc/self/fd/%d%s", handle, suffix);
    int fd = open_as_user(owner, path, flags);
    close(handle);
    return fd;
}

/* A container or a service manager may give a process a group that its user is not in. */
static int open_by_group(const char *link, pid_t tid)
{
    struct task_status process;
    struct stat status;
    int fd = open_through_proc_link(link, "", geteuid(), 0);
    if (fd < 0 || (fstat(fd, &status) == 0 && status.st_mode & S_IRGRP &&
                   proc_read_status(tid, &process) && status.st_gid == process.gid))
        return fd;
    close(fd);
    return -1;
}

static int close_unless_mapped(int fd, const struct mapping *mapping)
{
    struct stat status;
    if (fd < 0 || (fstat(fd, &status) == 0 && status.st_ino == mapping->inode))
        return fd;
    close(fd);
    return -1;
}

int open_mapped_file(pid_t tid, const struct mapping *mapping, uid_t owner)
{
    AUTO_FREE char *exact =
        string_format("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, tid, mapping->start, mapping->end);
    AUTO_FREE char *root = string_format("/proc/%d/root", tid);
    AUTO_FREE char *executable = string_format("/proc/%d/exe", tid);
    int fd = open_through_proc_link(exact, "", owner, 0);
    if (fd < 0)
        fd = close_unless_mapped(open_through_proc_link(root, mapping->path, owner, 0), mapping);
    if (fd < 0)
        fd = close_unless_mapped(open_as_user(owner, mapping->path, 0), mapping);
    if (fd < 0)
        fd = close_unless_mapped(open_through_proc_link(executable, "", owner, 0), mapping);
    return fd < 0 ? open_by_group(exact, tid) : fd;
}
