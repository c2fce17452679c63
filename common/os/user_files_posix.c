#include "common/os/user_files.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

constexpr gid_t NO_GROUP = 65534;
constexpr int MAX_GROUPS = 1024;

struct credentials {
    uid_t user;
    gid_t group, groups[MAX_GROUPS];
    int group_count;
};

static void load_groups(struct credentials *credentials)
{
    struct passwd entry, *found = nullptr;
    char strings[4096];
    getpwuid_r(credentials->user, &entry, strings, sizeof strings, &found);
    credentials->group = found ? entry.pw_gid : NO_GROUP;
    credentials->group_count = MAX_GROUPS;
    if (!found || getgrouplist(entry.pw_name, credentials->group, credentials->groups,
                               &credentials->group_count) < 0)
        credentials->group_count = 0;
}

/* The raw system calls affect only the calling thread; the libc wrappers affect all threads. */
static bool set_thread_groups(const struct credentials *credentials)
{
    return syscall(SYS_setgroups, credentials->group_count, credentials->groups) == 0 &&
           syscall(SYS_setresgid, -1, credentials->group, -1) == 0;
}

static bool set_thread_user(uid_t user)
{
    return syscall(SYS_setresuid, -1, user, -1) == 0 && geteuid() == user;
}

int close_unless_regular(int fd)
{
    struct stat status;
    if (fd < 0 || (fstat(fd, &status) == 0 && S_ISREG(status.st_mode)))
        return fd;
    close(fd);
    errno = EINVAL;
    return -1;
}

static int open_if_regular(const char *path, int extra_flags)
{
    /* Check the type first, since opening a device can have side effects. */
    struct stat status;
    if (stat(path, &status) != 0)
        return -1;
    errno = EINVAL;
    int flags = O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC | extra_flags;
    return S_ISREG(status.st_mode) ? close_unless_regular(open(path, flags)) : -1;
}

int open_as_user(uid_t user, const char *path, int extra_flags)
{
    if (geteuid() != 0 || user == 0)
        return open_if_regular(path, extra_flags);
    if (access(path, F_OK) != 0 && errno == ENOENT)
        return -1;
    struct credentials saved = {.group = getegid()}, requested = {.user = user};
    saved.group_count = getgroups(MAX_GROUPS, saved.groups);
    load_groups(&requested);
    int fd = set_thread_groups(&requested) && set_thread_user(user)
                 ? open_if_regular(path, extra_flags)
                 : -1;
    int open_errno = errno;
    set_thread_user(0);
    set_thread_groups(&saved);
    errno = open_errno;
    return fd;
}
