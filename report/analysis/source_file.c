/* gdb looks in each source directory for the complete path, the path relative to the compilation
 * directory, and the base name. A profile does not store where the compilation directory ends, so
 * this tries every suffix of the path, longest first. */
#include "report/analysis/source_file.h"

#include "common/base/text.h"
#include "report/system/system.h"

#define SEPARATORS "/\\"
constexpr size_t MAX_SUFFIXES = 32;

/* A directory to search. */
struct search_root {
    const char *base, *subdirectory;
    bool matches_base_name; /* false where an unrelated file could have the same base name */
};

struct lookup {
    const struct model *model;
    const struct module *module;
    const char *path;
    bool *is_newer;
};

static FILE *open_candidate(const struct lookup *lookup, const char *path)
{
    const struct model *model = lookup->model;
    uint64_t changed_unix_ns = 0;
    FILE *file = open_source_file(path, lookup->module->owner_uid, &changed_unix_ns);
    if (file)
        *lookup->is_newer =
            model->has_clock && changed_unix_ns > model->profile.recordings.items[0].start_unix_ns;
    return file;
}

static FILE *search_roots(const struct lookup *lookup, const struct search_root *roots,
                          size_t count)
{
    AUTO_FREE char *path = string_copy(lookup->path);
    for (char *backslash = path; (backslash = strchr(backslash, '\\'));)
        *backslash = '/';
    const char *suffix = path + strspn(path, "/");
    for (size_t attempt = 0; *suffix && attempt < MAX_SUFFIXES; attempt++) {
        const char *slash = strchr(suffix, '/');
        for (const struct search_root *root = roots; root < roots + count; root++) {
            if (!slash && attempt && !root->matches_base_name)
                continue;
            AUTO_FREE char *candidate =
                string_format("%s%s/%s", root->base, root->subdirectory, suffix);
            FILE *file = open_candidate(lookup, candidate);
            if (file)
                return file;
        }
        suffix = slash ? slash + strspn(slash, "/") : "";
    }
    return nullptr;
}

static FILE *search_source_directories(const struct lookup *lookup, const text_array *directories)
{
    AUTO_ARRAY ARRAY(struct search_root) roots = {};
    array_for_each(directory, directories)
        array_push(&roots, (struct search_root){*directory, "", true});
    return roots.count ? search_roots(lookup, roots.items, roots.count) : nullptr;
}

/* A build directory is usually one or two levels below the sources. */
static FILE *search_default_directories(const struct lookup *lookup)
{
    const char *binary = model_get_string(lookup->model, lookup->module->path);
    AUTO_FREE char *binary_directory =
        string_format("%.*s.", (int)(path_get_basename(binary) - binary), binary);
    const struct search_root roots[] = {
        {".", "", true},        {binary_directory, "", true},
        {".", "/..", false},    {binary_directory, "/..", true},
        {".", "/../..", false}, {binary_directory, "/../..", false},
    };
    return search_roots(lookup, roots, COUNT_OF(roots));
}

FILE *model_open_source_file(const struct model *model, const struct source_search *search,
                             module_id module, const char *path, bool *is_newer)
{
    struct lookup lookup = {model, &model->profile.modules.items[module], path, is_newer};
    *is_newer = false;
    FILE *recorded = open_candidate(&lookup, path);
    /* A relative path depends on the current directory, so --source-dir takes precedence. */
    bool is_absolute = strspn(path, SEPARATORS) || (*path && path[1] == ':');
    if (recorded && is_absolute && !*is_newer)
        return recorded;
    FILE *file = search_source_directories(&lookup, search->directories);
    if (file && recorded)
        fclose(recorded);
    file = file ? file : recorded;
    file = file ? file : search_default_directories(&lookup);
    if (!file && search->may_download && lookup.module->build_id && *path == '/')
        file = download_source_file(model_get_string(model, lookup.module->build_id), path);
    return file;
}
