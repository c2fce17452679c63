#include "sampler/linux/recording/recorder.h"

#include "sampler/linux/memory/page_faults.h"
#include "sampler/linux/recording/symbolizer.h"

#include <malloc.h>
#include <sys/wait.h>

static struct recorder *get_recorder(struct backend *backend)
{
    static_assert(offsetof(struct recorder, backend) == 0);
    return (struct recorder *)backend;
}

struct binary_cache *controller_get_binaries(struct recording_controller *controller)
{
    struct sampling *sampling = get_recorder(controller->backend)->sampling;
    return sampling ? &sampling->target.binaries : nullptr;
}

const struct rotation *controller_get_rotation(struct recording_controller *controller)
{
    return &get_recorder(controller->backend)->rotation;
}

const struct frame_function *controller_get_frame_function(struct recording_controller *controller)
{
    return &get_recorder(controller->backend)->frame_function;
}

static void destroy_sampling(struct recorder *recorder)
{
    if (recorder->sampling)
        sampling_deinit(recorder->sampling);
    free(recorder->sampling);
    recorder->sampling = nullptr;
}

static void start_sampling(struct backend *backend, pid_t pid, bool is_preexisting)
{
    struct recorder *recorder = get_recorder(backend);
    destroy_sampling(recorder);
    recorder->sampling = allocate(1, sizeof *recorder->sampling);
    sampling_init(recorder->sampling, recorder->controller.options, &recorder->controller.builder,
                  recorder->zone_provider, &recorder->frame_function, recorder->heap_server, pid,
                  is_preexisting);
}

static uint64_t poll_sampling(struct backend *backend, uint64_t now_ns)
{
    return sampling_poll(get_recorder(backend)->sampling, now_ns);
}

static void flush_sampling(struct backend *backend, bool is_final)
{
    sampling_flush(get_recorder(backend)->sampling, is_final);
}

static void begin_epoch(struct backend *backend)
{
    sampling_begin_epoch(get_recorder(backend)->sampling);
}

static void stop_sampling(struct backend *backend)
{
    sampling_stop(get_recorder(backend)->sampling);
}

static void symbolize_profile(struct backend *backend, const char *path)
{
    struct recording_controller *controller = &get_recorder(backend)->controller;
    struct job job = {};
    struct job_result result;
    /* A job has its own process group, so the signal that ended the recording cannot reach it. */
    if (!symbolizer_start_job(&job, path, controller_get_binaries(controller),
                              controller->options->quiet, &result.error)) {
        log_message("%s is not symbolized: %s", path, result.error.message);
        return;
    }
    job_wait_interruptibly(&job);
    /* Reap it, since the worker may exit next. */
    waitpid(job.pid, nullptr, 0);
    job_collect_result(&job, &result);
}

static void add_window(struct backend *backend, const char *path)
{
    rotation_add_window(&get_recorder(backend)->rotation, path);
}

static const struct backend_ops linux_ops = {
    .start = start_sampling,
    .poll = poll_sampling,
    .flush = flush_sampling,
    .begin_epoch = begin_epoch,
    .stop = stop_sampling,
    .symbolize = symbolize_profile,
    .add_window = add_window,
};

/* Returns the command line, or the process name with -p. The caller frees it. */
static char *format_command(const struct options *options)
{
    char text[4096] = "";
    size_t length = 0;
    if (!options->command) {
        proc_read_path(text, sizeof text, "%d/comm", (int)options->pid);
        text[strcspn(text, "\n")] = '\0';
    }
    for (char **argument = options->command; argument && *argument && length < sizeof text;
         argument++)
        length +=
            snprintf(text + length, sizeof text - length, "%s%s", length ? " " : "", *argument);
    return string_copy(text);
}

static bool init_memory_sampling(struct recorder *recorder, const struct options *options,
                                 struct error *error)
{
    if (options->page_faults && !page_faults_check_permission(options, error))
        return false;
    if (!options->heap)
        return true;
    recorder->heap_server = heap_server_create(error);
    if (recorder->heap_server && (options->paused || options->delay_ns))
        heap_server_set_reader(recorder->heap_server, false);
    return recorder->heap_server;
}

bool recorder_init(struct recorder *recorder, const struct options *options, struct error *error)
{
    /* A library's tables are allocated in the arena of the thread that first samples it. With one
     * arena per ticker, each would eventually grow to hold all of them, and never shrink. */
    if (options->daemon || options->every_ns || options->keep_last_ns)
        mallopt(M_ARENA_MAX, 1);
    *recorder = (struct recorder){.backend.ops = &linux_ops};
    if (!frame_function_init(&recorder->frame_function, options, error) ||
        !init_memory_sampling(recorder, options, error))
        return false;
    AUTO_FREE char *command = format_command(options);
    struct store_settings settings = {.output_path = options->output_path,
                                      .command = command,
                                      .engine_name =
                                          options->engine == ENGINE_PERF ? "perf" : "ptrace"};
    if (options_is_output_discarded(options)) {
        if (!temp_directory_init(&recorder->discard_directory, error))
            return false;
        settings.output_path = recorder->discard_directory.path;
    }
    if (!controller_init(&recorder->controller, options, &recorder->backend, settings, error))
        return false;
    recorder->zone_provider = zone_provider_create(options, &recorder->controller.builder);
    rotation_init(&recorder->rotation, options, settings.output_path);
    return incident_monitor_init(&recorder->incidents, &recorder->controller, &recorder->rotation,
                                 error);
}

uint64_t recorder_poll(struct recorder *recorder)
{
    struct recording_controller *controller = &recorder->controller;
    uint64_t due_ns = controller_poll(controller);
    if (controller->is_finished)
        return due_ns;
    due_ns = MIN(due_ns,
                 incident_monitor_poll(&recorder->incidents, controller_get_binaries(controller)));
    return MIN(due_ns, rotation_poll(&recorder->rotation, controller_get_binaries(controller)));
}

bool recorder_finish(struct recorder *recorder, struct error *outcome)
{
    struct recording_controller *controller = &recorder->controller;
    controller_stop(controller);
    zone_provider_destroy(recorder->zone_provider);
    recorder->zone_provider = nullptr;
    incident_monitor_finish(&recorder->incidents, controller_get_binaries(controller));
    bool written = controller_finish(controller, outcome);
    rotation_finish(&recorder->rotation, controller_get_binaries(controller));
    return written;
}

void recorder_deinit(struct recorder *recorder)
{
    zone_provider_destroy(recorder->zone_provider);
    destroy_sampling(recorder);
    heap_server_destroy(recorder->heap_server);
    frame_function_deinit(&recorder->frame_function);
    incident_monitor_deinit(&recorder->incidents);
    rotation_deinit(&recorder->rotation);
    controller_deinit(&recorder->controller);
    temp_directory_deinit(&recorder->discard_directory);
    *recorder = (struct recorder){};
}
