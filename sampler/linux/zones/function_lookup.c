#include "sampler/linux/zones/function_lookup.h"

#include "common/base/text.h"
#include "common/os/os.h"

#include <errno.h>
#include <inttypes.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

constexpr size_t MAX_LISTED_CANDIDATES = 4;

/* One line of the output of csamp-symbolize --find. */
struct found_entry {
    uint64_t function_number, elf_vaddr;
    const struct lookup_module *file;
    const char *name;
};

static struct searched_file make_file_key(const struct elf_file *elf)
{
    struct searched_file key = {.file_size = elf->file_size, .mtime_ns = elf->mtime_ns};
    memcpy(key.build_id, elf->build_id, strnlen(elf->build_id, sizeof key.build_id));
    return key;
}

/* `files` holds the program, or a module with no `elf`, and then the libraries. Writes the output
 * to `output_fd`. */
static bool run_find_command(const char *name, const lookup_module_array *files, int output_fd,
                             struct error *error)
{
    ARRAY(char *) arguments = {};
    AUTO_FREE int *fds = allocate(files->count, sizeof *fds);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output_fd, STDOUT_FILENO);
    array_push(&arguments, resolve_program_relative_path("csamp-symbolize"));
    array_push(&arguments, string_format("--find=%s", name));
    int failure = 0, status = 0;
    for (size_t i = 0; i < files->count; i++) {
        const struct elf_file *elf = files->items[i].elf;
        fds[i] = elf ? elf_file_acquire_descriptor(elf) : -1;
        if (!elf)
            continue;
        /* dup2 onto the same descriptor clears FD_CLOEXEC. */
        failure = failure ? failure : posix_spawn_file_actions_adddup2(&actions, fds[i], fds[i]);
        array_push(&arguments, string_format("%s/proc/self/fd/%d", i ? "" : "-e", fds[i]));
    }
    array_push(&arguments, nullptr);
    pid_t pid = 0;
    if (!failure)
        failure =
            posix_spawn(&pid, arguments.items[0], &actions, nullptr, arguments.items, environ);
    while (!failure && waitpid(pid, &status, 0) < 0 && errno == EINTR)
        continue;
    if (failure || status)
        error_set(error, "%s --find failed: %s", arguments.items[0],
                  failure ? strerror(failure) : "a binary of the target is unreadable or corrupt");
    posix_spawn_file_actions_destroy(&actions);
    for (size_t i = 0; i < files->count; i++)
        if (fds[i] >= 0)
            elf_file_release_descriptor(files->items[i].elf, fds[i]);
    array_for_each(argument, &arguments)
        free(*argument);
    free(arguments.items);
    return !failure && !status;
}

/* Returns false for the line that reports an inlined function. */
static bool parse_found_entry(char *line, const lookup_module_array *files,
                              struct found_entry *entry)
{
    *strchrnul(line, '\n') = '\0';
    entry->function_number = strtoull(line, &line, 10);
    uint64_t file_index = strtoull(line, &line, 10);
    entry->file = nullptr;
    array_for_each(file, files)
        if ((uint64_t)(file - files->items) == file_index && file->elf)
            entry->file = file;
    entry->elf_vaddr = strtoull(line, &line, 16);
    entry->name = line + (*line == ' ');
    return entry->function_number && entry->file;
}

/* Stores the entries that `output` lists for `files`. */
static bool read_found_entries(struct function_lookup *lookup, const lookup_module_array *files,
                               FILE *output, struct error *error)
{
    AUTO_FREE char *line = nullptr;
    AUTO_FREE char *candidates = string_copy("");
    size_t line_capacity = 0, entry_count = 0, function_count = 0;
    struct searched_file found = {};
    for (struct found_entry entry; getline(&line, &line_capacity, output) > 0; entry_count++) {
        if (!parse_found_entry(line, files, &entry))
            return fail(error,
                        "it is inlined at every call in %s, so it has no entry address; choose its "
                        "caller, or mark it __attribute__((noinline))",
                        path_get_basename(files->items[0].path));
        const struct lookup_module *file = entry.file;
        if (!entry_count)
            found = make_file_key(file->elf);
        if (entry_count < MAX_FUNCTION_ENTRIES)
            found.entries.elf_vaddrs[found.entries.count++] = entry.elf_vaddr;
        bool is_new_function = entry.function_number > function_count;
        function_count += is_new_function;
        if (is_new_function && function_count <= MAX_LISTED_CANDIDATES) {
            AUTO_FREE char *prefix = candidates;
            candidates =
                string_format("%s%s%.120s at %.60s+0x%" PRIx64, prefix, *prefix ? "; " : "",
                              entry.name, path_get_basename(file->path), entry.elf_vaddr);
        }
    }
    if (function_count > 1)
        return fail(error,
                    "it is ambiguous; give the full name or the address of one of these %zu "
                    "functions: %s%s",
                    function_count, candidates,
                    function_count > MAX_LISTED_CANDIDATES ? "; ..." : "");
    if (entry_count > MAX_FUNCTION_ENTRIES)
        return fail(error,
                    "it has %zu clones, but at most %zu breakpoints can be set; choose its "
                    "caller",
                    entry_count, MAX_FUNCTION_ENTRIES);
    if (entry_count)
        table_intern(&lookup->files, &found);
    return true;
}

static bool search_new_files(struct function_lookup *lookup, const lookup_module_array *modules,
                             struct error *error)
{
    AUTO_ARRAY lookup_module_array files = {};
    array_push(&files, (struct lookup_module){.path = ""});
    array_for_each(module, modules) {
        struct searched_file key = make_file_key(module->elf);
        if (table_find(&lookup->files, &key) != NOT_FOUND)
            continue;
        if (module->is_program && !files.items[0].elf)
            files.items[0] = *module;
        else
            array_push(&files, *module);
    }
    if (!files.items[0].elf && files.count == 1)
        return true;
    int fd = memfd_create("csamp-find", MFD_CLOEXEC);
    AUTO_FCLOSE FILE *output = fd < 0 ? nullptr : fdopen(fd, "r");
    if (!output)
        return fail(error, "cannot create a memory file: %s", strerror(errno));
    if (!run_find_command(lookup->name, &files, fd, error) || fseek(output, 0, SEEK_SET) != 0 ||
        !read_found_entries(lookup, &files, output, error))
        return false;
    array_for_each(file, &files)
        if (file->elf) {
            struct searched_file key = make_file_key(file->elf);
            table_intern(&lookup->files, &key);
        }
    return true;
}

/* Returns the entries of the function in `module`, as far as they are known without a search. */
static struct function_entries get_known_entries(const struct function_lookup *lookup,
                                                 const struct lookup_module *module)
{
    const char *basename = path_get_basename(module->path);
    if (text_starts_with(lookup->name, basename) &&
        text_starts_with(lookup->name + strlen(basename), "+0x")) {
        char *end;
        uint64_t elf_vaddr = strtoull(lookup->name + strlen(basename) + 1, &end, 16);
        array_for_each(segment, &module->elf->segments)
            if (!*end && segment->p_type == PT_LOAD && segment->p_flags & PF_X &&
                elf_vaddr - segment->p_vaddr < segment->p_memsz)
                return (struct function_entries){{elf_vaddr}, 1};
    }
    struct searched_file key = make_file_key(module->elf);
    uint32_t index = table_find(&lookup->files, &key);
    return index == NOT_FOUND ? (struct function_entries){} : lookup->files.items[index].entries;
}

static bool find_known_entries(const struct function_lookup *lookup,
                               const lookup_module_array *modules, size_t *module_index,
                               struct function_entries *entries)
{
    *entries = (struct function_entries){};
    for (size_t i = 0; !entries->count && i < modules->count; i++) {
        *entries = get_known_entries(lookup, &modules->items[i]);
        *module_index = i;
    }
    return entries->count;
}

bool function_lookup_search(struct function_lookup *lookup, const lookup_module_array *modules,
                            size_t *module_index, struct function_entries *entries,
                            struct error *error)
{
    if (find_known_entries(lookup, modules, module_index, entries) || strstr(lookup->name, "+0x"))
        return true;
    if (!search_new_files(lookup, modules, error))
        return false;
    find_known_entries(lookup, modules, module_index, entries);
    return true;
}
