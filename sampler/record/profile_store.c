#include "sampler/record/profile_store.h"

#include "common/base/text.h"

#include <time.h>

static bool is_in_memory(const struct store *store)
{
    return store->options->keep_last_ns;
}

static bool write_bytes(FILE *file, const byte_array *bytes)
{
    return !bytes->count || fwrite(bytes->items, bytes->count, 1, file) == 1;
}

static uint64_t convert_to_unix_ns(uint64_t monotonic_ns)
{
    return get_unix_time_ns() - get_monotonic_ns() + monotonic_ns;
}

static bool write_header(const struct store *store, uint64_t start_ns, FILE *file)
{
    const struct options *options = store->options;
    struct recording recording = {.start_ns = start_ns,
                                  .start_unix_ns = convert_to_unix_ns(start_ns),
                                  .period_ns = options->period_ns,
                                  .bucket_bytes = store->builder->bucket_bytes,
                                  .flags = (options->flat ? 0 : RECORDED_STACKS) |
                                           (options->wall ? RECORDED_WALL : 0) |
                                           (options->heap ? RECORDED_HEAP : 0) |
                                           (options->page_faults ? RECORDED_PAGE_FAULTS : 0)};
    CLEANUP(pr0f_writer_deinit) struct pr0f_writer writer = {};
    pr0f_write_header(&writer, recording, store->command, store->engine_name);
    return write_bytes(file, &writer.bytes) && fflush(file) == 0;
}

static bool write_trailer(struct store *store, FILE *file)
{
    /* Reuse the builder's writer, whose buffers are allocated. Preserve its pending bytes, which
     * may begin an epoch. */
    byte_array *bytes = &store->builder->writer.bytes;
    size_t pending_bytes = bytes->count;
    pr0f_write_done(&store->builder->writer);
    size_t size = bytes->count - pending_bytes;
    bytes->count = pending_bytes;
    return fwrite(bytes->items + pending_bytes, size, 1, file) == 1 && fflush(file) == 0;
}

static bool write_full_histogram(struct classic_histogram histogram, FILE *file)
{
    histogram.dirty_first = 0;
    histogram.dirty_end = histogram.counts.count;
    return classic_update_file(&histogram, file);
}

/* Writes a header and the data after `checkpoint` to `output`, and updates the checkpoint's file
 * offset. */
static bool write_from_checkpoint(struct store *store, struct output *output,
                                  struct checkpoint *checkpoint)
{
    FILE *file = output->atomic_file.file;
    uint64_t tail_offset = checkpoint->file_offset;
    if (store->options->classic)
        return write_full_histogram(store->classic, file);
    if (!write_header(store, checkpoint->time_ns, file))
        return false;
    checkpoint->file_offset = (uint64_t)ftello(file);
    return copy_file_region(store->output.atomic_file.file, tail_offset, store->file_size, file);
}

static char *format_part_path(const char *output_path)
{
    return string_format("%s.part", output_path);
}

bool store_init(struct store *store, const struct options *options, struct profile_builder *builder,
                struct store_settings settings, struct error *error)
{
    *store = (struct store){.options = options,
                            .builder = builder,
                            .output_path = string_copy(settings.output_path),
                            .absolute_path = make_absolute_path(settings.output_path),
                            .engine_name = settings.engine_name,
                            .command = string_copy(settings.command),
                            .first.time_ns = get_monotonic_ns() + options->delay_ns,
                            .classic.granularity = (unsigned)options->granularity};
    builder->classic = options->classic ? &store->classic : nullptr;
    store->part_path = format_part_path(store->output_path);
    struct output *output = &store->output;
    if (!output_file_init(output, store->output_path, PATH_FROM_OPTION, error))
        return false;
    if (options->daemon || options->every_ns || is_in_memory(store)) {
        output_file_deinit(output);
        if (is_in_memory(store)) {
            array_push(&store->segments, (struct ring_segment){.start = store->first});
            return true;
        }
        if (!output_file_init(output, store->part_path, PATH_FROM_OPTION, error))
            return false;
    }
    if (!write_from_checkpoint(store, output, &store->first))
        return output_file_set_write_error(output, error);
    store->file_size = store->first.file_offset;
    return true;
}

bool store_publish(struct store *store, struct error *error)
{
    return is_in_memory(store) || output_file_publish(&store->output, error);
}

static void swap_outputs(struct output *first, struct output *second)
{
    struct output saved = *first;
    *first = *second;
    *second = saved;
}

/* Publishes a copy of the store's file at `path`, with the same offsets, and continues in it. */
static bool copy_output_to(struct store *store, const char *path, struct error *error)
{
    CLEANUP(output_file_deinit) struct output copy;
    if (!output_file_init(&copy, path, PATH_FROM_OPTION, error))
        return false;
    FILE *file = copy.atomic_file.file;
    bool written = store->options->classic ? write_full_histogram(store->classic, file)
                                           : copy_file_region(store->output.atomic_file.file, 0,
                                                              store->file_size, file);
    if (!written || fflush(file) != 0)
        return output_file_set_write_error(&copy, error);
    if (!output_file_publish(&copy, error))
        return false;
    swap_outputs(&store->output, &copy);
    return true;
}

/* Makes `path` the output path, if it is usable. */
static bool move_output_to(struct store *store, const char *path, struct error *error)
{
    bool is_part = store->output.path == store->part_path;
    bool has_file = store->output.atomic_file.file;
    AUTO_FREE char *part_path = format_part_path(path);
    struct output probe;
    bool is_usable = output_file_init(&probe, path, PATH_FROM_OPTION, error);
    output_file_deinit(&probe);
    if (!is_usable || (has_file && !copy_output_to(store, is_part ? part_path : path, error)))
        return false;
    char *output_path = string_copy(path);
    free(store->output_path);
    free(store->part_path);
    store->output_path = output_path;
    store->part_path = string_copy(part_path);
    store->output.path = is_part ? store->part_path : store->output_path;
    return true;
}

static bool move_output_to_new_directory(struct store *store, const char *parent,
                                         struct error *error)
{
    AUTO_FREE char *directory = create_private_directory(parent, error);
    if (!directory)
        return false;
    AUTO_FREE char *path =
        string_format("%s/%s", directory, path_get_basename(store->absolute_path));
    if (move_output_to(store, path, error))
        return true;
    remove(directory);
    return false;
}

bool store_restore_output(struct store *store, struct error *error)
{
    const struct atomic_file *current = &store->output.atomic_file;
    if (current->file && file_is_at_path(current->file, current->path))
        return true;
    /* The absolute path leads to a working directory that was removed and created again. TMPDIR may
     * have been removed together with the output. */
    struct error cause, fallback_error;
    if (move_output_to(store, store->output_path, &cause) ||
        move_output_to(store, store->absolute_path, &fallback_error))
        return true;
    if (!move_output_to_new_directory(store, nullptr, &fallback_error) &&
        !move_output_to_new_directory(store, "/var/tmp", &fallback_error))
        return fail(error, "%s", cause.message);
    if (!options_is_output_discarded(store->options))
        log_message("%s was removed or replaced during the recording, and cannot be written again; "
                    "the output is now %s",
                    store->absolute_path, store->output_path);
    return true;
}

bool store_append(struct store *store, struct error *error)
{
    byte_array *bytes = &store->builder->writer.bytes;
    if (is_in_memory(store)) {
        array_append(&array_get_last(&store->segments).epochs, bytes->items, bytes->count);
    } else if (store->options->classic) {
        if (!classic_update_file(&store->classic, store->output.atomic_file.file))
            return output_file_set_write_error(&store->output, error);
    } else {
        store->file_size += bytes->count;
        return output_file_append(&store->output, bytes, error);
    }
    bytes->count = 0;
    return true;
}

/* Keeps the ring segment that contains `time_ns`, and all later ones. */
static void drop_segments_before(struct store *store, uint64_t time_ns)
{
    struct ring_segment *segments = store->segments.items;
    size_t dropped = 0;
    while (dropped + 1 < store->segments.count && segments[dropped + 1].start.time_ns <= time_ns)
        free(segments[dropped++].epochs.items);
    store->segments.count -= dropped;
    memmove(segments, segments + dropped, store->segments.count * sizeof *segments);
    store->first = segments[0].start;
}

struct checkpoint store_create_checkpoint(struct store *store)
{
    /* span_start_ns does not advance during a pause, so stored data does not expire then. */
    struct checkpoint checkpoint = {store->builder->span_start_ns, store->file_size,
                                    store->builder->total};
    classic_selector_clear_samples(&store->builder->classic_selector);
    store->checkpoint_counts.count = 0;
    array_append(&store->checkpoint_counts, store->classic.counts.items,
                 store->classic.counts.count);
    if (is_in_memory(store)) {
        if (!array_get_last(&store->segments).epochs.count)
            free(store->segments.items[--store->segments.count].epochs.items);
        array_push(&store->segments, (struct ring_segment){.start = checkpoint});
        uint64_t keep_ns = store->options->keep_last_ns;
        drop_segments_before(store, MAX(checkpoint.time_ns, keep_ns) - keep_ns);
    }
    return checkpoint;
}

static void subtract_checkpoint_counts(struct store *store)
{
    int32_t *counts = store->classic.counts.items;
    for (size_t i = 0; i < MIN(store->checkpoint_counts.count, store->classic.counts.count); i++)
        counts[i] -= MIN(counts[i], store->checkpoint_counts.items[i]);
    store->checkpoint_counts.count = 0;
}

bool store_drop_before(struct store *store, const struct checkpoint *checkpoint,
                       struct error *error)
{
    if (is_in_memory(store)) {
        array_get_last(&store->segments).start = *checkpoint;
        drop_segments_before(store, checkpoint->time_ns);
        return true;
    }
    subtract_checkpoint_counts(store);
    struct checkpoint first = *checkpoint;
    const char *path = store->output.path;
    CLEANUP(output_file_deinit) struct output next = {.path = path};
    if (!atomic_file_init(&next.atomic_file, path, error))
        return false;
    file_mark_in_use(next.atomic_file.file);
    if (!write_from_checkpoint(store, &next, &first))
        return output_file_set_write_error(&next, error);
    if (!atomic_file_publish(&next.atomic_file, error))
        return false;
    swap_outputs(&store->output, &next);
    store->file_size = (uint64_t)ftello(store->output.atomic_file.file);
    store->first = first;
    return true;
}

struct health store_get_health(const struct store *store)
{
    const struct health *now = &store->builder->total, *before = &store->first.total;
    return (struct health){.span_ns = now->span_ns - before->span_ns,
                           .samples = now->samples - before->samples,
                           .lost = now->lost - before->lost,
                           .truncated = now->truncated - before->truncated,
                           .pause_ns = now->pause_ns - before->pause_ns,
                           .cpu_ns = now->cpu_ns - before->cpu_ns};
}

char *store_format_health(const struct store *store)
{
    struct profile_builder snapshot = *store->builder;
    snapshot.total = store_get_health(store);
    return builder_format_health(&snapshot, !store->options->flat);
}

const char *store_get_display_path(const struct store *store)
{
    const struct options *options = store->options;
    return options_is_output_discarded(options) ? options->output_path : store->output_path;
}

char *store_format_window_path(const struct store *store)
{
    return store_format_timed_path(store, store->first.time_ns);
}

char *store_format_timed_path(const struct store *store, uint64_t time_ns)
{
    uint64_t unix_ns = convert_to_unix_ns(time_ns);
    time_t seconds = (time_t)(unix_ns / NS_PER_SECOND);
    char timestamp[32];
    strftime(timestamp, sizeof timestamp, "%Y%m%dT%H%M%S", gmtime(&seconds));
    return string_format("%s.%s.%03uZ", store->output_path, timestamp,
                         (unsigned)(unix_ns % NS_PER_SECOND / NS_PER_MS));
}

bool store_write_profile(struct store *store, FILE *file)
{
    if (store->options->classic)
        return write_full_histogram(store->classic, file);
    bool written = write_header(store, store->first.time_ns, file) &&
                   copy_file_region(store->output.atomic_file.file, store->first.file_offset,
                                    store->file_size, file);
    array_for_each(segment, &store->segments)
        written = written && write_bytes(file, &segment->epochs);
    return written && write_trailer(store, file);
}

bool store_move_to_part_path(struct store *store, struct error *error)
{
    if (is_in_memory(store) || store->output.path == store->part_path)
        return true;
    if (!output_file_move(&store->output, store->part_path, error))
        return false;
    store->output.path = store->part_path;
    return true;
}

bool store_finish(struct store *store, const char *path, struct error *error)
{
    struct output *output = &store->output;
    bool finished;
    if (is_in_memory(store)) {
        finished = output_file_init(output, path, PATH_FROM_OPTION, error) &&
                   (store_write_profile(store, output->atomic_file.file) ||
                    output_file_set_write_error(output, error)) &&
                   output_file_publish(output, error);
    } else {
        FILE *file = output->atomic_file.file;
        finished = store->options->classic || write_trailer(store, file) ||
                   output_file_set_write_error(output, error);
        /* Closing the file would not release the lock while a forked job shares it. */
        file_clear_in_use(file);
        if (finished && path != output->path && !output_file_move(output, path, error))
            finished = fail(error, "%s (the samples are in %s)", error->message, output->path);
    }
    output_file_deinit(output);
    return finished;
}

bool store_discard_if_empty(struct store *store)
{
    bool is_at_output_path = !is_in_memory(store) && store->output.path == store->output_path;
    if (is_at_output_path || store_get_health(store).span_ns)
        return false;
    const struct atomic_file *part = &store->output.atomic_file;
    if (part->file && file_is_at_path(part->file, part->path))
        remove(part->path);
    output_file_deinit(&store->output);
    return true;
}

void store_deinit(struct store *store)
{
    output_file_deinit(&store->output);
    array_for_each(segment, &store->segments)
        free(segment->epochs.items);
    free(store->segments.items);
    free(store->classic.counts.items);
    free(store->checkpoint_counts.items);
    free(store->command);
    free(store->output_path);
    free(store->absolute_path);
    free(store->part_path);
    *store = (struct store){};
}
