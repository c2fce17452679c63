#include "sampler/linux/app/top.h"

#include "common/os/os.h"
#include "sampler/linux/procfs/resource_limits.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

bool viewer_init(struct viewer *viewer, struct options *options, struct error *error)
{
    *viewer = (struct viewer){};
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return fail(error, "`top` needs a terminal; use `csamp -p %u` and csamp-report",
                    options->pid);
    viewer->messages = fdopen(memfd_create("messages", MFD_CLOEXEC), "r");
    if (!viewer->messages)
        return fail(error, "memfd_create failed: %s; %s", strerror(errno),
                    limits_get_advice(errno));
    if (options->output_was_given && !options_is_output_discarded(options))
        return true;
    if (!temp_directory_init(&viewer->temporary, error))
        return false;
    options->output_path = viewer->temporary.path;
    options->symbolize = false;
    options->quiet = true;
    return true;
}

void viewer_start(struct viewer *viewer, const struct options *options,
                  const struct signal_state *signal_state)
{
    AUTO_FREE char *program = resolve_program_relative_path("csamp-report");
    AUTO_ARRAY ARRAY(const char *) command = {};
    array_append(&command, ((const char *[]){program, "--tui"}), 2);
    if (options->last_seconds)
        array_append(&command, ((const char *[]){"--last", options->last_seconds}), 2);
    array_append(&command, ((const char *[]){"--", options->output_path, nullptr}), 3);
    struct launch launch = {.command = (char **)command.items, .signal_state = signal_state};
    struct error error;
    int status;
    viewer->failed = !command_launch(&launch, &viewer->pid, &status, &error);
    if (viewer->failed)
        log_message("%s", error.message);
}

bool viewer_is_running(struct viewer *viewer)
{
    int status;
    if (viewer->pid && waitpid(viewer->pid, &status, WNOHANG) == viewer->pid) {
        viewer->failed = WIFEXITED(status) && WEXITSTATUS(status) && WEXITSTATUS(status) < 128;
        viewer->pid = 0;
    }
    return viewer->pid;
}

void viewer_deinit(struct viewer *viewer)
{
    char line[4096];
    if (viewer->messages && fseek(viewer->messages, 0, SEEK_SET) == 0)
        while (fgets(line, sizeof line, viewer->messages))
            fputs(line, stderr);
    fclose_indirect(&viewer->messages);
    temp_directory_deinit(&viewer->temporary);
}
