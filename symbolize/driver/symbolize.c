#include "symbolize/driver/symbolize.h"

#include "common/base/text.h"
#include "common/os/os.h"
#include "symbolize/driver/name_cache.h"
#include "symbolize/mapfile/linker_map.h"

#include <inttypes.h>

constexpr size_t MAX_CONCURRENT_MODULES = 8;
constexpr size_t MAX_FAILURE_WARNINGS = 5;
#define UNNAMED_JIT_CODE "[generated code]"

struct module_job {
    struct module_query query;
    id_array locations;
    address_array addresses, code_versions;
    bool has_new_locations;
    struct symbol_resolver *resolver;
    struct cached_module *cached; /* used instead of `resolver` if there is a cache */
};

struct symbolizer {
    struct profile *profile;
    const struct symbolize_options *options;
    struct module_job *jobs; /* indexed by module ID */
    uint32_t bucket_bytes;
    uint64_t buckets, straddling_buckets, failed_modules;
    bool used_executable, used_map;
};

/* Returns 0 for no source location, 1 for a placeholder, 2 for a name and 3 for a name with a
 * line. */
static int get_detail_level(const struct profile *profile, source_location_id id)
{
    const struct source_location *source_location = &profile->source_locations.items[id];
    return !id                                                           ? 0
           : profile->functions.items[source_location->function].unnamed ? 1
           : source_location->line                                       ? 3
                                                                         : 2;
}

static void update_source_location(struct profile *profile, location_id location,
                                   source_location_id source_location)
{
    source_location_id *current = &profile->locations.items[location].source_location;
    if (get_detail_level(profile, source_location) >= get_detail_level(profile, *current))
        *current = source_location;
}

static function_id add_placeholder_function(struct profile *profile, const struct module_job *job,
                                            module_id module, uint64_t start)
{
    struct function function = {.start = start, .module = module, .unnamed = 1};
    AUTO_FREE char *name =
        string_format("%.255s+0x%" PRIx64, path_get_basename(job->query.path), start);
    if (job->query.module.kind == MODULE_MARKER) {
        function = (struct function){.module = module, .name = job->query.module.path};
    } else if (job->query.module.kind == MODULE_JIT) {
        /* Function boundaries are unknown, and one function per address would hide the total. */
        function.start = 0;
        function.name = profile_add_string(profile, UNNAMED_JIT_CODE);
    } else {
        function.name = profile_add_string(profile, name);
    }
    return profile_add_function(profile, function);
}

static void add_placeholder_locations(struct profile *profile, const struct module_job *job,
                                      module_id module)
{
    for (size_t i = 0; i < job->locations.count; i++) {
        if (profile->locations.items[job->locations.items[i]].source_location)
            continue;
        function_id function =
            add_placeholder_function(profile, job, module, job->addresses.items[i]);
        update_source_location(
            profile, job->locations.items[i],
            profile_add_source_location(profile, (struct source_location){.function = function}));
    }
}

static void apply_results(struct profile *profile, const struct module_job *job, module_id module,
                          const struct symbol_results *results)
{
    AUTO_ARRAY id_array strings = {};
    array_push(&strings, 0);
    array_for_each(text, &results->strings.strings)
        array_push(&strings, profile_add_string(profile, *text));
    const struct symbol_result *row = results->rows.items,
                               *end = row ? row + results->rows.count : nullptr;
    array_for_each(location, &job->locations) {
        source_location_id source_location = 0;
        for (; row < end && (!source_location || row->inlined); row++) {
            struct function named = {row->start, module, strings.items[row->name],
                                     strings.items[row->declared_in], 0};
            function_id function = row->name
                                       ? profile_add_function(profile, named)
                                       : add_placeholder_function(profile, job, module, row->start);
            if (profile->source_locations.items[source_location].depth < MAX_INLINE_DEPTH)
                source_location = profile_add_source_location(
                    profile, (struct source_location){function, strings.items[row->file], row->line,
                                                      source_location, 0});
        }
        update_source_location(profile, *location, source_location);
    }
}

static void create_jobs(struct symbolizer *symbolizer)
{
    const struct profile *profile = symbolizer->profile;
    array_for_each(recording, &profile->recordings)
        symbolizer->bucket_bytes = MAX(symbolizer->bucket_bytes, recording->bucket_bytes);
    for (module_id id = 1; id < profile->modules.count; id++) {
        struct module module = profile->modules.items[id];
        symbolizer->jobs[id].query = (struct module_query){
            .module = module,
            .path = profile_get_string(profile, module.path),
            .build_id = profile_get_string(profile, module.build_id),
            .jitdump_path = profile_get_string(profile, module.jitdump_path),
            .options = symbolizer->options,
            .bucket_bytes = symbolizer->bucket_bytes,
        };
    }
    for (location_id id = 1; id < profile->locations.count; id++) {
        const struct location *location = &profile->locations.items[id];
        struct module_job *job = &symbolizer->jobs[location->module];
        array_push(&job->locations, id);
        array_push(&job->addresses, location->address);
        array_push(&job->code_versions, location->code_version);
        job->query.code_versions = job->code_versions.items;
        job->has_new_locations |= !location->source_location;
    }
}

static bool needs_resolver(const struct module_job *job)
{
    const struct symbolize_options *options = job->query.options;
    switch (job->query.module.kind) {
    case MODULE_MARKER:
        return false;
    case MODULE_CLASSIC:
        return options->executable && !options->map_path;
    case MODULE_JIT:
        /* The map at this path may now belong to another process. */
        return job->has_new_locations;
    default:
        return job->has_new_locations || options->executable ||
               (options->retry && job->locations.count);
    }
}

static void start_job(struct module_job *job)
{
    if (!needs_resolver(job))
        return;
    /* The name of an address in generated code changes with time. */
    if (job->query.options->cache && job->query.module.kind != MODULE_JIT) {
        job->cached =
            name_cache_submit_addresses(job->query.options->cache, &job->query, &job->addresses);
        return;
    }
    job->resolver = symbol_resolver_create(&job->query);
    symbol_resolver_submit_addresses(job->resolver, &job->addresses);
}

static bool finish_job(struct symbolizer *symbolizer, module_id id, struct error *error)
{
    struct module_job *job = &symbolizer->jobs[id];
    uint32_t *quality = &symbolizer->profile->modules.items[id].names;
    bool classic = job->query.module.kind == MODULE_CLASSIC, resolved = false;
    CLEANUP(symbol_results_deinit) struct symbol_results results = {};
    if (classic && symbolizer->options->map_path) {
        symbolizer->used_map = true;
        if (!(resolved = linker_map_resolve_buckets(&job->query, &job->addresses, &results, error)))
            return false;
    } else if (job->resolver || job->cached) {
        resolved = job->resolver
                       ? symbol_resolver_collect_results(job->resolver, &results, error)
                       : name_cache_collect_results(job->cached, &job->addresses, &results, error);
        if (!resolved && classic)
            return false;
        if (!resolved && job->locations.count &&
            (job->has_new_locations || *quality <= NAMES_FILE_MISSING) &&
            ++symbolizer->failed_modules <= MAX_FAILURE_WARNINGS)
            log_message("%s", error->message);
        *quality = MAX(*quality, NAMES_FILE_MISSING);
    }
    if (resolved) {
        apply_results(symbolizer->profile, job, id, &results);
        *quality = MAX(*quality, results.summary.quality);
        symbolizer->used_executable |= results.summary.matched_executable;
        symbolizer->straddling_buckets += results.summary.straddling_buckets;
        symbolizer->buckets += job->addresses.count;
    }
    add_placeholder_locations(symbolizer->profile, job, id);
    return true;
}

static void release_job(struct module_job *job)
{
    if (job->resolver)
        symbol_resolver_destroy(job->resolver);
    array_deinit(&job->locations);
    array_deinit(&job->addresses);
    array_deinit(&job->code_versions);
}

static bool run_jobs(struct symbolizer *symbolizer, struct error *error)
{
    size_t count = symbolizer->profile->modules.count, started = 1;
    bool ok = true;
    for (module_id id = 1; id < count; id++) {
        for (; ok && started < MIN(count, id + MAX_CONCURRENT_MODULES); started++)
            start_job(&symbolizer->jobs[started]);
        ok = ok && finish_job(symbolizer, id, error);
        release_job(&symbolizer->jobs[id]);
    }
    return ok;
}

static bool check_debug_dirs(const struct symbolize_options *options, struct error *error)
{
    array_for_each(directory, &options->debug_dirs)
        if (!path_is_directory(*directory))
            return fail(error,
                        "%s is not a directory; --debug-dir requires a directory of debug files",
                        *directory);
    return true;
}

static bool check_file_readable(const char *path, struct error *error)
{
    AUTO_FCLOSE FILE *file = path ? open_regular_file(path, error) : nullptr;
    return !path || file;
}

bool symbolize_check_options(const struct symbolize_options *options, struct error *error)
{
    return check_file_readable(options->executable, error) &&
           check_file_readable(options->map_path, error) && check_debug_dirs(options, error);
}

bool symbolize_profile(struct profile *profile, const struct symbolize_options *options,
                       struct error *error)
{
    if (!symbolize_check_options(options, error))
        return false;
    AUTO_FREE struct module_job *jobs = allocate(profile->modules.count, sizeof *jobs);
    struct symbolizer symbolizer = {.profile = profile, .options = options, .jobs = jobs};
    create_jobs(&symbolizer);
    if (!run_jobs(&symbolizer, error))
        return false;
    if (symbolizer.failed_modules > MAX_FAILURE_WARNINGS)
        log_message("no names for %" PRIu64
                    " more modules; csamp-report --modules lists every module",
                    symbolizer.failed_modules - MAX_FAILURE_WARNINGS);
    if (options->map_path && !symbolizer.used_map && profile->locations.count > 1)
        return fail(error, "--map requires a classic profile; use -e BINARY or "
                           "--debug-dir DIR");
    if (options->executable && !symbolizer.used_executable && !symbolizer.used_map &&
        profile->locations.count > 1)
        return fail(error, "%s matches no module in this profile; pass the binary that was sampled",
                    options->executable);
    if (symbolizer.straddling_buckets)
        log_message("%" PRIu64 " of %" PRIu64 " buckets of %" PRIu32
                    " bytes straddle functions, and "
                    "are attributed to the function at their start; record with a smaller -g",
                    symbolizer.straddling_buckets, symbolizer.buckets, symbolizer.bucket_bytes);
    return true;
}
