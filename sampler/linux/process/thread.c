#include "sampler/linux/process/thread.h"

#include "sampler/linux/process/registry.h"

#include <errno.h>
#include <unistd.h>

/* Most short-lived threads are read fewer times than this. */
constexpr unsigned READS_BEFORE_CACHING = 3;
/* With fewer spare descriptors than this, only active threads cache theirs. */
constexpr long SCARCE_FD_COUNT = 320;

struct target_thread *thread_create(struct target_process *process, pid_t tid, bool is_preexisting)
{
    const struct target *target = process->target;
    struct target_thread *thread = allocate(1, sizeof *thread);
    struct schedstat schedstat;
    thread->process = process;
    thread->tid = tid;
    thread->is_selected = options_is_thread_selected(target->options, tid);
    thread->records_waits = target->options->wall;
    thread->last_run_ns = is_preexisting ? 0 : get_monotonic_ns();
    thread->recorded = (struct recorded_thread){.pid = process->pid, .tid = tid};
    if (is_preexisting && thread_read_schedstat(thread, &schedstat))
        accounting_skip_thread_history(thread, schedstat.run_ns);
    for (size_t owner = 0; owner < SLOT_OWNER_COUNT; owner++)
        if (target->slot_ops[owner].create_thread_state)
            thread->slots[owner] = target->slot_ops[owner].create_thread_state(thread);
    return thread;
}

void thread_destroy(void *object)
{
    struct target_thread *thread = object;
    struct target *target = thread->process->target;
    for (size_t owner = 0; owner < SLOT_OWNER_COUNT; owner++)
        if (target->slot_ops[owner].destroy_thread_state)
            target->slot_ops[owner].destroy_thread_state(thread);
        else
            free(thread->slots[owner]);
    for (size_t file = 0; file < THREAD_FILE_COUNT; file++)
        if (thread->files[file] > 0) {
            close(thread->files[file]);
            target->spare_fds++;
        }
    free(thread);
}

void thread_set_name(struct target_thread *thread, struct profile_builder *builder,
                     const char *name, uint64_t time_ns)
{
    struct target_process *process = thread->process;
    if (time_ns < thread->name_time_ns)
        return;
    thread->name_time_ns = time_ns;
    if (thread->tid == process->pid && strcmp(process->name, name) != 0)
        snprintf(process->name, sizeof process->name, "%s", name);
    builder_rename_thread(builder, &thread->recorded, name, process->name);
}

void thread_refresh_name(struct target_thread *thread, struct profile_builder *builder)
{
    struct task_stat stat;
    uint64_t time_ns = get_monotonic_ns();
    if (!thread_read_stat(thread, &stat)) {
        const char *name = *thread->recorded.name ? thread->recorded.name : thread->process->name;
        snprintf(stat.name, sizeof stat.name, "%s", name);
        time_ns = thread->name_time_ns;
    }
    thread_set_name(thread, builder, stat.name, time_ns);
    struct target_process *process = thread->process;
    if (!thread->is_gone)
        process_title_refresh(&process->title, process->pid, process->name);
    builder_set_process_title(builder, &thread->recorded, process->title.text);
}

/* Returns a cached descriptor for the file, or 0. It still refers to this thread after the ID has
 * been reused, and reading it is several times cheaper than opening the path. */
static int get_cached_file(struct target_thread *thread, enum thread_file file, const char *name)
{
    struct target *target = thread->process->target;
    int fd = thread->files[file], unopened = 0;
    if (fd || ++thread->read_count < READS_BEFORE_CACHING || target->spare_fds <= 0)
        return fd;
    if (target->spare_fds < SCARCE_FD_COUNT && !thread_is_active(thread, get_monotonic_ns()))
        return 0;
    fd = proc_open("%d/task/%d/%s", thread->process->pid, thread->tid, name);
    if (fd > 0 && atomic_compare_exchange_strong(&thread->files[file], &unopened, fd))
        target->spare_fds--;
    else if (fd >= 0)
        close(fd);
    return thread->files[file];
}

static bool read_thread_file(struct target_thread *thread, enum thread_file file, char *text,
                             size_t size)
{
    static const char *const names[THREAD_FILE_COUNT] = {"schedstat", "stat", "syscall", "sched"};
    if (thread->is_gone)
        return false;
    int fd = get_cached_file(thread, file, names[file]);
    errno = 0;
    if (fd ? proc_read(fd, text, size)
           : proc_read_path(text, size, "%d/task/%d/%s", thread->process->pid, thread->tid,
                            names[file]))
        return true;
    if (errno == ESRCH || errno == ENOENT)
        thread->is_gone = true;
    return false;
}

bool thread_read_schedstat(struct target_thread *thread, struct schedstat *schedstat)
{
    char text[80];
    return read_thread_file(thread, FILE_SCHEDSTAT, text, sizeof text) &&
           parse_schedstat(text, schedstat);
}

bool thread_read_stat(struct target_thread *thread, struct task_stat *stat)
{
    char text[1280];
    return read_thread_file(thread, FILE_STAT, text, sizeof text) && parse_task_stat(text, stat);
}

bool thread_read_switch_time(struct target_thread *thread, uint64_t *switch_ns)
{
    char text[SCHED_TEXT_BYTES];
    return read_thread_file(thread, FILE_SCHED, text, sizeof text) &&
           parse_switch_time(text, switch_ns);
}

bool thread_read_blocked_call(struct target_thread *thread, struct blocked_call *call)
{
    char text[256];
    return read_thread_file(thread, FILE_SYSCALL, text, sizeof text) &&
           parse_blocked_call(text, call);
}
