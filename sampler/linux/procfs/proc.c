#include "sampler/linux/procfs/proc.h"

#include "common/base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <sys/statfs.h>
#include <sys/uio.h>
#include <unistd.h>

/* On failure *text becomes nullptr, and stays so. */
static uint64_t parse_number(const char **text, int base)
{
    char *end = nullptr;
    uint64_t value = *text ? strtoull(*text, &end, base) : 0;
    *text = end == *text ? nullptr : end;
    return value;
}

static void skip_separators(const char **text, char separator, int count)
{
    const char *next = *text;
    while (next && count > 0 && *next)
        count -= *next++ == separator;
    *text = count ? nullptr : next;
}

bool parse_schedstat(const char *text, struct schedstat *schedstat)
{
    schedstat->run_ns = parse_number(&text, 10);
    schedstat->queued_ns = parse_number(&text, 10);
    schedstat->timeslice_count = parse_number(&text, 10);
    return text;
}

bool parse_task_stat(const char *text, struct task_stat *stat)
{
    /* The name may contain any character, including parentheses. */
    const char *open = strchr(text, '('), *close = strrchr(text, ')');
    if (!open || !close || close < open || !close[1] || !close[2])
        return false;
    size_t length = MIN((size_t)(close - open - 1), sizeof stat->name - 1);
    memcpy(stat->name, open + 1, length);
    stat->name[length] = '\0';
    stat->state = close[2];
    text = close + 3;
    stat->parent = (pid_t)parse_number(&text, 10); /* field 4 in proc(5) */
    skip_separators(&text, ' ', 10 - 4);
    stat->page_faults = parse_number(&text, 10);
    stat->children_page_faults = parse_number(&text, 10);
    stat->page_faults += parse_number(&text, 10);
    stat->children_page_faults += parse_number(&text, 10);
    stat->user_ticks = parse_number(&text, 10);
    stat->system_ticks = parse_number(&text, 10);
    stat->children_ticks = parse_number(&text, 10);
    stat->children_ticks += parse_number(&text, 10);
    skip_separators(&text, ' ', 22 - 17);
    stat->start_ticks = parse_number(&text, 10);
    skip_separators(&text, ' ', 28 - 22);
    stat->may_be_32_bit = parse_number(&text, 10) <= UINT32_MAX; /* startstack */
    skip_separators(&text, ' ', 39 - 28);
    stat->cpu = (int)(parse_number(&text, 10) & INT32_MAX);
    stat->real_time_priority = (int)(parse_number(&text, 10) & INT32_MAX);
    return text;
}

/* `label` starts with a newline, which the kernel escapes in the name. */
static const char *find_label_value(const char *text, const char *label)
{
    const char *found = strstr(text, label);
    return found ? found + strlen(label) : nullptr;
}

static uint64_t parse_last_number_on_line(const char *text, const char *label)
{
    uint64_t value = 0;
    for (text = find_label_value(text, label); text && *text == '\t';)
        value = parse_number(&text, 10);
    return value;
}

bool parse_task_status(const char *text, struct task_status *status)
{
    const char *name = find_label_value(text, "Name:\t");
    const char *uids = find_label_value(text, "\nUid:"), *gids = find_label_value(text, "\nGid:");
    if (!name)
        return false;
    snprintf(status->name, sizeof status->name, "%.*s", (int)strcspn(name, "\n"), name);
    status->pid = (pid_t)parse_last_number_on_line(text, "\nTgid:");
    status->parent = (pid_t)parse_last_number_on_line(text, "\nPPid:");
    status->tracer = (pid_t)parse_last_number_on_line(text, "\nTracerPid:");
    status->inner_pid = (pid_t)parse_last_number_on_line(text, "\nNStgid:");
    status->inner_tid = (pid_t)parse_last_number_on_line(text, "\nNSpid:");
    status->no_new_privileges = parse_last_number_on_line(text, "\nNoNewPrivs:");
    status->uid = (uid_t)parse_number(&uids, 10);
    status->effective_uid = (uid_t)parse_number(&uids, 10);
    status->gid = (gid_t)parse_number(&gids, 10);
    status->effective_gid = (gid_t)parse_number(&gids, 10);
    return status->pid > 0 && uids && gids;
}

bool parse_blocked_call(const char *text, struct blocked_call *call)
{
    *call = (struct blocked_call){.number = (long)parse_number(&text, 10)};
    for (size_t i = 0; call->number >= 0 && i < COUNT_OF(call->arguments); i++)
        call->arguments[i] = parse_number(&text, 16);
    call->sp = parse_number(&text, 16);
    call->pc = parse_number(&text, 16);
    return text && call->pc;
}

bool parse_switch_time(const char *text, uint64_t *switch_ns)
{
    /* The label is padded to a width that no thread name, in the first line, can imitate. */
    text = find_label_value(text, "\nse.exec_start    ");
    skip_separators(&text, ':', 1);
    *switch_ns = parse_number(&text, 10) * NS_PER_MS;
    skip_separators(&text, '.', 1);
    *switch_ns += parse_number(&text, 10);
    return text;
}

bool strip_deleted_suffix(char *path)
{
    static const char suffix[] = " (deleted)";
    bool has_suffix = text_ends_with(path, suffix);
    if (has_suffix)
        path[strlen(path) - strlen(suffix)] = '\0';
    return has_suffix;
}

bool parse_mapping(char *line, struct mapping *mapping)
{
    *strchrnul(line, '\n') = '\0';
    mapping->deleted = strip_deleted_suffix(line);
    const char *text = line;
    mapping->start = parse_number(&text, 16);
    skip_separators(&text, '-', 1);
    mapping->end = parse_number(&text, 16);
    if (!text || strnlen(text, 6) < 6)
        return false;
    mapping->executable = text[3] == 'x';
    text += 5;
    mapping->file_offset = parse_number(&text, 16);
    skip_separators(&text, ' ', 2);
    mapping->inode = parse_number(&text, 10);
    mapping->path = text ? text + strspn(text, " ") : nullptr;
    return text && mapping->start < mapping->end;
}

static int open_formatted_path(const char *format, va_list arguments)
{
    char path[128] = "/proc/";
    vsnprintf(path + strlen(path), sizeof path - strlen(path), format, arguments);
    return open(path, O_RDONLY | O_CLOEXEC);
}

int proc_open(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int fd = open_formatted_path(format, arguments);
    va_end(arguments);
    return fd;
}

bool proc_read(int fd, char *text, size_t size)
{
    ssize_t length = pread(fd, text, size - 1, 0);
    text[MAX(length, 0)] = '\0';
    return length > 0;
}

bool proc_read_path(char *text, size_t size, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int fd = open_formatted_path(format, arguments);
    va_end(arguments);
    if (fd < 0)
        return false;
    bool has_text = proc_read(fd, text, size);
    close(fd);
    return has_text;
}

bool proc_read_status(pid_t tid, struct task_status *status)
{
    char text[8192];
    if (!proc_read_path(text, sizeof text, "%d/status", tid) || !parse_task_status(text, status))
        return false;
    /* A kernel without PID namespaces omits these fields. */
    status->inner_pid = status->inner_pid ? status->inner_pid : status->pid;
    status->inner_tid = status->inner_tid ? status->inner_tid : tid;
    return true;
}

bool proc_read_process_stat(pid_t pid, struct task_stat *stat)
{
    char text[1280];
    return proc_read_path(text, sizeof text, "%d/stat", pid) && parse_task_stat(text, stat);
}

void proc_list_ids(const char *directory, id_array *ids)
{
    DIR *entries = opendir(directory);
    for (struct dirent *entry; entries && (entry = readdir(entries));) {
        const char *name = entry->d_name;
        uint32_t id = (uint32_t)parse_number(&name, 10);
        if (id)
            array_push(ids, id);
    }
    if (entries)
        closedir(entries);
}

void proc_list_threads(pid_t pid, id_array *tids)
{
    AUTO_FREE char *directory = string_format("/proc/%d/task", pid);
    proc_list_ids(directory, tids);
}

bool proc_test_live_thread(pid_t pid, bool (*predicate)(pid_t tid))
{
    AUTO_ARRAY id_array tids = {};
    proc_list_threads(pid, &tids);
    array_for_each(tid, &tids) {
        struct task_stat stat;
        if (!proc_read_process_stat((pid_t)*tid, &stat) || stat.state == 'Z')
            continue;
        bool result = predicate((pid_t)*tid);
        if (result || errno != ESRCH)
            return result;
    }
    errno = ESRCH;
    return false;
}

long proc_read_kernel_setting(const char *name)
{
    char text[32] = "0";
    proc_read_path(text, sizeof text, "sys/kernel/%s", name);
    return strtol(text, nullptr, 10);
}

/* lxcfs mounts a file over /proc/loadavg that has the ID of another PID namespace. ns_last_pid is
 * the second choice, because it needs CONFIG_CHECKPOINT_RESTORE. */
int proc_open_last_pid(void)
{
    struct statfs file_system;
    int fd = proc_open("loadavg");
    if (fd >= 0 && fstatfs(fd, &file_system) == 0 && file_system.f_type == PROC_SUPER_MAGIC)
        return fd;
    if (fd >= 0)
        close(fd);
    return proc_open("sys/kernel/ns_last_pid");
}

pid_t proc_read_last_pid(int last_pid_fd)
{
    char text[128];
    if (!proc_read(last_pid_fd, text, sizeof text))
        return 0;
    const char *space = strrchr(text, ' '), *last = space ? space : text;
    return (pid_t)parse_number(&last, 10);
}

unsigned proc_read_runnable_count(int loadavg_fd)
{
    char buffer[128];
    const char *text = proc_read(loadavg_fd, buffer, sizeof buffer) ? buffer : nullptr;
    skip_separators(&text, ' ', 3);
    return (unsigned)parse_number(&text, 10);
}

uint64_t proc_read_idle_ns(int uptime_fd)
{
    char buffer[64];
    const char *text = proc_read(uptime_fd, buffer, sizeof buffer) ? buffer : nullptr;
    skip_separators(&text, ' ', 1);
    uint64_t idle_ns = parse_number(&text, 10) * NS_PER_SECOND;
    skip_separators(&text, '.', 1);
    return idle_ns + parse_number(&text, 10) * 10 * NS_PER_MS;
}

int64_t proc_read_monotonic_offset_ns(void)
{
    char buffer[256];
    const char *text = proc_read_path(buffer, sizeof buffer, "self/timens_offsets")
                           ? find_label_value(buffer, "monotonic")
                           : nullptr;
    /* The seconds may be negative, which wraps correctly. */
    uint64_t offset_ns = parse_number(&text, 10) * NS_PER_SECOND;
    return (int64_t)(offset_ns + parse_number(&text, 10));
}

size_t proc_visit_mappings(pid_t tid, mapping_visitor *visit, void *context)
{
    char buffer[16384];
    int fd = proc_open("%d/maps", tid);
    AUTO_FCLOSE FILE *file = fd < 0 ? nullptr : fdopen(fd, "r");
    AUTO_FREE char *line = nullptr;
    size_t capacity = 0, count = 0;
    if (!file)
        return 0;
    setvbuf(file, buffer, _IOFBF, sizeof buffer);
    for (struct mapping mapping = {}; getline(&line, &capacity, file) > 0; count++)
        if (parse_mapping(line, &mapping))
            visit(context, &mapping);
    return count;
}

bool read_target_memory(pid_t tid, uint64_t runtime_addr, void *bytes, size_t size)
{
    struct iovec local = {bytes, size}, remote = {(void *)runtime_addr, size};
    return process_vm_readv(tid, &local, 1, &remote, 1, 0) == (ssize_t)size;
}

bool write_target_memory(pid_t tid, uint64_t runtime_addr, const void *bytes, size_t size)
{
    struct iovec local = {(void *)bytes, size}, remote = {(void *)runtime_addr, size};
    return process_vm_writev(tid, &local, 1, &remote, 1, 0) == (ssize_t)size;
}
