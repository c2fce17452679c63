#include "sampler/windows/target.h"

#include "common/base/text.h"
#include "common/os/os.h"
#include "sampler/windows/activity.h"
#include "sampler/windows/watchdog.h"

#include <tlhelp32.h>
#include <winternl.h>

constexpr uint64_t THREADS_INTERVAL_NS = 4 * NS_PER_MS;
constexpr uint64_t CHILDREN_INTERVAL_NS = 40 * NS_PER_MS;
/* A scan is followed by an interval of this many times its duration, which bounds its share of the
 * CPU. */
constexpr unsigned SCAN_INTERVAL_FACTOR = 25;

#define PROCESS_RIGHTS (PROCESS_QUERY_INFORMATION | PROCESS_VM_READ | SYNCHRONIZE)
#define THREAD_RIGHTS                                                                              \
    (THREAD_SUSPEND_RESUME | THREAD_GET_CONTEXT | THREAD_QUERY_INFORMATION | SYNCHRONIZE)

/* Enumerates the threads of one process; a Toolhelp snapshot would list those of the entire system.
 */
NTSTATUS NTAPI NtGetNextThread(HANDLE process, HANDLE previous, ACCESS_MASK rights,
                               ULONG attributes, ULONG flags, HANDLE *next);

bool check_architecture(HANDLE process, const char *name, struct error *error)
{
    USHORT emulated, native;
    if (!IsWow64Process2(process, &emulated, &native))
        return fail(error, "cannot query the architecture of %s: %s; run csamp as its user", name,
                    get_last_error_text());
    if (native != IMAGE_FILE_MACHINE_AMD64)
        return fail(error, "this computer is not x64, which csamp needs on Windows");
    return emulated == IMAGE_FILE_MACHINE_UNKNOWN ||
           fail(error,
                "%s is a 32-bit program, which csamp cannot sample on Windows; build it "
                "for x64",
                name);
}

char *process_get_name(HANDLE process)
{
    AUTO_FREE wchar_t *wide_path = allocate(MAX_PATH_UNITS, sizeof *wide_path);
    QueryFullProcessImageNameW(process, 0, wide_path, &(DWORD){MAX_PATH_UNITS});
    AUTO_FREE char *path = convert_to_utf8(wide_path);
    return string_copy(path_get_basename(path));
}

static bool has_exited(HANDLE handle)
{
    return WaitForSingleObject(handle, 0) != WAIT_TIMEOUT;
}

HANDLE process_open(DWORD pid, struct error *error)
{
    bool own = pid == GetCurrentProcessId() || pid == watchdog_get_pid();
    HANDLE process = own ? nullptr : OpenProcess(PROCESS_RIGHTS, FALSE, pid);
    AUTO_FREE char *name = string_format("process %lu", pid);
    if (!own && !process && GetLastError() == ERROR_ACCESS_DENIED)
        error_set(error, "access to %s is denied; run csamp as its user or as an administrator",
                  name);
    else if (!process || has_exited(process))
        error_set(error, "there is no %s; tasklist shows the IDs", name);
    else if (check_architecture(process, name, error))
        return process;
    close_handle_indirect(&process);
    return nullptr;
}

/* GetProcessTimes or GetThreadTimes. */
typedef BOOL WINAPI get_times_function(HANDLE, FILETIME *, FILETIME *, FILETIME *, FILETIME *);

static uint64_t get_creation_unix_ns(HANDLE handle, get_times_function *get_times)
{
    FILETIME created, ended, kernel, user;
    return get_times(handle, &created, &ended, &kernel, &user) ? file_time_to_unix_ns(created) : 0;
}

static struct target_process *add_process(struct target *target, HANDLE handle)
{
    struct target_process *process = allocate(1, sizeof *process);
    *process = (struct target_process){
        .handle = handle, .pid = GetProcessId(handle), .sampled = true, .images.process = handle};
    AUTO_FREE char *name = process_get_name(handle);
    snprintf(process->name, sizeof process->name, "%s", name);
    if (get_creation_unix_ns(handle, GetProcessTimes) < target->started_unix_ns)
        process->attributed_clock = process_read_clock(handle);
    array_push(&target->processes, process);
    return process;
}

static void mark_unsampled(struct target *target, struct target_process *process,
                           const char *reason)
{
    AUTO_FREE char *summary = string_format("%s (%lu) is not sampled", process->name, process->pid);
    process->sampled = false;
    builder_add_warning(target->builder, process->name, summary, reason);
}

/* Returns true if it takes ownership of `handle`. */
static bool register_thread(struct target *target, struct target_process *process, HANDLE handle,
                            uint64_t now_ns)
{
    uint32_t tid = GetThreadId(handle), existing = table_find(&process->threads, &tid);
    if (existing != NOT_FOUND || !options_is_thread_selected(target->options, tid) ||
        has_exited(handle))
        return false;
    struct target_thread *thread = allocate(1, sizeof *thread);
    *thread = (struct target_thread){
        .handle = handle,
        .process = process,
        .recorded = {.pid = process->pid, .tid = tid, .serial = ++target->thread_count},
        .seen_running_ns = now_ns};
    if (get_creation_unix_ns(handle, GetThreadTimes) < target->started_unix_ns) {
        thread_read_clock(thread, 0);
        thread->attributed_clock = thread->clock;
    }
    table_intern(&process->threads, &(struct thread_entry){tid, thread});
    return true;
}

static void scan_threads(struct target *target, struct target_process *process, uint64_t now_ns)
{
    array_for_each(entry, &process->threads)
        entry->thread->has_exited = entry->thread->has_exited || has_exited(entry->thread->handle);
    AUTO_CLOSE HANDLE unowned = nullptr;
    for (HANDLE thread = nullptr;
         NT_SUCCESS(NtGetNextThread(process->handle, thread, THREAD_RIGHTS, 0, 0, &thread));) {
        close_handle_indirect(&unowned);
        unowned = register_thread(target, process, thread, now_ns) ? nullptr : thread;
    }
}

static struct target_process *find_process(const struct target *target, DWORD pid)
{
    array_for_each(process, &target->processes)
        if ((*process)->pid == pid)
            return *process;
    return nullptr;
}

static void register_child(struct target *target, const PROCESSENTRY32W *entry)
{
    DWORD pid = entry->th32ProcessID;
    const struct target_process *parent = find_process(target, entry->th32ParentProcessID);
    if (!parent || find_process(target, pid) || pid == GetCurrentProcessId())
        return;
    struct error reason;
    AUTO_CLOSE HANDLE probe =
        OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION | SYNCHRONIZE, FALSE, pid);
    /* A process that is older than `parent` belongs to a previous owner of that PID. */
    if (!probe || has_exited(probe) ||
        get_creation_unix_ns(probe, GetProcessTimes) <
            get_creation_unix_ns(parent->handle, GetProcessTimes))
        return;
    HANDLE handle = process_open(pid, &reason);
    if (handle) {
        add_process(target, handle);
    } else if (!has_exited(probe)) {
        mark_unsampled(target, add_process(target, probe), reason.message);
        probe = nullptr;
    }
}

static void scan_children(struct target *target)
{
    array_for_each(process, &target->processes)
        (*process)->has_exited = has_exited((*process)->handle);
    AUTO_CLOSE HANDLE snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0);
    PROCESSENTRY32W entry = {.dwSize = sizeof entry};
    for (bool more = Process32FirstW(snapshot, &entry); more;
         more = Process32NextW(snapshot, &entry))
        register_child(target, &entry);
}

static uint64_t get_next_scan_ns(uint64_t start_ns, uint64_t interval_ns)
{
    uint64_t cost_ns = get_monotonic_ns() - start_ns;
    /* Cap the interval, since a scan may be slow only because it was preempted. */
    return start_ns + MAX(interval_ns, MIN(cost_ns * SCAN_INTERVAL_FACTOR, 25 * interval_ns));
}

void target_scan_processes(struct target *target, uint64_t now_ns)
{
    if (now_ns >= target->children_due_ns) {
        scan_children(target);
        target->children_due_ns = get_next_scan_ns(now_ns, CHILDREN_INTERVAL_NS);
    } else if (now_ns < target->threads_due_ns) {
        return;
    }
    uint64_t start_ns = get_monotonic_ns();
    array_for_each(process, &target->processes)
        if ((*process)->sampled)
            scan_threads(target, *process, now_ns);
    target->threads_due_ns = get_next_scan_ns(start_ns, THREADS_INTERVAL_NS);
}

void target_init(struct target *target, const struct options *options,
                 struct profile_builder *builder, HANDLE root, bool is_preexisting)
{
    *target = (struct target){.options = options,
                              .builder = builder,
                              .started_unix_ns = is_preexisting ? get_unix_time_ns() : 0};
    add_process(target, root);
}

static void remove_threads(struct target_process *process, bool all)
{
    for (uint32_t id = (uint32_t)process->threads.count; id-- > 0;) {
        struct target_thread *thread = process->threads.items[id].thread;
        if (!all && !thread->has_exited)
            continue;
        CloseHandle(thread->handle);
        free(thread);
        table_remove(&process->threads, id);
    }
}

static void remove_process(struct target *target, size_t index)
{
    struct target_process *process = target->processes.items[index];
    remove_threads(process, true);
    table_deinit(&process->threads);
    images_deinit(&process->images);
    if (index)
        CloseHandle(process->handle);
    free(process);
    array_remove(&target->processes, index);
}

void target_remove_exited(struct target *target)
{
    for (size_t i = target->processes.count; i-- > 0;) {
        struct target_process *process = target->processes.items[i];
        remove_threads(process, false);
        images_free_unloaded(&process->images);
        if (i && process->has_exited)
            remove_process(target, i);
    }
}

void target_deinit(struct target *target)
{
    while (target->processes.count)
        remove_process(target, target->processes.count - 1);
    array_deinit(&target->processes);
}
