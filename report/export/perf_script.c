/* The output format of `perf script -F +pid`. Firefox Profiler counts records and ignores their
 * weights, so this writes one record per sampling period, not one per sample. */
#include "common/base/text.h"
#include "report/export/exports.h"

#include <inttypes.h>

/* This many records are gigabytes of text, far more than any reader can load. */
constexpr int MAX_RECORDS = 100'000'000;

struct script_writer {
    const struct model *model;
    FILE *file;
    uint64_t *remainder_ns; /* by function: time not yet written as a record */
    char **frame_lines;     /* by location; built on first use */
    char **thread_labels;   /* by thread; built on first use */
    byte_array stack_text;
};

/* Readers end a module path at a space, so spaces and parentheses are replaced with '_'. */
static char *format_module_path(const struct model *model, module_id module)
{
    char *path = text_escape(model_get_string(model, model->profile.modules.items[module].path));
    for (char *cursor = path; (cursor = strpbrk(cursor, " ()"));)
        *cursor = '_';
    return path;
}

static char *format_frame_lines(const struct model *model, location_id id)
{
    const struct location *location = &model->profile.locations.items[id];
    AUTO_FREE char *module = format_module_path(model, location->module);
    AUTO_ARRAY stack_frame_array frames = {};
    model_get_location_frames(model, id, &frames);
    uint64_t start = model->profile.functions.items[frames.items[0].function].start;
    uint64_t offset = start && start <= location->address ? location->address - start : 0;
    char *lines = string_copy("");
    array_for_each(frame, &frames) {
        AUTO_FREE char *outer_lines = lines;
        AUTO_FREE char *name = text_escape(model_get_function_label(model, frame->function));
        /* Readers drop a frame whose name starts with '(', such as "(anonymous namespace)". They
         * also strip one +0x suffix, so one is always added to preserve the name module+0xSTART of
         * an unnamed function. */
        lines = string_format("\t%16" PRIx64 " %s%s+0x%" PRIx64 " (%s)\n%s", location->address,
                              *name == '(' ? "::" : "", name, offset, module, outer_lines);
    }
    return lines;
}

static char *format_thread_label(const struct model *model, thread_id id)
{
    const struct thread *thread = &model->profile.threads.items[id];
    AUTO_FREE char *name = text_escape(model_get_thread_name(model, id));
    /* Prefix a name that would parse as a comment, a frame or JSON. strchr also matches the
     * terminator of an empty name. */
    return string_format("%s%s %" PRIu32 "/%" PRIu32, strchr("# {", *name) ? "_" : "", name,
                         thread->pid, thread->tid);
}

static void format_stack(struct script_writer *writer, stack_id stack)
{
    const struct stack_node *stacks = writer->model->profile.stacks.items;
    writer->stack_text.count = 0;
    for (; stack; stack = stacks[stack].parent) {
        char **lines = &writer->frame_lines[stacks[stack].location];
        if (!*lines)
            *lines = format_frame_lines(writer->model, stacks[stack].location);
        array_append(&writer->stack_text, *lines, strlen(*lines));
    }
    array_push(&writer->stack_text, '\n');
}

static void write_records(void *context, const struct sample *samples, size_t count)
{
    struct script_writer *writer = context;
    const struct model *model = writer->model;
    for (const struct sample *sample = samples; sample < samples + count; sample++) {
        function_id function = model->calls.nodes.items[model->node_of_stack[sample->stack]].label;
        uint64_t pending_ns = writer->remainder_ns[function] + sample->weight_ns;
        uint64_t record_count = pending_ns / model->period_ns;
        writer->remainder_ns[function] = pending_ns % model->period_ns;
        if (!record_count || ferror(writer->file))
            continue;
        char **label = &writer->thread_labels[sample->thread];
        if (!*label)
            *label = format_thread_label(model, sample->thread);
        format_stack(writer, sample->stack);
        uint32_t recording = model->profile.threads.items[sample->thread].recording;
        uint64_t start_ns = model->profile.recordings.items[recording].start_ns + sample->time_ns;
        for (uint64_t i = 0; i < record_count && !ferror(writer->file); i++) {
            uint64_t time_ns = start_ns + i * (sample->weight_ns / record_count);
            fprintf(writer->file, "%s %" PRIu64 ".%06" PRIu64 ": %" PRIu64 " %s:\n", *label,
                    time_ns / NS_PER_SECOND, time_ns % NS_PER_SECOND / NS_PER_US, model->period_ns,
                    model->wall ? "wall-clock" : "cpu-clock");
            fwrite(writer->stack_text.items, 1, writer->stack_text.count, writer->file);
        }
    }
}

/* Sums as a double, because the model's integer total can overflow. */
static void sum_weights(void *total_ns, const struct sample *samples, size_t count)
{
    for (size_t i = 0; i < count; i++)
        *(double *)total_ns += (double)samples[i].weight_ns;
}

static void free_strings(char **strings, size_t count)
{
    for (size_t i = 0; i < count; i++)
        free(strings[i]);
    free(strings);
}

bool export_perf_script(struct report *report, struct error *error)
{
    const struct model *model = &report->model;
    const struct profile *profile = &model->profile;
    double total_ns = 0;
    if (!model_scan_samples(model, sum_weights, &total_ns, error))
        return false;
    double record_count = total_ns / (double)model->period_ns;
    if (record_count > MAX_RECORDS)
        return fail(error,
                    "--format perf-script needs %.0f records, but its limit is %d; select fewer "
                    "samples with --thread or --to, or use --format pprof",
                    record_count, MAX_RECORDS);
    struct script_writer writer = {
        .model = model,
        .file = report->output.file,
        .remainder_ns = allocate(profile->functions.count, sizeof *writer.remainder_ns),
        .frame_lines = allocate(profile->locations.count, sizeof *writer.frame_lines),
        .thread_labels = allocate(profile->threads.count, sizeof *writer.thread_labels)};
    /* Each function's remainder starts at the final remainder of the previous function, so every
     * self time, and their sum, is correct to within one record. */
    uint64_t carry_ns = model->period_ns / 2;
    array_for_each(rank, &model->functions) {
        writer.remainder_ns[rank->id] = carry_ns;
        carry_ns = (carry_ns + rank->weight) % model->period_ns;
    }
    bool scanned = model_scan_samples(model, write_records, &writer, error);
    free(writer.remainder_ns);
    free(writer.stack_text.items);
    free_strings(writer.frame_lines, profile->locations.count);
    free_strings(writer.thread_labels, profile->threads.count);
    return scanned;
}
