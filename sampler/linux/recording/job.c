#include "sampler/linux/recording/job.h"

#include "common/os/os.h"
#include "sampler/linux/procfs/resource_limits.h"
#include "sampler/linux/recording/stop_signal.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

/* The job may start its program only after a signal was sent. */
constexpr uint64_t INTERRUPT_INTERVAL_NS = 20 * NS_PER_MS;

/* A job must not keep a socket or pipe open after the recorder has closed it. */
static void close_non_regular_fds(int kept_fd)
{
    AUTO_ARRAY id_array fds = {0};
    struct stat status;
    proc_list_ids("/proc/self/fd", &fds);
    array_for_each(fd, &fds)
        if (*fd > STDERR_FILENO && (int)*fd != kept_fd && fstat((int)*fd, &status) == 0 &&
            !S_ISREG(status.st_mode))
            close((int)*fd);
}

[[noreturn]] static void run_job_function(job_function *function, void *context, int result_fd)
{
    struct job_result result = {0};
    setpgid(0, 0);
    prctl(PR_SET_NAME, "csamp-job");
    close_non_regular_fds(result_fd);
    result.outcome = function(context, &result.error);
    _exit(write(result_fd, &result, sizeof result) < 0);
}

bool job_start(struct job *job, job_function *function, void *context,
               struct binary_cache *binaries, struct error *error)
{
    int pipe_fds[2];
    if (pipe2(pipe_fds, O_CLOEXEC | O_NONBLOCK) != 0)
        return fail(error, "cannot create a pipe: %s; %s", strerror(errno),
                    limits_get_advice(errno));
    /* Hold the lock across fork, or the child could inherit it from a ticker thread that does not
     * exist there. */
    if (binaries)
        pthread_mutex_lock(&binaries->lock);
    pid_t pid = fork();
    int fork_errno = errno;
    if (binaries)
        pthread_mutex_unlock(&binaries->lock);
    if (pid == 0)
        run_job_function(function, context, pipe_fds[1]);
    close(pipe_fds[1]);
    if (pid < 0) {
        close(pipe_fds[0]);
        return fail(error, "cannot fork a job process: %s; %s", strerror(fork_errno),
                    limits_get_advice(fork_errno));
    }
    setpgid(pid, pid);
    *job = (struct job){pid, pipe_fds[0]};
    return true;
}

struct pollfd job_get_poll_fd(const struct job *job)
{
    return (struct pollfd){.fd = job->pid ? job->result_fd : -1, .events = POLLIN};
}

/* The worker reaps the process together with other orphans. */
bool job_collect_result(struct job *job, struct job_result *result)
{
    ssize_t size = job->pid ? read(job->result_fd, result, sizeof *result) : -1;
    if (size < 0)
        return false;
    if (size != sizeof *result)
        *result = (struct job_result){JOB_FAILED, {"a csamp-job process was killed; try again"}};
    close(job->result_fd);
    *job = (struct job){0};
    return true;
}

void job_wait_interruptibly(const struct job *job)
{
    struct pollfd poll_fd = job_get_poll_fd(job);
    while (job->pid && !poll_fd.revents) {
        bool is_interrupted = stop_signal_is_interrupted();
        if (is_interrupted)
            kill(-job->pid, SIGINT);
        stop_signal_poll(&poll_fd, 1,
                         is_interrupted ? get_monotonic_ns() + INTERRUPT_INTERVAL_NS : NEVER);
    }
}

void job_cancel(struct job *job)
{
    struct job_result result;
    if (!job->pid || job_collect_result(job, &result))
        return;
    kill(-job->pid, SIGKILL);
    close(job->result_fd);
    *job = (struct job){0};
}
