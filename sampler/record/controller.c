#include "sampler/record/controller.h"

/* Slightly under a second, so that a kill loses at most one second of samples. */
constexpr uint64_t FLUSH_INTERVAL_NS = 950 * NS_PER_MS;
/* --keep-last drops entire ring segments, so it exceeds its span by at most one segment. */
constexpr unsigned RING_SEGMENT_COUNT = 20;
/* A daemon starts an epoch after this many flushes, to free exited threads and unloaded libraries.
 */
constexpr unsigned DAEMON_EPOCH_FLUSHES = 60;

bool controller_init(struct recording_controller *controller, const struct options *options,
                     struct backend *backend, struct store_settings settings, struct error *error)
{
    *controller = (struct recording_controller){.options = options,
                                                .backend = backend,
                                                .start_ns = NEVER,
                                                .flush_ns = NEVER,
                                                .checkpoint_ns = NEVER,
                                                .end_ns = NEVER};
    builder_init(&controller->builder, options->period_ns, options_get_bucket_bytes(options));
    if (!store_init(&controller->store, options, &controller->builder, settings, error))
        return false;
    controller->builder.span_start_ns = controller->store.first.time_ns;
    return true;
}

void controller_deinit(struct recording_controller *controller)
{
    if (!controller->options)
        return;
    store_deinit(&controller->store);
    builder_deinit(&controller->builder);
    *controller = (struct recording_controller){};
}

/* Returns 0 if the recording has no periodic checkpoints. */
static uint64_t get_checkpoint_interval_ns(const struct options *options)
{
    if (options->keep_last_ns)
        return MAX(options->keep_last_ns / RING_SEGMENT_COUNT, MIN_WINDOW_NS);
    return options->every_ns;
}

static void start_sampling(struct recording_controller *controller, bool is_preexisting)
{
    const struct options *options = controller->options;
    builder_begin_epoch(&controller->builder);
    controller->backend->ops->start(controller->backend, controller->pid, is_preexisting);
    uint64_t now_ns = get_monotonic_ns(), interval_ns = get_checkpoint_interval_ns(options);
    controller->recording = true;
    controller->start_ns = NEVER;
    controller->flush_ns = now_ns + FLUSH_INTERVAL_NS;
    controller->checkpoint_ns = interval_ns ? now_ns + interval_ns : NEVER;
    controller->end_ns = options->duration_ns ? now_ns + options->duration_ns : NEVER;
}

bool controller_begin(struct recording_controller *controller, int pid, struct error *error)
{
    controller->pid = pid;
    const struct options *options = controller->options;
    if (!options->paused)
        controller->start_ns = controller->store.first.time_ns;
    /* Start before publishing: a script may wait for the file to learn that csamp has attached. */
    if (!options->command && !options->paused && !options->delay_ns)
        start_sampling(controller, true);
    if (store_publish(&controller->store, error))
        return true;
    controller_stop(controller);
    return false;
}

static void update_failure_state(struct recording_controller *controller, bool succeeded)
{
    controller->failed |= !succeeded;
    controller->is_finished |= !succeeded;
}

static void append_to_store(struct recording_controller *controller)
{
    if (!controller->failed)
        update_failure_state(controller, store_append(&controller->store, &controller->failure));
}

static void flush_backend(struct recording_controller *controller, bool is_final)
{
    if (!controller->recording)
        return;
    controller->flush_ns = get_monotonic_ns() + FLUSH_INTERVAL_NS;
    controller->backend->ops->flush(controller->backend, is_final);
    append_to_store(controller);
}

static void begin_epoch(struct recording_controller *controller)
{
    if (controller->recording)
        controller->backend->ops->begin_epoch(controller->backend);
}

void controller_flush(struct recording_controller *controller)
{
    flush_backend(controller, false);
    bool is_due =
        controller->options->daemon && ++controller->flush_count % DAEMON_EPOCH_FLUSHES == 0;
    if (is_due || builder_needs_new_epoch(&controller->builder))
        begin_epoch(controller);
}

static struct checkpoint create_checkpoint(struct recording_controller *controller, bool is_final)
{
    flush_backend(controller, is_final);
    begin_epoch(controller);
    return store_create_checkpoint(&controller->store);
}

struct checkpoint controller_create_checkpoint(struct recording_controller *controller)
{
    return create_checkpoint(controller, true);
}

void controller_stop(struct recording_controller *controller)
{
    controller->start_ns = controller->flush_ns = controller->end_ns = NEVER;
    if (!controller->recording)
        return;
    controller->recording = false;
    controller->backend->ops->stop(controller->backend);
    append_to_store(controller);
}

/* Writes the store's contents to `path` as one --every window. */
static bool finish_window(struct recording_controller *controller, const char *path,
                          struct error *error)
{
    if (!store_finish(&controller->store, path, error))
        return false;
    controller->backend->ops->add_window(controller->backend, path);
    return true;
}

/* Drops the samples before `checkpoint`. With --every, writes them to a window first. */
static bool rotate_store(struct recording_controller *controller,
                         const struct checkpoint *checkpoint)
{
    struct store *store = &controller->store;
    struct error *failure = &controller->failure;
    /* A ring in memory needs no path until it is written. */
    if (!controller->failed && !controller->options->keep_last_ns)
        update_failure_state(controller, store_restore_output(store, failure));
    bool has_window = controller->options->every_ns && store_get_health(store).span_ns;
    AUTO_FREE char *path = has_window ? store_format_window_path(store) : nullptr;
    if (!controller->failed)
        update_failure_state(controller,
                             (!has_window || finish_window(controller, path, failure)) &&
                                 store_drop_before(store, checkpoint, failure));
    return !controller->failed;
}

bool controller_restart(struct recording_controller *controller, struct error *error)
{
    controller_stop(controller);
    struct checkpoint checkpoint = store_create_checkpoint(&controller->store);
    checkpoint.time_ns = get_monotonic_ns();
    if (!rotate_store(controller, &checkpoint))
        return fail(error, "%s", controller->failure.message);
    start_sampling(controller, true);
    return true;
}

static void create_periodic_checkpoint(struct recording_controller *controller, uint64_t now_ns)
{
    uint64_t interval_ns = get_checkpoint_interval_ns(controller->options);
    struct checkpoint checkpoint = create_checkpoint(controller, false);
    /* Advance by multiples of the interval, so that windows do not drift. */
    controller->checkpoint_ns +=
        ((now_ns - controller->checkpoint_ns) / interval_ns + 1) * interval_ns;
    if (!controller->recording)
        controller->checkpoint_ns = NEVER;
    if (controller->options->every_ns)
        rotate_store(controller, &checkpoint);
}

uint64_t controller_poll(struct recording_controller *controller)
{
    const struct options *options = controller->options;
    struct backend *backend = controller->backend;
    uint64_t now_ns = get_monotonic_ns();
    if (now_ns >= controller->start_ns) {
        start_sampling(controller, !options->command || options->delay_ns);
        now_ns = get_monotonic_ns();
    }
    controller->is_finished |= now_ns >= controller->end_ns;
    if (controller->is_finished)
        return 0;
    if (now_ns >= controller->checkpoint_ns)
        create_periodic_checkpoint(controller, now_ns);
    if (now_ns >= controller->flush_ns)
        controller_flush(controller);
    uint64_t due_ns[] = {
        controller->recording ? backend->ops->poll(backend, now_ns) : NEVER,
        controller->start_ns,
        controller->flush_ns,
        controller->checkpoint_ns,
        controller->end_ns,
    };
    uint64_t earliest_ns = controller->is_finished ? 0 : NEVER;
    for (size_t i = 0; i < COUNT_OF(due_ns); i++)
        earliest_ns = MIN(earliest_ns, due_ns[i]);
    return earliest_ns;
}

static bool write_profile(struct recording_controller *controller, struct error *outcome)
{
    const struct options *options = controller->options;
    struct store *store = &controller->store;
    store_create_checkpoint(store);
    if (store_discard_if_empty(store)) {
        error_set(outcome, "no samples were left to write");
        return true;
    }
    if (!store_restore_output(store, outcome))
        return false;
    AUTO_FREE char *health = store_format_health(store);
    AUTO_FREE char *window_path = options->every_ns ? store_format_window_path(store) : nullptr;
    if (!(window_path ? finish_window(controller, window_path, outcome)
                      : store_finish(store, store->output_path, outcome)))
        return false;
    bool is_kept = !options_is_output_discarded(options);
    if (is_kept && !window_path && options->symbolize)
        controller->backend->ops->symbolize(controller->backend, store->output_path);
    error_set(outcome, "wrote %s: %s",
              is_kept && window_path ? window_path : store_get_display_path(store), health);
    return true;
}

bool controller_finish(struct recording_controller *controller, struct error *outcome)
{
    controller_stop(controller);
    *outcome = controller->failure;
    return !controller->failed && write_profile(controller, outcome);
}
