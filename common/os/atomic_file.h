/* Atomic file replacement: writes a temporary file beside `path`, then renames it to `path`. The
 * new file inherits the permissions of the file that it replaces. */
#ifndef CSAMP_COMMON_OS_ATOMIC_FILE_H
#define CSAMP_COMMON_OS_ATOMIC_FILE_H

#include "common/base/memory.h"

struct atomic_file {
    FILE *file;
    char *path, *temporary_path;
};

/* Creates the temporary file. Call atomic_file_deinit even on failure. */
[[nodiscard]] bool atomic_file_init(struct atomic_file *atomic, const char *path,
                                    struct error *error);
/* Closes the file, and removes it unless it was committed or published. */
void atomic_file_deinit(struct atomic_file *atomic);

/* Closes the file and, if every write succeeded, renames it to `path`. */
[[nodiscard]] bool atomic_file_commit(struct atomic_file *atomic, struct error *error);
/* Renames the file to `path` and leaves it open for further writes. */
[[nodiscard]] bool atomic_file_publish(struct atomic_file *atomic, struct error *error);

/* Sets `error` from errno after a failed write. Always returns false. */
[[nodiscard]] bool atomic_file_set_error(const struct atomic_file *atomic, struct error *error);

#endif
