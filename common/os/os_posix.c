#include "common/os/os.h"

#include "common/base/text.h"
#include "common/os/atomic_file.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static uint64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return timespec_to_ns(now);
}

uint64_t get_monotonic_ns(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

uint64_t get_unix_time_ns(void)
{
    return read_clock(CLOCK_REALTIME);
}

uint32_t get_effective_uid(void)
{
    return geteuid();
}

bool is_stdin_ready(bool wait)
{
    return poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, wait ? -1 : 0) != 0;
}

FILE *open_regular_file(const char *path, struct error *error)
{
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    if (fd < 0) {
        error_set(error, "cannot open %s: %s; check the path and its permissions", path,
                  strerror(errno));
        return nullptr;
    }
    FILE *file = fstat(fd, &status) == 0 && S_ISREG(status.st_mode) ? fdopen(fd, "rb") : nullptr;
    if (!file) {
        error_set(error, "%s is not a regular file; specify a regular file", path);
        close(fd);
    }
    return file;
}

size_t file_read_at(FILE *file, uint64_t offset, void *bytes, size_t size)
{
    ssize_t bytes_read = pread(fileno(file), bytes, size, (off_t)offset);
    return bytes_read < 0 ? 0 : (size_t)bytes_read;
}

bool file_mark_in_use(FILE *file)
{
    struct flock lock = {.l_type = F_WRLCK};
    /* Treat a file system without lock support as success. */
    return fcntl(fileno(file), F_OFD_SETLK, &lock) == 0 || (errno != EAGAIN && errno != EACCES);
}

void file_clear_in_use(FILE *file)
{
    fcntl(fileno(file), F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
}

bool file_is_in_use(FILE *file)
{
    struct flock lock = {.l_type = F_RDLCK};
    return fcntl(fileno(file), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

bool file_is_at_path(FILE *file, const char *path)
{
    struct stat opened, named;
    return fstat(fileno(file), &opened) == 0 && stat(path, &named) == 0 &&
           opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

char *make_absolute_path(const char *path)
{
    AUTO_FREE char *directory = *path == '/' ? nullptr : getcwd(nullptr, 0);
    return directory ? string_format("%s/%s", directory, path) : string_copy(path);
}

char *create_private_directory(const char *parent, struct error *error)
{
    parent = parent ? parent : getenv("TMPDIR");
    parent = parent && *parent ? parent : P_tmpdir;
    AUTO_FREE char *directory = string_format("%s/csamp.XXXXXX", parent);
    if (mkdtemp(directory))
        return string_copy(directory);
    error_set(error, "cannot create a directory in %s: %s; set TMPDIR to another directory", parent,
              strerror(errno));
    return nullptr;
}

bool atomic_file_init(struct atomic_file *atomic, const char *path, struct error *error)
{
    struct stat old;
    bool is_link = lstat(path, &old) == 0 && S_ISLNK(old.st_mode);
    char *resolved = is_link ? realpath(path, nullptr) : nullptr;
    *atomic = (struct atomic_file){.path = resolved ? resolved : string_copy(path)};
    /* A user with write access to the directory, such as the target's, could point the link at any
     * file. */
    if (is_link && old.st_uid != geteuid() && old.st_uid != 0)
        return fail(error, "%s is another user's symbolic link; choose another path", path);
    bool exists = stat(atomic->path, &old) == 0;
    if (exists && !S_ISREG(old.st_mode))
        return fail(error, "%s is not a regular file; choose another path", path);
    if (!exists) {
        mode_t mask = umask(0077);
        umask(mask);
        old = (struct stat){.st_mode = 0666 & ~mask, .st_uid = geteuid(), .st_gid = getegid()};
    }
    AUTO_FREE char *temporary_path = string_format("%s.XXXXXX", atomic->path);
    int fd = mkostemp(temporary_path, O_CLOEXEC);
    if (fd < 0)
        return atomic_file_set_error(atomic, error);
    atomic->temporary_path = string_copy(temporary_path);
    atomic->file = fdopen(fd, "wb");
    /* If the group differs from that of the old file, give it no access. */
    bool same_owners = fchown(fd, old.st_uid, old.st_gid) == 0;
    fchmod(fd, old.st_mode & (same_owners ? 0777 : 0707));
    return atomic->file || atomic_file_set_error(atomic, error);
}

char *resolve_program_relative_path(const char *relative_path)
{
    char program[4096] = "";
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        return string_copy(relative_path);
    return string_format("%.*s%s", (int)(path_get_basename(program) - program), program,
                         relative_path);
}
