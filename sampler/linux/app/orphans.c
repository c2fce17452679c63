#include "sampler/linux/app/orphans.h"

#include "sampler/linux/process/reaper.h"
#include "sampler/linux/procfs/proc.h"

static void log_orphans(const struct options *options, const id_array *pids)
{
    pid_t pid = (pid_t)pids->items[0];
    struct task_status status;
    AUTO_FREE char *others =
        pids->count > 1 ? string_format(" and %zu more", pids->count - 1) : string_copy("");
    AUTO_FREE char *subject =
        string_format("%s exited and left %s (%d)%s running", options->command[0],
                      proc_read_status(pid, &status) ? status.name : "a process", pid, others);
    if (options->duration_ns)
        log_message("%s; the recording continues until -d ends or no process is left", subject);
    else
        log_message("%s; to record background processes, add -d SECONDS, or use `csamp -p %d`",
                    subject, pid);
}

bool orphans_begin_following(const struct options *options)
{
    AUTO_ARRAY id_array pids = {};
    children_list_orphans(&pids);
    if (pids.count && !options->quiet)
        log_orphans(options, &pids);
    return pids.count && options->duration_ns;
}

bool orphans_are_running(void)
{
    AUTO_ARRAY id_array pids = {};
    children_list_orphans(&pids);
    return pids.count;
}
