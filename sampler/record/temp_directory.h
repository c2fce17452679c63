/* A private directory under TMPDIR for temporary profiles. POSIX only. */
#ifndef CSAMP_SAMPLER_RECORD_TEMP_DIRECTORY_H
#define CSAMP_SAMPLER_RECORD_TEMP_DIRECTORY_H

#include "common/base/memory.h"

struct temp_directory {
    char *directory;
    char *path; /* of a profile in `directory` */
};

[[nodiscard]] bool temp_directory_init(struct temp_directory *temporary, struct error *error);

/* Removes the directory and its contents. Accepts a zeroed struct. */
void temp_directory_deinit(struct temp_directory *temporary);

/* Frees the paths and leaves the directory, which another process removes. */
void temp_directory_release(struct temp_directory *temporary);

#endif
