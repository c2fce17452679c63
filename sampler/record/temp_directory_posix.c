#include "sampler/record/temp_directory.h"

#include "common/os/os.h"

#include <ftw.h>

bool temp_directory_init(struct temp_directory *temporary, struct error *error)
{
    char *directory = create_private_directory(nullptr, error);
    *temporary = (struct temp_directory){
        directory, directory ? string_format("%s/profile", directory) : nullptr};
    return directory;
}

static int remove_entry(const char *path, const struct stat *, int, struct FTW *)
{
    remove(path);
    return 0;
}

void temp_directory_deinit(struct temp_directory *temporary)
{
    if (temporary->directory)
        nftw(temporary->directory, remove_entry, 1, FTW_DEPTH | FTW_PHYS);
    temp_directory_release(temporary);
}

void temp_directory_release(struct temp_directory *temporary)
{
    free(temporary->directory);
    free(temporary->path);
    *temporary = (struct temp_directory){};
}
