#include "sampler/linux/procfs/command_path.h"

#include "common/base/memory.h"

#include <string.h>
#include <unistd.h>

char *find_command_path(const char *name)
{
    if (strchr(name, '/'))
        return string_copy(name);
    for (const char *next = getenv("PATH"); next; next = strchr(next, ':')) {
        next += *next == ':';
        int length = (int)strcspn(next, ":");
        char *path = string_format("%.*s%s%s", length, next, length ? "/" : "", name);
        if (access(path, F_OK) == 0)
            return path;
        free(path);
    }
    return nullptr;
}
