#include "sampler/linux/app/preload.h"

#include "common/base/text.h"
#include "common/os/os.h"
#include "common/protocol/heap.h"

#include <errno.h>

/* The Vulkan loader's search path when XDG_DATA_DIRS is empty. */
#define DEFAULT_DATA_DIRS "/usr/local/share:/usr/share"

static void add_joined_variable(environment_array *settings, const char *name, const char *first,
                                const char *second)
{
    first = first ? first : "";
    second = second ? second : "";
    array_push(settings,
               string_format("%s=%s%s%s", name, first, *first && *second ? ":" : "", second));
}

static char *find_installed_file(const char *option, const char *relative_path, struct error *error)
{
    AUTO_FREE char *path = resolve_program_relative_path(relative_path);
    char *real_path = realpath(path, nullptr);
    if (!real_path)
        error_set(error, "%s needs %s: %s; install csamp again", option, path, strerror(errno));
    return real_path;
}

static bool add_vulkan_layer(environment_array *settings, struct error *error)
{
    AUTO_FREE char *data = find_installed_file("--frames", "../share/csamp", error);
    const char *data_dirs = getenv("XDG_DATA_DIRS");
    if (data)
        add_joined_variable(settings, "XDG_DATA_DIRS",
                            data_dirs && *data_dirs ? data_dirs : DEFAULT_DATA_DIRS, data);
    return data;
}

/* LD_PRELOAD is split at spaces, and LD_LIBRARY_PATH is not. Returns "" for nullptr. */
static const char *get_preload_name(const char *path)
{
    if (!path)
        return "";
    return strchr(path, ' ') ? path_get_basename(path) : path;
}

bool preload_build_environment(const struct options *options, environment_array *settings,
                               struct error *error)
{
    AUTO_FREE char *frame_hook = nullptr;
    AUTO_FREE char *heap_hook = nullptr;
    if (options->frames) {
        frame_hook = find_installed_file("--frames", "../lib/csamp/libcsamp-frames.so", error);
        if (!frame_hook || !add_vulkan_layer(settings, error))
            return false;
    }
    if (options->heap) {
        heap_hook = find_installed_file("--heap", "../lib/csamp/" HEAP_HOOK_FILE_NAME, error);
        if (!heap_hook)
            return false;
    }
    char *hook = frame_hook ? frame_hook : heap_hook;
    if (!hook)
        return true;
    if (strchr(hook, ':'))
        return fail(error, "%s cannot be preloaded; install csamp in a path with no colon", hook);
    /* The hooks come first, so that every library binds to their dlsym and malloc. */
    AUTO_FREE char *names =
        string_format("%s%s%s", get_preload_name(frame_hook), frame_hook && heap_hook ? ":" : "",
                      get_preload_name(heap_hook));
    add_joined_variable(settings, "LD_PRELOAD", names, getenv("LD_PRELOAD"));
    if (strchr(hook, ' ')) {
        *strrchr(hook, '/') = '\0';
        add_joined_variable(settings, "LD_LIBRARY_PATH", getenv("LD_LIBRARY_PATH"), hook);
    }
    /* By default, AddressSanitizer aborts if a preloaded library precedes its runtime. */
    add_joined_variable(settings, "ASAN_OPTIONS", "verify_asan_link_order=0",
                        getenv("ASAN_OPTIONS"));
    return true;
}

void environment_deinit(environment_array *settings)
{
    array_for_each(setting, settings)
        free(*setting);
    array_deinit(settings);
}
