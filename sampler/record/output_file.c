#include "sampler/record/output_file.h"

#include "common/profile/reader.h"

#include <errno.h>
#include <sys/stat.h>

static const char *get_path_hint(enum path_origin origin)
{
    return origin == PATH_FROM_OPTION ? "choose another path with -o" : "choose another path";
}

/* Fails unless `path` may be overwritten. Sets *is_profile if a profile exists there. */
static bool check_overwritable(const char *path, bool *is_profile, enum path_origin origin,
                               struct error *error)
{
    struct stat status;
    *is_profile = false;
    if (stat(path, &status) != 0)
        return true;
    AUTO_FCLOSE FILE *file = open_regular_file(path, error);
    if (!file)
        return false;
    if (file_is_in_use(file))
        return fail(error, "another csamp is recording to %s; %s", path, get_path_hint(origin));
    *is_profile = file_is_profile(file);
    return *is_profile || status.st_size == 0 ||
           fail(error, "%s exists and is not a profile; move it, or %s", path,
                get_path_hint(origin));
}

/* Sets *old_path to the backup path for the profile at `path`, or to nullptr if there is none. */
static bool get_backup_path(const char *path, char **old_path, enum path_origin origin,
                            struct error *error)
{
    bool is_profile;
    if (!check_overwritable(path, &is_profile, origin, error))
        return false;
    *old_path = is_profile ? string_format("%s.old", path) : nullptr;
    return !*old_path || check_overwritable(*old_path, &is_profile, origin, error);
}

bool output_file_init(struct output *output, const char *path, enum path_origin origin,
                      struct error *error)
{
    AUTO_FREE char *old_path = nullptr;
    *output = (struct output){.path = path, .origin = origin};
    if (!atomic_file_init(&output->atomic_file, path, error))
        return false;
    file_mark_in_use(output->atomic_file.file);
    return get_backup_path(output->atomic_file.path, &old_path, origin, error);
}

static bool move_file(const char *from, const char *to, enum path_origin origin,
                      struct error *error)
{
    return rename(from, to) == 0 || fail(error, "cannot move %s to %s: %s; %s", from, to,
                                         strerror(errno), get_path_hint(origin));
}

static bool back_up_existing(const char *path, enum path_origin origin, struct error *error)
{
    AUTO_FREE char *old_path = nullptr;
    return get_backup_path(path, &old_path, origin, error) &&
           (!old_path || move_file(path, old_path, origin, error));
}

bool output_file_publish(struct output *output, struct error *error)
{
    return back_up_existing(output->atomic_file.path, output->origin, error) &&
           atomic_file_publish(&output->atomic_file, error);
}

bool output_file_move(struct output *output, const char *path, struct error *error)
{
    CLEANUP(output_file_deinit) struct output destination;
    if (!output_file_init(&destination, path, output->origin, error))
        return false;
    char *from = output->atomic_file.path, *to = destination.atomic_file.path;
    struct stat moved, replaced;
    /* Grant no more access than the replaced file did. */
    if (stat(from, &moved) == 0 && stat(to, &replaced) == 0)
        chmod(from, moved.st_mode & (replaced.st_mode | 0700) & 0777);
    if (!back_up_existing(to, output->origin, error) || !move_file(from, to, output->origin, error))
        return false;
    output->atomic_file.path = to;
    destination.atomic_file.path = from;
    return true;
}

bool output_file_set_write_error(const struct output *output, struct error *error)
{
    return fail(error, "cannot write %s: %s; free some space, or %s", output->path, strerror(errno),
                get_path_hint(output->origin));
}

bool output_file_append(struct output *output, byte_array *bytes, struct error *error)
{
    FILE *file = output->atomic_file.file;
    size_t size = bytes->count;
    bytes->count = 0;
    return (fwrite(bytes->items, 1, size, file) == size && fflush(file) == 0) ||
           output_file_set_write_error(output, error);
}

void output_file_deinit(struct output *output)
{
    atomic_file_deinit(&output->atomic_file);
}

bool copy_entire_file(FILE *from, FILE *to, const char *name, struct error *error)
{
    struct stat status;
    return (to && fstat(fileno(from), &status) == 0 &&
            copy_file_region(from, 0, (uint64_t)status.st_size, to)) ||
           fail(error, "cannot write %s: %s; free some space, or dump elsewhere", name,
                strerror(errno));
}
