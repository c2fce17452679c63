/* Operating system services for the portable code. */
#ifndef CSAMP_COMMON_OS_OS_H
#define CSAMP_COMMON_OS_OS_H

#include "common/base/memory.h"

#include <stdint.h>
#include <time.h>

constexpr uint64_t NS_PER_US = 1000;
constexpr uint64_t NS_PER_MS = 1000000;
constexpr uint64_t NS_PER_SECOND = 1000000000;
/* A due time that is never reached. */
#define NEVER UINT64_MAX

static inline uint64_t timespec_to_ns(struct timespec time)
{
    return (uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_nsec;
}

static inline struct timespec ns_to_timespec(uint64_t time_ns)
{
    return (struct timespec){(time_t)(time_ns / NS_PER_SECOND), (long)(time_ns % NS_PER_SECOND)};
}

uint64_t get_monotonic_ns(void);
uint64_t get_unix_time_ns(void);

/* Returns 0 on systems without numeric user IDs. */
uint32_t get_effective_uid(void);

/* Returns false if a read of standard input would block. With `wait`, blocks until a read may be
 * attempted. */
bool is_stdin_ready(bool wait);

/* Opens `path` for binary reading. Fails without blocking if it is not a regular file. */
[[nodiscard]] FILE *open_regular_file(const char *path, struct error *error);

/* Returns the number of bytes read, or 0 at the end of the file or on failure. A forked process may
 * be writing through the same stream. Seek before any other kind of read. */
size_t file_read_at(FILE *file, uint64_t offset, void *bytes, size_t size);

/* A recorder holds an advisory lock on its output file. file_mark_in_use takes the lock, and
 * returns false if another recorder holds it. Closing the file also releases it. */
bool file_mark_in_use(FILE *file);
void file_clear_in_use(FILE *file);
bool file_is_in_use(FILE *file);

bool path_is_directory(const char *path);

/* Returns false if the open `file` has been removed, renamed or replaced since it was at `path`. */
bool file_is_at_path(FILE *file, const char *path);

/* Resolves `path`, which need not exist, against the working directory. The caller frees it. */
char *make_absolute_path(const char *path);

/* Creates a private directory in `parent`, or in the user's temporary directory if `parent` is
 * nullptr. Returns its path, which the caller frees, or nullptr. */
[[nodiscard]] char *create_private_directory(const char *parent, struct error *error);

/* Appends the bytes of `from` between `offset` and `end` to `to`. Sets errno on failure. */
[[nodiscard]] bool copy_file_region(FILE *from, uint64_t offset, uint64_t end, FILE *to);

/* Resolves `relative_path` against the directory of the running executable. The caller frees the
 * result. */
char *resolve_program_relative_path(const char *relative_path);

#endif
