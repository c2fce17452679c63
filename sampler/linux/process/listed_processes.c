#include "sampler/linux/process/listed_processes.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

struct listed_process {
    pid_t pid;
    int pidfd;
};

static ARRAY(struct listed_process) listed_processes;

void listed_processes_open(const id_array *pids)
{
    array_for_each(pid, pids) {
        int pidfd = (int)syscall(SYS_pidfd_open, *pid, 0);
        if (pidfd >= 0)
            array_push(&listed_processes, (struct listed_process){(pid_t)*pid, pidfd});
    }
}

static bool is_running(const struct listed_process *process)
{
    return poll(&(struct pollfd){.fd = process->pidfd, .events = POLLIN}, 1, 0) <= 0;
}

bool listed_processes_is_running(pid_t pid)
{
    array_for_each(process, &listed_processes)
        if (process->pid == pid)
            return is_running(process);
    return false;
}

int listed_processes_dup_running(void)
{
    array_for_each(process, &listed_processes)
        if (is_running(process))
            return fcntl(process->pidfd, F_DUPFD_CLOEXEC, 0);
    return -1;
}
