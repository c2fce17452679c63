#include "sampler/linux/recording/incidents.h"

#include "common/base/text.h"
#include "sampler/linux/process/sched_policy.h"
#include "sampler/linux/recording/symbolizer.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

constexpr uint64_t MIN_CHECK_INTERVAL_NS = NS_PER_SECOND;
constexpr uint64_t MIN_DUMP_INTERVAL_NS = 5 * NS_PER_SECOND;
/* Checks use one part in this many of a CPU, unless incidents would then leave the ring unseen. */
constexpr uint64_t CHECK_COST_RATIO = 50;
constexpr uint64_t JOB_POLL_INTERVAL_NS = 50 * NS_PER_MS;
/* A stall that starts this early in a full ring is the remainder of an older one. */
constexpr uint64_t RING_START_TOLERANCE_NS = 20 * NS_PER_MS;
constexpr int JOB_NICE_INCREMENT = 10;

/* The unsaved incidents that one view lists. */
struct incident_list {
    const char *view;
    bool has_ongoing_column;
    size_t count;
    uint64_t first_offset_ns, end_ns, longest_ns;
};

/* Runs csamp-report with `view` on the copy of the ring, and appends its output to `output_fd`. */
static bool run_report(const struct incident_monitor *monitor, const char *view, const char *format,
                       uint64_t from_ns, int output_fd, struct error *error)
{
    AUTO_FREE char *program = resolve_program_relative_path("csamp-report");
    AUTO_FREE char *budget =
        string_format("--budget=%.6f", (double)monitor->controller->options->dump_over_ns / 1e6);
    AUTO_FREE char *from = string_format("--from=%.6f", (double)from_ns / 1e9);
    const char *arguments[] = {program,    view,   budget, from,
                               "--format", format, "--",   monitor->temp_directory.path,
                               nullptr};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output_fd, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    pid_t pid;
    int status = 0;
    int spawn_errno = posix_spawn(&pid, program, &actions, nullptr, (char **)arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (spawn_errno)
        return fail(error, "cannot run %s: %s", program, strerror(spawn_errno));
    return (waitpid(pid, &status, 0) == pid && !status) ||
           fail(error, "csamp-report %s failed with wait status %d", view, status);
}

/* `row` is a CSV row that starts with a number, the start in seconds and the length in
 * milliseconds. For a stall, the next column says whether it is ongoing. */
static void add_incident(const struct incident_monitor *monitor, struct incident_list *list,
                         const char *row)
{
    const struct recording_controller *controller = monitor->controller;
    const char *comma = strchr(row, ',');
    char *rest = nullptr;
    uint64_t offset_ns = comma ? (uint64_t)(strtod(comma + 1, &rest) * 1e9) : 0;
    if (!rest || *rest != ',')
        return;
    uint64_t duration_ns = (uint64_t)(strtod(rest + 1, &rest) * 1e6);
    uint64_t start_ns = controller->store.first.time_ns + offset_ns;
    uint64_t saved_until_ns = monitor->progress->saved_until_ns;
    if (duration_ns <= controller->options->dump_over_ns || start_ns < saved_until_ns ||
        (saved_until_ns && offset_ns < RING_START_TOLERANCE_NS))
        return;
    if (list->has_ongoing_column && text_starts_with(rest, ",true") && !monitor->is_final &&
        duration_ns < controller->options->keep_last_ns / 4) {
        monitor->progress->has_pending_incident = true;
        return;
    }
    list->first_offset_ns = list->count++ ? MIN(list->first_offset_ns, offset_ns) : offset_ns;
    /* The next frame starts at the end of this one, and files round times. */
    list->end_ns = MAX(list->end_ns, start_ns + duration_ns - MIN(NS_PER_MS, duration_ns / 2));
    list->longest_ns = MAX(list->longest_ns, duration_ns);
}

static bool find_incidents(const struct incident_monitor *monitor, struct incident_list *list,
                           struct error *error)
{
    AUTO_FCLOSE FILE *rows = fdopen(memfd_create("incidents", MFD_CLOEXEC), "r");
    if (!rows)
        return fail(error, "memfd_create failed: %s", strerror(errno));
    if (!run_report(monitor, list->view, "csv", 0, fileno(rows), error))
        return false;
    AUTO_FREE char *row = nullptr;
    size_t capacity = 0;
    if (fseek(rows, 0, SEEK_SET) == 0)
        while (getline(&row, &capacity, rows) > 0)
            add_incident(monitor, list, row);
    return true;
}

static bool write_explanation(const struct incident_monitor *monitor,
                              const struct incident_list *lists, size_t list_count,
                              struct error *error)
{
    AUTO_FREE char *path = string_format("%s" EXPLANATION_SUFFIX, monitor->path);
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0)
        return fail(error, "cannot create %s: %s", path, strerror(errno));
    bool written = true;
    for (const struct incident_list *list = lists; list < lists + list_count; list++)
        if (written && list->count)
            written = (!lseek(fd, 0, SEEK_CUR) || dprintf(fd, "\n") > 0) &&
                      run_report(monitor, list->view, "text",
                                 subtract_saturating(list->first_offset_ns, NS_PER_MS), fd, error);
    close(fd);
    return written;
}

static bool write_ring(const struct incident_monitor *monitor, struct error *error)
{
    const char *path = monitor->temp_directory.path;
    AUTO_FCLOSE FILE *file = fopen(path, "wbe");
    return (file && store_write_profile(&monitor->controller->store, file)) ||
           fail(error, "cannot write %s: %s", path, strerror(errno));
}

static bool publish_ring(const struct incident_monitor *monitor, struct error *error)
{
    AUTO_FCLOSE FILE *copy = open_regular_file(monitor->temp_directory.path, error);
    if (!copy)
        return false;
    CLEANUP(output_file_deinit) struct output output;
    return output_file_init(&output, monitor->path, PATH_FROM_OPTION, error) &&
           copy_entire_file(copy, output.atomic_file.file, monitor->path, error) &&
           output_file_publish(&output, error);
}

static uint64_t read_job_cpu_ns(void)
{
    struct rusage usage = {};
    getrusage(RUSAGE_CHILDREN, &usage);
    return read_clock_ns(CLOCK_PROCESS_CPUTIME_ID) +
           (uint64_t)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * NS_PER_SECOND +
           (uint64_t)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * NS_PER_US;
}

static enum job_outcome check_ring(void *context, struct error *error)
{
    const struct incident_monitor *monitor = context;
    const struct options *options = monitor->controller->options;
    struct incident_progress *progress = monitor->progress;
    setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + JOB_NICE_INCREMENT);
    progress->has_pending_incident = progress->has_saved = false;
    if (!write_ring(monitor, error))
        return JOB_FAILED;
    if (options->symbolize)
        run_symbolizer(monitor->temp_directory.path, monitor->binaries, true);
    struct incident_list lists[] = {{.view = "--frames"},
                                    {.view = "--stalls", .has_ongoing_column = true}};
    if ((monitor->controller->builder.has_frames && !find_incidents(monitor, &lists[0], error)) ||
        !find_incidents(monitor, &lists[1], error))
        return JOB_FAILED;
    progress->check_cpu_ns = read_job_cpu_ns();
    if (!lists[0].count && !lists[1].count)
        return JOB_DONE;
    if (!publish_ring(monitor, error))
        return JOB_FAILED;
    progress->has_saved = true;
    progress->saved_until_ns = MAX(lists[0].end_ns, lists[1].end_ns);
    if (!write_explanation(monitor, lists, COUNT_OF(lists), error))
        return JOB_FAILED;
    if (!options->quiet)
        log_message("wrote %s for a %s of %.1f ms; %s" EXPLANATION_SUFFIX " explains it",
                    monitor->path, lists[0].count ? "frame" : "stall",
                    (double)lists[!lists[0].count].longest_ns / 1e6, monitor->path);
    return JOB_DONE;
}

bool incident_monitor_init(struct incident_monitor *monitor,
                           struct recording_controller *controller, struct rotation *rotation,
                           struct error *error)
{
    *monitor = (struct incident_monitor){.controller = controller, .rotation = rotation};
    if (!controller->options->dump_over_ns)
        return true;
    void *shared = mmap(nullptr, sizeof *monitor->progress, PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return fail(error, "--dump-over: mmap failed: %s", strerror(errno));
    monitor->progress = shared;
    monitor->due_ns =
        get_monotonic_ns() + MIN(MIN_CHECK_INTERVAL_NS, controller->options->keep_last_ns / 2);
    return true;
}

void incident_monitor_deinit(struct incident_monitor *monitor)
{
    job_cancel(&monitor->job);
    temp_directory_deinit(&monitor->temp_directory);
    free(monitor->path);
    if (monitor->progress)
        munmap(monitor->progress, sizeof *monitor->progress);
    *monitor = (struct incident_monitor){};
}

/* Logs only the first of consecutive failures. */
static void end_check(struct incident_monitor *monitor, const struct job_result *result)
{
    struct incident_progress *progress = monitor->progress;
    if (result->outcome != JOB_DONE && !monitor->has_failed)
        log_message("--dump-over cannot check for incidents: %s", result->error.message);
    monitor->has_failed = result->outcome != JOB_DONE;
    if (progress->has_saved)
        rotation_add_finished_window(monitor->rotation, monitor->path);
    temp_directory_deinit(&monitor->temp_directory);
    uint64_t interval_ns = MAX(progress->has_saved ? MIN_DUMP_INTERVAL_NS : MIN_CHECK_INTERVAL_NS,
                               progress->check_cpu_ns * CHECK_COST_RATIO);
    progress->has_saved = false;
    monitor->due_ns =
        monitor->checked_ns + MIN(interval_ns, monitor->controller->options->keep_last_ns / 2);
}

static void start_check(struct incident_monitor *monitor, struct binary_cache *binaries)
{
    struct job_result result = {JOB_FAILED, {}};
    monitor->binaries = binaries;
    monitor->checked_ns = get_monotonic_ns();
    free(monitor->path);
    monitor->path = store_format_timed_path(&monitor->controller->store, monitor->checked_ns);
    if (!temp_directory_init(&monitor->temp_directory, &result.error) ||
        !job_start(&monitor->job, check_ring, monitor, binaries, &result.error))
        end_check(monitor, &result);
}

/* Returns false if the target has not run since long enough before the previous check that any
 * stall was already over the threshold then. */
static bool may_have_new_incident(struct incident_monitor *monitor, uint64_t now_ns)
{
    const struct recording_controller *controller = monitor->controller;
    if (monitor->target_cpu_ns != controller->builder.total.cpu_ns)
        monitor->active_ns = now_ns;
    monitor->target_cpu_ns = controller->builder.total.cpu_ns;
    return monitor->active_ns &&
           (monitor->progress->has_pending_incident ||
            monitor->checked_ns < monitor->active_ns + controller->options->dump_over_ns);
}

uint64_t incident_monitor_poll(struct incident_monitor *monitor, struct binary_cache *binaries)
{
    if (!monitor->progress)
        return NEVER;
    uint64_t now_ns = get_monotonic_ns();
    if (now_ns < monitor->due_ns)
        return monitor->due_ns;
    struct job_result result;
    monitor->due_ns = now_ns + JOB_POLL_INTERVAL_NS;
    if (job_collect_result(&monitor->job, &result)) {
        end_check(monitor, &result);
    } else if (!monitor->job.pid) {
        controller_flush(monitor->controller);
        monitor->is_final = !monitor->controller->recording;
        if (may_have_new_incident(monitor, now_ns))
            start_check(monitor, binaries);
        else
            monitor->due_ns =
                now_ns + MIN(MIN_CHECK_INTERVAL_NS, monitor->controller->options->keep_last_ns / 2);
    }
    return monitor->due_ns;
}

static void wait_for_check(struct incident_monitor *monitor)
{
    struct job_result result;
    pid_t pid = monitor->job.pid;
    job_wait_interruptibly(&monitor->job);
    if (!job_collect_result(&monitor->job, &result))
        return;
    /* Reap it, since the worker may exit next. */
    waitpid(pid, nullptr, 0);
    end_check(monitor, &result);
}

void incident_monitor_finish(struct incident_monitor *monitor, struct binary_cache *binaries)
{
    if (!monitor->progress)
        return;
    wait_for_check(monitor);
    monitor->is_final = true;
    if (may_have_new_incident(monitor, get_monotonic_ns()))
        start_check(monitor, binaries);
    wait_for_check(monitor);
}
