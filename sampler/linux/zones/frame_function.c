#include "sampler/linux/zones/frame_function.h"

#include "sampler/linux/perf/permission.h"
#include "sampler/linux/procfs/command_path.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define UNKNOWN_NAME_MESSAGE                                                                       \
    "no function with this name was found in the target or its libraries; give a name that "       \
    "csamp-report lists, or MODULE+0xADDRESS"

/* The binaries of a running process. */
struct mapped_modules {
    pid_t tid;
    uid_t owner;
    struct binary_cache binaries;
    lookup_module_array modules;
};

static void add_mapped_module(void *context, const struct mapping *mapping)
{
    struct mapped_modules *mapped = context;
    size_t known_count = mapped->binaries.all.count;
    const struct binary *binary =
        mapping->executable && mapping->inode
            ? binary_cache_open(&mapped->binaries, mapped->tid, mapping, mapped->owner)
            : nullptr;
    if (binary && mapped->binaries.all.count > known_count)
        array_push(&mapped->modules, (struct lookup_module){&binary->elf, binary->recorded.path,
                                                            binary->recorded.is_program});
}

static bool check_process(struct frame_function *function, pid_t pid, struct error *error)
{
    struct task_status status;
    if (!perf_can_open_process(pid) || !proc_read_status(pid, &status))
        return perf_explain_refusal(pid, errno, error);
    struct mapped_modules mapped = {.owner = status.uid,
                                    .binaries.lock = PTHREAD_MUTEX_INITIALIZER};
    AUTO_ARRAY id_array tids = {};
    proc_list_threads(pid, &tids);
    for (size_t i = 0; i < tids.count && !mapped.modules.count; i++) {
        mapped.tid = (pid_t)tids.items[i];
        proc_visit_mappings(mapped.tid, add_mapped_module, &mapped);
    }
    size_t module_index;
    struct function_entries entries;
    bool succeeded = function_lookup_search(&function->lookup, &mapped.modules, &module_index,
                                            &entries, error) &&
                     (entries.count || fail(error, UNKNOWN_NAME_MESSAGE));
    free(mapped.modules.items);
    binary_cache_deinit(&mapped.binaries);
    return succeeded;
}

/* A name that the program lacks may be in a library or a child process, so it is accepted. */
static bool check_program(struct frame_function *function, const char *path, struct error *error)
{
    struct elf_file elf = {};
    struct error ignored;
    int fd = path ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (fd < 0 || !elf_file_init(&elf, fd, ELF_C_READ, path, &ignored))
        return true;
    AUTO_FREE char *real_path = realpath(path, nullptr);
    struct lookup_module program = {&elf, real_path ? real_path : path, true};
    size_t module_index;
    struct function_entries entries;
    bool succeeded = function_lookup_search(
        &function->lookup, &(lookup_module_array){&program, 1, 1}, &module_index, &entries, error);
    function->was_found = succeeded && entries.count;
    elf_file_deinit(&elf);
    return succeeded;
}

bool frame_function_init(struct frame_function *function, const struct options *options,
                         struct error *error)
{
    *function = (struct frame_function){.lookup.name = options->frame_function};
    if (!options->frame_function)
        return true;
    AUTO_FREE char *program_path =
        options->command ? find_command_path(*options->command) : nullptr;
    struct error cause;
    if (breakpoint_measure_cost(&function->cost, &cause) &&
        (options->command ? check_program(function, program_path, &cause)
                          : check_process(function, (pid_t)options->pid, &cause)))
        return true;
    return fail(error, "--frames-at %.200s: %.800s", options->frame_function, cause.message);
}

void frame_function_deinit(struct frame_function *function)
{
    table_deinit(&function->lookup.files);
    free(function->abandon_reason);
    function->abandon_reason = nullptr;
}

const char *frame_function_get_problem(const struct frame_function *function)
{
    if (function->abandon_reason || function->was_entered)
        return function->abandon_reason;
    return function->was_found
               ? "it was never entered during the recording; if the compiler inlined its "
                 "calls, choose its caller, or mark it __attribute__((noinline))"
               : UNKNOWN_NAME_MESSAGE;
}

bool frame_function_report_outcome(const struct frame_function *function)
{
    if (!function->was_searched || function->was_entered || function->abandon_reason)
        return !function->has_failed;
    log_message("--frames-at %.200s: %s", function->lookup.name,
                frame_function_get_problem(function));
    return function->was_found;
}
