/* Replaces a file's names epoch, and leaves the preceding bytes unchanged. */
#include "common/os/atomic_file.h"
#include "common/os/os.h"
#include "common/profile/reader.h"
#include "common/profile/source.h"
#include "common/profile/writer.h"

#include <inttypes.h>

bool profile_save_names(const struct profile *profile, struct error *error)
{
    const struct recording *recording = &profile->recordings.items[0];
    const struct pr0f_source *source = profile->sources.items[0];
    const char *path = profile_get_string(profile, recording->path);
    if (recording->classic)
        return fail(error,
                    "%s is a classic profile, which cannot store names; "
                    "read it with `csamp-report -e BINARY`",
                    path);
    if (recording->ending == ENDING_LIVE)
        return fail(error, "%s is still being recorded; csamp-report can read it unsymbolized",
                    path);
    if (recording->ending == ENDING_DAMAGED)
        return fail(error,
                    "%s is damaged at byte %" PRIu64 " and was not modified; "
                    "csamp-report can read the preceding data",
                    path, recording->valid_bytes);

    CLEANUP(atomic_file_deinit) struct atomic_file output;
    if (!atomic_file_init(&output, path, error))
        return false;
    if (!copy_file_region(source->file, 0, source->names_offset, output.file))
        return ferror(output.file)
                   ? atomic_file_set_error(&output, error)
                   : fail(error, "%s shrank while it was being read; try again", path);
    CLEANUP(pr0f_writer_deinit) struct pr0f_writer writer = {};
    pr0f_write_names(&writer, profile);
    fwrite(writer.bytes.items, 1, writer.bytes.count, output.file);
    return atomic_file_commit(&output, error);
}
