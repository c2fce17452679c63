/* A recording's output file. No existing file changes until it is published. */
#ifndef CSAMP_SAMPLER_RECORD_OUTPUT_FILE_H
#define CSAMP_SAMPLER_RECORD_OUTPUT_FILE_H

#include "common/base/array.h"
#include "common/os/atomic_file.h"
#include "common/os/os.h"

/* How the user specified the path. Errors suggest -o only for PATH_FROM_OPTION. */
enum path_origin { PATH_FROM_OPTION, PATH_FROM_DUMP_COMMAND };

struct output {
    struct atomic_file atomic_file;
    const char *path; /* as specified by the user */
    enum path_origin origin;
};

/* Fails if `path` is not writable, is locked by another recorder, or is a non-empty file other than
 * a profile. */
[[nodiscard]] bool output_file_init(struct output *output, const char *path,
                                    enum path_origin origin, struct error *error);

/* Moves an existing profile to PATH.old, and renames the new file to PATH. The file stays open. */
[[nodiscard]] bool output_file_publish(struct output *output, struct error *error);

/* Renames a published file to `path`, with the checks of output_file_init and the backup of
 * output_file_publish. */
[[nodiscard]] bool output_file_move(struct output *output, const char *path, struct error *error);

/* Appends `bytes` to the file and clears the array. */
[[nodiscard]] bool output_file_append(struct output *output, byte_array *bytes,
                                      struct error *error);

/* Sets `error` from errno after a failed write. Always returns false. */
[[nodiscard]] bool output_file_set_write_error(const struct output *output, struct error *error);

/* `to` may be nullptr, with errno set. `name` describes it in the error. */
[[nodiscard]] bool copy_entire_file(FILE *from, FILE *to, const char *name, struct error *error);

void output_file_deinit(struct output *output);

#endif
