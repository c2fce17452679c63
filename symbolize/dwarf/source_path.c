#include "symbolize/dwarf/source_path.h"

#include "common/base/array.h"
#include "common/base/text.h"

/* DWARF 5 includes the compilation directory in the directory table. If it is relative, as in
 * reproducible builds, libdwarf prepends it twice. */
static const char *skip_duplicate_directory(const char *path, const char *directory)
{
    if (!directory || !*directory || *directory == '/')
        return path;
    AUTO_FREE char *doubled = string_format("%s/%s/", directory, directory);
    return text_starts_with(path, doubled) ? path + strlen(directory) + 1 : path;
}

char *normalize_source_path(const char *path, const char *compile_directory)
{
    char *normalized = string_copy(skip_duplicate_directory(path, compile_directory));
    /* These are symbolic links into /usr, so ".." cannot be resolved lexically. */
    if (text_starts_with(normalized, "/bin/") || text_starts_with(normalized, "/lib/"))
        return normalized;
    char *first = normalized + (*normalized == '/'), *end = first;
    size_t removable = 0;
    for (const char *part = first; *part; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");
        bool is_parent = length == 2 && text_starts_with(part, "..");
        if (is_parent && removable) {
            char *slash = memrchr(first, '/', (size_t)(end - first));
            end = slash ? slash : first;
            removable--;
        } else if (length > 1 || (length && *part != '.')) {
            if (end > first)
                *end++ = '/';
            end = (char *)memmove(end, part, length) + length;
            removable += !is_parent;
        }
        part += length;
    }
    *end = '\0';
    return normalized;
}
