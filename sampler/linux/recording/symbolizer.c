#include "sampler/linux/recording/symbolizer.h"

#include "common/os/os.h"
#include "sampler/linux/procfs/resource_limits.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

static bool has_sampled_binary(struct binary_cache *binaries)
{
    LOCK_SCOPE(&binaries->lock);
    array_for_each(binary, &binaries->all)
        if ((*binary)->recorded.epoch)
            return true;
    return false;
}

/* The worker blocks every signal. The symbolizer needs those that interrupt it, and SIGPROF for its
 * CPU time limit. */
static void init_signal_attributes(posix_spawnattr_t *attributes)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGPROF};
    sigset_t blocked, defaulted;
    sigfillset(&blocked);
    sigemptyset(&defaulted);
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        sigdelset(&blocked, signals[i]);
        sigaddset(&defaulted, signals[i]);
    }
    posix_spawnattr_init(attributes);
    posix_spawnattr_setsigmask(attributes, &blocked);
    posix_spawnattr_setsigdefault(attributes, &defaulted);
    posix_spawnattr_setflags(attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
}

void run_symbolizer(const char *path, struct binary_cache *binaries, bool quiet)
{
    if (!binaries || !has_sampled_binary(binaries))
        return;
    ARRAY(char *) arguments = {};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    array_push(&arguments, resolve_program_relative_path("csamp-symbolize"));
    if (quiet)
        array_push(&arguments, string_copy("-q"));
    pthread_mutex_lock(&binaries->lock);
    array_for_each(each, &binaries->all) {
        const struct binary *binary = *each;
        const struct recorded_module *module = &binary->recorded;
        int fds[] = {binary->fd, binary->jitdump_fd};
        const char *paths[] = {module->path, module->jitdump_path};
        for (size_t i = 0; module->epoch && i < COUNT_OF(fds); i++) {
            if (fds[i] < 0)
                continue;
            /* dup2 onto the same descriptor clears FD_CLOEXEC. */
            posix_spawn_file_actions_adddup2(&actions, fds[i], fds[i]);
            array_push(&arguments, string_format("--opened=%d:%" PRIu32 ":%s", fds[i],
                                                 module->row.jit_pid, paths[i]));
        }
    }
    pthread_mutex_unlock(&binaries->lock);
    array_push(&arguments, string_copy("--"));
    array_push(&arguments, string_copy(path));
    array_push(&arguments, nullptr);

    posix_spawnattr_t attributes;
    init_signal_attributes(&attributes);
    pid_t pid;
    int status = 0;
    int spawn_errno =
        posix_spawn(&pid, arguments.items[0], &actions, &attributes, arguments.items, environ);
    if (spawn_errno)
        log_message("%s is not symbolized: cannot run %s: %s; %s", path, arguments.items[0],
                    strerror(spawn_errno),
                    spawn_errno == ENOENT ? "install csamp again" : limits_get_advice(spawn_errno));
    else if (waitpid(pid, &status, 0) == pid && WIFSIGNALED(status))
        log_message("%s is not symbolized: csamp-symbolize was ended by a signal (%s); "
                    "csamp-report reads the names from the binaries that still exist",
                    path, strsignal(WTERMSIG(status)));
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    array_for_each(argument, &arguments)
        free(*argument);
    free(arguments.items);
}

struct symbolizer_arguments {
    const char *path;
    struct binary_cache *binaries;
    bool quiet;
};

static enum job_outcome run_symbolizer_job(void *context, struct error *)
{
    const struct symbolizer_arguments *arguments = context;
    run_symbolizer(arguments->path, arguments->binaries, arguments->quiet);
    return JOB_DONE;
}

bool symbolizer_start_job(struct job *job, const char *path, struct binary_cache *binaries,
                          bool quiet, struct error *error)
{
    struct symbolizer_arguments arguments = {path, binaries, quiet};
    return job_start(job, run_symbolizer_job, &arguments, binaries, error);
}
