/* pprof's profile.proto, gzipped. The top-level message is a sequence of fields, so it is written
 * as a stream. */
#include "report/export/pprof.h"

#include "common/base/text.h"
#include "common/profile/varint.h"
#include "report/export/exports.h"
#include "report/export/gzip.h"
#include "report/model/totals.h"

#include <strings.h>

enum { WIRE_VARINT = 0, WIRE_BYTES = 2 };

/* Field numbers of each message type. */
enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE,
    PROFILE_MAPPING,
    PROFILE_LOCATION,
    PROFILE_FUNCTION,
    PROFILE_STRING,
    PROFILE_TIME = 9,
    PROFILE_DURATION,
    PROFILE_PERIOD_TYPE,
    PROFILE_PERIOD,
    PROFILE_DEFAULT_SAMPLE_TYPE = 14,
};
enum { VALUE_TYPE = 1, VALUE_UNIT };
enum { SAMPLE_LOCATIONS = 1, SAMPLE_VALUES, SAMPLE_LABEL };
enum { LABEL_KEY = 1, LABEL_TEXT };
enum {
    MAPPING_ID = 1,
    MAPPING_LIMIT = 3,
    MAPPING_FILE = 5,
    MAPPING_BUILD_ID,
    MAPPING_HAS_FUNCTIONS,
    MAPPING_HAS_FILES,
    MAPPING_HAS_LINES,
    MAPPING_HAS_INLINES,
};
enum { LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_ADDRESS, LOCATION_LINE };
enum { LINE_FUNCTION = 1, LINE_NUMBER };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_FILE = 4 };

/* pprof stores the file name in the function, not in the line. */
struct function_in_file {
    function_id function;
    string_id file;
};

/* A node of the stack that was encoded last. */
struct encoded_node {
    stack_id stack;
    uint32_t size; /* of the encoded locations from this node to the root */
};

struct encoder {
    const struct model *model;
    const struct pprof_part *part;
    struct gzip *gzip; /* nullptr to only measure, which omits the sample labels */
    size_t flushed_size;
    byte_array pending, message, submessage;
    struct string_pool strings;
    /* In the next three tables, pprof's ID is the index plus 1. */
    TABLE(module_id, sizeof(module_id)) mappings;
    TABLE(struct function_in_file, sizeof(struct function_in_file)) functions;
    id_array locations;
    uint32_t *location_ids; /* by location_id; 0 until it is used */
    /* Consecutive stacks share most of their callers, which are copied from the previous one. */
    byte_array previous_locations;
    ARRAY(struct encoded_node) previous_nodes; /* by depth; empty after a truncated stack */
};

static void encode_integer(byte_array *message, unsigned field, uint64_t value)
{
    append_varint(message, field << 3 | WIRE_VARINT);
    append_varint(message, value);
}

static void encode_bytes(byte_array *message, unsigned field, const void *bytes, size_t size)
{
    append_varint(message, field << 3 | WIRE_BYTES);
    append_varint(message, size);
    array_append(message, bytes, size);
}

/* Appends `submessage` to `message` as `field`, and empties `submessage`. */
static void encode_submessage(byte_array *message, unsigned field, byte_array *submessage)
{
    encode_bytes(message, field, submessage->items, submessage->count);
    submessage->count = 0;
}

static void encode_string(struct encoder *encoder, byte_array *message, unsigned field,
                          const char *text)
{
    encode_integer(message, field, string_pool_add(&encoder->strings, text));
}

static void end_message(struct encoder *encoder, unsigned field)
{
    encode_submessage(&encoder->pending, field, &encoder->message);
    size_t pending_size = encoder->pending.count;
    if (encoder->gzip)
        gzip_write_if_full(encoder->gzip, &encoder->pending);
    else
        encoder->pending.count = 0;
    encoder->flushed_size += pending_size - encoder->pending.count;
}

static void write_value_type(struct encoder *encoder, unsigned field, const char *type,
                             const char *unit)
{
    encode_string(encoder, &encoder->message, VALUE_TYPE, type);
    encode_string(encoder, &encoder->message, VALUE_UNIT, unit);
    end_message(encoder, field);
}

static void write_heap_types(struct encoder *encoder)
{
    static const char *const types[HEAP_VALUE_COUNT] = {"alloc_objects", "alloc_space",
                                                        "inuse_objects", "inuse_space"};
    for (enum heap_value value = 0; value < HEAP_VALUE_COUNT; value++)
        write_value_type(encoder, PROFILE_SAMPLE_TYPE, types[value],
                         value == ALLOC_SPACE || value == INUSE_SPACE ? "bytes" : "count");
    write_value_type(encoder, PROFILE_PERIOD_TYPE, "space", "bytes");
    encode_string(encoder, &encoder->pending, PROFILE_DEFAULT_SAMPLE_TYPE,
                  types[encoder->model->metric == METRIC_ALLOCATED ? ALLOC_SPACE : INUSE_SPACE]);
}

static void write_group_types(struct encoder *encoder)
{
    const struct model *model = encoder->model;
    const char *time_type = model->wall ? "wall" : "cpu";
    write_value_type(encoder, PROFILE_SAMPLE_TYPE, "samples", "count");
    if (model->metric == METRIC_FAULTS) {
        write_value_type(encoder, PROFILE_SAMPLE_TYPE, "page_faults", "count");
    } else if (model->has_clock) {
        write_value_type(encoder, PROFILE_SAMPLE_TYPE, time_type, "nanoseconds");
        write_value_type(encoder, PROFILE_PERIOD_TYPE, time_type, "nanoseconds");
        encode_integer(&encoder->pending, PROFILE_PERIOD, model->period_ns);
    }
}

static void write_header(struct encoder *encoder)
{
    const struct model *model = encoder->model;
    (encoder->part->heap_samples ? write_heap_types : write_group_types)(encoder);
    if (!model->has_clock)
        return;
    uint64_t start_ns = UINT64_MAX, duration_ns = 0;
    array_for_each(recording, &model->profile.recordings) {
        start_ns = MIN(start_ns, recording->start_unix_ns);
        duration_ns += recording->duration_ns;
    }
    encode_integer(&encoder->pending, PROFILE_TIME, start_ns + encoder->part->time_offset_ns);
    encode_integer(&encoder->pending, PROFILE_DURATION, duration_ns);
}

static void encode_label(struct encoder *encoder, byte_array *labels, const char *key,
                         const char *text)
{
    if (!*text || !encoder->gzip)
        return;
    encode_string(encoder, &encoder->submessage, LABEL_KEY, key);
    encode_string(encoder, &encoder->submessage, LABEL_TEXT, text);
    encode_submessage(labels, SAMPLE_LABEL, &encoder->submessage);
}

static uint32_t intern_location(struct encoder *encoder, location_id location)
{
    uint32_t *pprof_id = &encoder->location_ids[location];
    if (!*pprof_id) {
        array_push(&encoder->locations, location);
        *pprof_id = (uint32_t)encoder->locations.count;
    }
    return *pprof_id;
}

static void encode_stack(struct encoder *encoder, byte_array *field, stack_id stack)
{
    const struct stack_node *stacks = encoder->model->profile.stacks.items;
    byte_array *locations = &encoder->submessage, *previous = &encoder->previous_locations;
    uint32_t leaf_depth = stacks[stack].depth, depth = leaf_depth;
    uint32_t omitted_depth = (uint32_t)subtract_saturating(leaf_depth, encoder->part->max_depth);
    if (omitted_depth)
        encoder->previous_nodes.count = 0;
    array_extend_to(&encoder->previous_nodes, leaf_depth + 1);
    struct encoded_node *nodes = encoder->previous_nodes.items;
    /* A new node holds its offset until the total size is known. */
    for (; depth > omitted_depth && nodes[depth].stack != stack; stack = stacks[stack].parent) {
        nodes[depth--] = (struct encoded_node){stack, (uint32_t)locations->count};
        append_varint(locations, intern_location(encoder, stacks[stack].location));
    }
    if (nodes[depth].size)
        array_append(locations, previous->items + previous->count - nodes[depth].size,
                     nodes[depth].size);
    while (++depth <= leaf_depth)
        nodes[depth].size = (uint32_t)locations->count - nodes[depth].size;
    encoder->previous_nodes.count = omitted_depth ? 0 : leaf_depth + 1;
    previous->count = 0;
    array_append(previous, locations->items, locations->count);
    encode_submessage(field, SAMPLE_LOCATIONS, locations);
}

/* Each stack and each thread's label is encoded once. */
static void write_samples(struct encoder *encoder)
{
    const struct model *model = encoder->model;
    byte_array *message = &encoder->message;
    AUTO_ARRAY byte_array stack = {};
    const struct pprof_part *part = encoder->part;
    size_t merged_index = model->profile.threads.count;
    AUTO_FREE byte_array *threads = allocate(merged_index + 1, sizeof *threads);
    for (size_t i = part->first_group; i < part->first_group + part->group_count; i++) {
        const struct sample_group *group = &model->groups.items[i];
        bool is_merged = part->is_thread_merged && part->is_thread_merged[i];
        byte_array *thread = &threads[is_merged ? merged_index : group->thread];
        if (!thread->count)
            encode_label(encoder, thread, "thread",
                         is_merged ? MERGED_THREAD_LABEL
                                   : model_get_thread_name(model, group->thread));
        if (!stack.count || group->stack != group[-1].stack) {
            stack.count = 0;
            encode_stack(encoder, &stack, group->stack);
        }
        array_append(message, stack.items, stack.count);
        array_append(message, thread->items, thread->count);
        if (model->wall) {
            encode_label(encoder, message, "state", get_state_name(group->state));
            encode_label(encoder, message, "system_call",
                         model_get_string(model, group->system_call));
        }
        append_varint(&encoder->submessage, group->samples);
        if (model->has_clock)
            append_varint(&encoder->submessage, group->weight);
        encode_submessage(message, SAMPLE_VALUES, &encoder->submessage);
        end_message(encoder, PROFILE_SAMPLE);
    }
    for (size_t i = 0; i <= merged_index; i++)
        free(threads[i].items);
}

static void write_heap_samples(struct encoder *encoder)
{
    array_for_each(sample, encoder->part->heap_samples) {
        encode_stack(encoder, &encoder->message, sample->stack);
        encode_label(encoder, &encoder->message, "thread", sample->thread_name);
        for (enum heap_value value = 0; value < HEAP_VALUE_COUNT; value++)
            append_varint(&encoder->submessage, (uint64_t)MIN(sample->values[value] + 0.5, 0x1p62));
        encode_submessage(&encoder->message, SAMPLE_VALUES, &encoder->submessage);
        end_message(encoder, PROFILE_SAMPLE);
    }
}

static void write_locations(struct encoder *encoder)
{
    const struct profile *profile = &encoder->model->profile;
    AUTO_ARRAY stack_frame_array frames = {};
    for (size_t i = 0; i < encoder->locations.count; i++) {
        const struct location *location = &profile->locations.items[encoder->locations.items[i]];
        encode_integer(&encoder->message, LOCATION_ID, i + 1);
        encode_integer(&encoder->message, LOCATION_MAPPING,
                       table_intern(&encoder->mappings, &location->module) + 1);
        encode_integer(&encoder->message, LOCATION_ADDRESS, location->address);
        model_get_location_frames(encoder->model, encoder->locations.items[i], &frames);
        while (frames.count) {
            const struct stack_frame *frame = &frames.items[--frames.count];
            const struct source_location *source =
                &profile->source_locations.items[frame->source_location];
            struct function_in_file function = {frame->function, source->file};
            encode_integer(&encoder->submessage, LINE_FUNCTION,
                           table_intern(&encoder->functions, &function) + 1);
            encode_integer(&encoder->submessage, LINE_NUMBER, source->line);
            encode_submessage(&encoder->message, LOCATION_LINE, &encoder->submessage);
        }
        end_message(encoder, PROFILE_LOCATION);
    }
}

static void write_mappings(struct encoder *encoder)
{
    const struct model *model = encoder->model;
    byte_array *message = &encoder->message;
    for (size_t i = 0; i < encoder->mappings.count; i++) {
        const struct module *module = &model->profile.modules.items[encoder->mappings.items[i]];
        encode_integer(message, MAPPING_ID, i + 1);
        /* Addresses are file-relative, so each mapping starts at 0. */
        encode_integer(message, MAPPING_LIMIT, INT64_MAX);
        encode_string(encoder, message, MAPPING_FILE, model_get_string(model, module->path));
        encode_string(encoder, message, MAPPING_BUILD_ID,
                      model_get_string(model, module->build_id));
        /* These flags disable pprof's own symbolization. */
        for (unsigned field = MAPPING_HAS_FUNCTIONS; field <= MAPPING_HAS_INLINES; field++)
            encode_integer(message, field, 1);
        end_message(encoder, PROFILE_MAPPING);
    }
}

static void write_functions_and_strings(struct encoder *encoder)
{
    const struct model *model = encoder->model;
    byte_array *message = &encoder->message;
    for (size_t i = 0; i < encoder->functions.count; i++) {
        const struct function_in_file *row = &encoder->functions.items[i];
        encode_integer(message, FUNCTION_ID, i + 1);
        encode_string(encoder, message, FUNCTION_NAME,
                      model_get_function_label(model, row->function));
        encode_string(encoder, message, FUNCTION_FILE, model_get_string(model, row->file));
        end_message(encoder, PROFILE_FUNCTION);
    }
    for (string_id id = 0; id <= encoder->strings.strings.count; id++) {
        AUTO_FREE char *printable = text_escape(string_pool_get(&encoder->strings, id));
        array_append(message, printable, strlen(printable));
        end_message(encoder, PROFILE_STRING);
    }
}

static bool is_executable(const struct model *model, module_id id)
{
    enum module_kind kind = model->profile.modules.items[id].kind;
    const char *name = model_get_module_name(model, id);
    size_t length = strlen(name);
    bool is_library =
        text_ends_with(name, ".so") || strstr(name, ".so.") ||
        (length > strlen(".dll") && !strcasecmp(name + length - strlen(".dll"), ".dll"));
    return kind != MODULE_MARKER && kind != MODULE_JIT && length && *name != '[' && !is_library;
}

/* Returns an executable that contains an interpreter, or 0. */
static module_id find_interpreter(const struct model *model)
{
    for (module_id id = 1; id < model->profile.modules.count; id++)
        if (model->profile.modules.items[id].role != ROLE_NONE && is_executable(model, id))
            return id;
    return 0;
}

/* pprof treats the first mapping as the executable. Returns the one with the most total time. A
 * script counts for its interpreter, whose own frames may be hidden. */
static module_id find_executable(const struct model *model)
{
    AUTO_ARRAY module_total_array modules = {};
    model_collect_modules(model, &modules);
    module_id interpreter = find_interpreter(model), executable = 0;
    uint64_t max_weight = 0;
    array_for_each(row, &modules) {
        bool is_script = model->profile.modules.items[row->module].role == ROLE_SCRIPT;
        module_id module = is_script ? interpreter : row->module;
        if (is_executable(model, module) && row->total.weight > max_weight) {
            executable = module;
            max_weight = row->total.weight;
        }
    }
    return executable;
}

static void encoder_deinit(struct encoder *encoder)
{
    free(encoder->pending.items);
    free(encoder->message.items);
    free(encoder->submessage.items);
    string_pool_deinit(&encoder->strings);
    table_deinit(&encoder->mappings);
    table_deinit(&encoder->functions);
    free(encoder->locations.items);
    free(encoder->location_ids);
    free(encoder->previous_locations.items);
    free(encoder->previous_nodes.items);
}

/* Finishes and frees `gzip`, which may be nullptr. Returns the uncompressed size. */
static size_t encode_part(const struct model *model, const struct pprof_part *part,
                          struct gzip *gzip)
{
    CLEANUP(encoder_deinit) struct encoder encoder = {.model = model, .part = part, .gzip = gzip};
    encoder.location_ids = allocate(model->profile.locations.count, sizeof *encoder.location_ids);
    write_header(&encoder);
    (part->heap_samples ? write_heap_samples : write_samples)(&encoder);
    if (part->executable)
        table_intern(&encoder.mappings, &part->executable);
    write_locations(&encoder);
    write_mappings(&encoder);
    write_functions_and_strings(&encoder);
    size_t size = encoder.flushed_size + encoder.pending.count;
    if (gzip)
        gzip_finish_stream(gzip, &encoder.pending);
    return size;
}

struct pprof_part pprof_get_whole_part(const struct model *model)
{
    return (struct pprof_part){.group_count = model->groups.count,
                               .max_depth = UINT32_MAX,
                               .executable = find_executable(model)};
}

size_t pprof_measure_part(const struct model *model, const struct pprof_part *part)
{
    return encode_part(model, part, nullptr);
}

size_t pprof_write_part(const struct model *model, const struct pprof_part *part, FILE *file)
{
    return encode_part(model, part, gzip_create(file));
}

bool export_pprof(struct report *report, [[maybe_unused]] struct error *error)
{
    const struct model *model = &report->model;
    struct pprof_part whole = pprof_get_whole_part(model);
    heap_sample_table heap_samples = {};
    if (is_heap_metric(model->metric)) {
        collect_heap_samples(model, &heap_samples);
        whole.heap_samples = &heap_samples;
    }
    pprof_write_part(model, &whole, report->output.file);
    table_deinit(&heap_samples);
    return true;
}
