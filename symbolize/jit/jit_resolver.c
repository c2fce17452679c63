#include "symbolize/jit/jit_resolver.h"

#include "common/base/text.h"
#include "common/os/os.h"
#include "common/os/user_files.h"
#include "symbolize/core/demangle.h"
#include "symbolize/core/demangle_languages.h"
#include "symbolize/jit/jitdump.h"
#include "symbolize/jit/perf_map.h"
#include "symbolize/locate/opened_files.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

constexpr uint64_t MAX_LOG_BYTES = UINT64_C(4) << 30;

/* A mapped perf map or jitdump. */
struct code_log {
    void *bytes;
    size_t size;
};

static void code_log_deinit(struct code_log *log)
{
    if (log->size)
        munmap(log->bytes, log->size);
}

static bool map_trusted_log(struct code_log *log, int fd, const struct module_query *query,
                            struct error *error)
{
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0 ||
        !(status.st_uid == query->module.owner_uid ||
          (status.st_uid == 0 && (status.st_mode & S_IROTH))))
        return fail(error,
                    "ignoring %s: it must be a regular file that the target's user or root "
                    "owns, and that this user can read; remove it and record again",
                    query->path);
    if (timespec_to_ns(status.st_mtim) < query->module.mtime_ns)
        return fail(error, "ignoring %s: it was written before the process started; remove it",
                    query->path);
    if ((uint64_t)status.st_size > MAX_LOG_BYTES)
        return fail(error, "ignoring %s: it is larger than 4 GiB; restart the target", query->path);
    if (!status.st_size)
        return true;
    void *bytes = mmap(nullptr, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes == MAP_FAILED)
        return fail(error, "cannot map %s: %s", query->path, strerror(errno));
    *log = (struct code_log){bytes, (size_t)status.st_size};
    return true;
}

/* Leaves `log` empty if there is no file at `path`. */
static bool open_log(struct code_log *log, struct module_query query, const char *path,
                     struct error *error)
{
    if (!path || !*path)
        return true;
    query.path = path;
    size_t position = 0;
    int fd = dup_next_opened_file(&query, &position);
    if (fd < 0)
        fd = open_as_user(query.module.owner_uid, path, O_NOFOLLOW);
    if (fd < 0 && errno == ENOENT)
        return true;
    bool is_mapped = map_trusted_log(log, fd, &query, error);
    if (fd >= 0)
        close(fd);
    return is_mapped;
}

/* Removes V8's mark of the compiler tier, as in JS:*name, LazyCompile:~name or name-liftoff, and
 * demangles the names of other runtimes. */
static char *format_name(struct byte_reader logged)
{
    static const char *const prefixes[] = {
        "JS:", "LazyCompile:", "Function:", "InterpretedFunction:", "Script:", "Eval:"};
    static const char *const suffixes[] = {"-liftoff", "-turbofan"};
    int length = (int)MIN(reader_get_remaining(&logged), MAX_STRING_BYTES);
    AUTO_FREE char *text = string_format("%.*s", length, length ? (const char *)logged.next : "");
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (!text_starts_with(text, prefixes[i]))
            continue;
        char *name = text + strlen(prefixes[i]), *suffix = strrchr(name, '-');
        for (size_t j = 0; suffix && j < COUNT_OF(suffixes); j++)
            if (strcmp(suffix, suffixes[j]) == 0)
                *suffix = '\0';
        /* An o marks code for on-stack replacement. */
        name += text_starts_with(name, "o+") || text_starts_with(name, "o*");
        return string_format("JS:%s", name + strspn(name, "~^+*'"));
    }
    char *java_name = demangle_java_name(text);
    return java_name ? java_name : demangle_symbol(text);
}

static void add_results(const code_lookups *lookups, struct symbol_results *results)
{
    /* All compilations of a function share one start address. */
    AUTO_ARRAY address_array start_of_name = {};
    array_extend_to(&results->rows, lookups->count);
    results->summary.quality = NAMES_SYMBOLS;
    array_for_each(lookup, lookups) {
        AUTO_FREE char *name = format_name(lookup->entry.name);
        if (!*name)
            continue;
        struct symbol_result *row = &results->rows.items[lookup->result_index];
        const char *file = "";
        row->name = string_pool_add(&results->strings, name);
        row->line = jitdump_find_line(&lookup->entry, lookup->address, &file);
        row->file = string_pool_add(&results->strings, file);
        array_extend_to(&start_of_name, row->name + 1);
        if (!start_of_name.items[row->name])
            start_of_name.items[row->name] = lookup->entry.start;
        row->start = start_of_name.items[row->name];
        if (row->line)
            results->summary.quality = NAMES_LINES;
    }
}

static int compare_by_address(const void *left, const void *right)
{
    const struct code_lookup *a = left, *b = right;
    return COMPARE(a->address, b->address);
}

bool jit_resolve_addresses(const struct module_query *query, const address_array *addresses,
                           struct symbol_results *results, struct error *error)
{
    CLEANUP(code_log_deinit) struct code_log dump = {};
    CLEANUP(code_log_deinit) struct code_log map = {};
    bool is_trusted = open_log(&dump, *query, query->jitdump_path, error);
    is_trusted &= open_log(&map, *query, query->path, error);
    if (!dump.size && !map.size)
        return is_trusted;
    AUTO_ARRAY code_lookups lookups = {};
    for (size_t i = 0; i < addresses->count; i++)
        array_push(&lookups, (struct code_lookup){
                                 .address = addresses->items[i],
                                 .code_version = query->code_versions ? query->code_versions[i] : 0,
                                 .result_index = i});
    array_sort(&lookups, compare_by_address);
    jitdump_add_entries(reader_from_bytes(dump.bytes, dump.size), &lookups);
    perf_map_add_entries(reader_from_bytes(map.bytes, map.size), &lookups);
    add_results(&lookups, results);
    return true;
}
