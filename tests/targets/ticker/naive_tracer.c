/* naive_tracer COMMAND...: stops and continues every thread 4,000 times a second without restarting
 * system calls. A negative control: a target must detect this tracer. */
#include "target.h"

#include <dirent.h>
#include <sys/ptrace.h>

static void stop_and_continue(pid_t target, pid_t thread)
{
    int status;
    if (ptrace(PTRACE_SEIZE, thread, 0, 0) != 0)
        return;
    ptrace(PTRACE_INTERRUPT, thread, 0, 0);
    /* If the process exits meanwhile, waitpid may return any of its threads. */
    for (pid_t waited_tid; (waited_tid = waitpid(-1, &status, __WALL)) > 0;) {
        if (waited_tid == target && !WIFSTOPPED(status))
            exit(status != 0);
        if (waited_tid == thread)
            break;
    }
    ptrace(PTRACE_DETACH, thread, 0, 0);
}

int main(int argc, char **argv)
{
    CHECK(argc > 1);
    pid_t target = fork();
    if (target == 0)
        CHECK(execvp(argv[1], argv + 1) == 0);
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task", target);
    int status;
    while (waitpid(target, &status, WNOHANG) == 0) {
        sleep_ns(250 * US);
        DIR *threads = opendir(path);
        CHECK(threads);
        for (struct dirent *entry; (entry = readdir(threads));)
            stop_and_continue(target, (pid_t)strtol(entry->d_name, NULL, 10));
        closedir(threads);
    }
    return status != 0;
}
