/* Holds everything that the profile builder has flushed since the store was last cleared.
 *
 * The data is appended to a profile on disk, so memory use is constant and a kill loses little. A
 * foreground recording writes to its output path; --daemon and --every write to PATH.part. Only
 * --keep-last holds its epochs in memory. */
#ifndef CSAMP_SAMPLER_RECORD_PROFILE_STORE_H
#define CSAMP_SAMPLER_RECORD_PROFILE_STORE_H

#include "sampler/record/config.h"
#include "sampler/record/output_file.h"
#include "sampler/record/profile_builder.h"

/* A boundary between two epochs. */
struct checkpoint {
    uint64_t time_ns;
    uint64_t file_offset;
    struct health total; /* the builder's totals at that time */
};

struct ring_segment {
    struct checkpoint start;
    byte_array epochs;
};

/* The platform-specific parameters of a store. */
struct store_settings {
    const char *output_path;           /* options->output_path, or a temporary path; is copied */
    const char *command, *engine_name; /* for the profile header; `command` is copied */
};

struct store {
    const struct options *options;
    struct profile_builder *builder;
    char *output_path;   /* from the settings, unless store_restore_output has changed it */
    char *absolute_path; /* the path from the settings, as resolved at the start */
    const char *engine_name;
    char *command, *part_path;
    struct output output;
    struct checkpoint first; /* the start of the stored data */
    uint64_t file_size;
    ARRAY(struct ring_segment) segments;
    struct classic_histogram classic;
    ARRAY(int32_t) checkpoint_counts; /* the classic counts at the latest checkpoint */
};

/* Detects an unusable path or a full disk, but changes no existing file until store_publish. */
[[nodiscard]] bool store_init(struct store *store, const struct options *options,
                              struct profile_builder *builder, struct store_settings settings,
                              struct error *error);
[[nodiscard]] bool store_publish(struct store *store, struct error *error);
void store_deinit(struct store *store);

/* If the store's file has been removed or replaced, writes it again from the open descriptor. If
 * the output path has become unusable, changes `output_path` to one in a new temporary directory,
 * and logs it. Call it before each use of the store's paths. */
[[nodiscard]] bool store_restore_output(struct store *store, struct error *error);

/* Moves the builder's encoded bytes into the store. */
[[nodiscard]] bool store_append(struct store *store, struct error *error);

/* Returns a checkpoint at the end of the stored data. The next appended bytes must begin an epoch.
 * With --keep-last, also drops expired ring segments. */
struct checkpoint store_create_checkpoint(struct store *store);

/* Drops the data before `checkpoint`, which must be the latest one. Its time becomes time zero. */
[[nodiscard]] bool store_drop_before(struct store *store, const struct checkpoint *checkpoint,
                                     struct error *error);

struct health store_get_health(const struct store *store);
char *store_format_health(const struct store *store); /* the caller frees it */

/* Returns the output path for messages, which is /dev/null if the profile is discarded. */
const char *store_get_display_path(const struct store *store);

/* Returns OUTPUT_PATH.TIME, where TIME is the start of the stored data in UTC. The caller frees it.
 */
char *store_format_window_path(const struct store *store);
/* The same, for `time_ns` on the monotonic clock. */
char *store_format_timed_path(const struct store *store, uint64_t time_ns);

/* Writes the stored data to `file` as a complete profile. Sets errno on failure. */
[[nodiscard]] bool store_write_profile(struct store *store, FILE *file);

/* Moves the file to PATH.part, so that a dump can use the output path. */
[[nodiscard]] bool store_move_to_part_path(struct store *store, struct error *error);

/* Finishes the profile and moves it to `path`, as output_file_move does. The store then has no file
 * until the next store_drop_before. */
[[nodiscard]] bool store_finish(struct store *store, const char *path, struct error *error);

/* If the store is empty, removes PATH.part, so that it does not replace a profile, and returns
 * true. */
bool store_discard_if_empty(struct store *store);

#endif
