/* The options that control symbolization. */
#ifndef CSAMP_SYMBOLIZE_CORE_OPTIONS_H
#define CSAMP_SYMBOLIZE_CORE_OPTIONS_H

#include "common/base/array.h"

/* A module's file that the recorder kept open, because its path may be deleted or in another mount
 * namespace; `--opened FD:JIT_PID:PATH` on the command line. Its build identity is still
 * checked. */
struct opened_file {
    int fd;
    uint32_t jit_pid;
    const char *path;
    /* Of an ELF file; set by opened_file_read_identity. */
    char *build_id;
    uint64_t file_size, mtime_ns;
};

struct symbolize_options {
    const char *executable; /* -e: the binary of a classic profile, or matched by build ID */
    const char *map_path;   /* --map: a linker map or nm listing, for a classic profile */
    ARRAY(const char *) debug_dirs;
    ARRAY(struct opened_file) opened;
    struct name_cache *cache; /* or nullptr: see driver/name_cache.h */
    bool retry;               /* also process modules whose locations are all resolved */
    bool quiet;               /* suppress progress messages */
};

#endif
