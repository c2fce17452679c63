#include "report/disassembly/annotation.h"

#include "common/base/search.h"
#include "report/analysis/source.h"
#include "report/analysis/symbol_hints.h"
#include "report/disassembly/control_flow.h"
#include "report/disassembly/module_reader.h"
#include "report/model/totals.h"

#include <inttypes.h>

/* How a location relates to the annotated function. */
enum location_role : uint8_t {
    ROLE_UNRELATED,
    ROLE_SELF,
    ROLE_INLINED_CALLEE, /* only if inlined functions are separate frames */
};

struct annotation_builder {
    struct annotation *annotation;
    struct annotator *annotator;
    const struct model *model;
    enum location_role *roles; /* indexed by location_id */
};

uint32_t annotation_find_instruction(const struct annotation *annotation,
                                     const struct instruction_range *range, uint64_t address)
{
    const struct instruction *instructions = annotation->instructions.items + range->first;
    size_t count =
        find_partition_point(i, range->end - range->first, instructions[i].address <= address);
    return count && address - instructions[count - 1].address < instructions[count - 1].size
               ? range->first + (uint32_t)count - 1
               : NOT_FOUND;
}

static uint32_t find_location(const struct annotation_builder *builder, location_id id)
{
    const struct location *location = &builder->model->profile.locations.items[id];
    uint32_t index = NOT_FOUND;
    array_for_each(range, &builder->annotation->ranges)
        if (index == NOT_FOUND && range->module == location->module)
            index = annotation_find_instruction(builder->annotation, range, location->address);
    return index;
}

static void assign_roles(struct annotation_builder *builder)
{
    const struct model *model = builder->model;
    AUTO_FREE bool *is_selected = allocate(model->profile.locations.count, sizeof *is_selected);
    for (stack_id id = 1; id < model->profile.stacks.count; id++)
        if (model->node_of_stack[id])
            is_selected[model->profile.stacks.items[id].location] = true;
    AUTO_ARRAY stack_frame_array frames = {};
    for (location_id id = 1; id < model->profile.locations.count; id++) {
        if (!is_selected[id])
            continue;
        model_get_location_frames(model, id, &frames);
        array_for_each(frame, &frames)
            if (frame->function == builder->annotation->function)
                builder->roles[id] =
                    frame == &array_get_last(&frames) ? ROLE_SELF : ROLE_INLINED_CALLEE;
    }
}

static int compare_addresses(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

static bool disassemble_module(struct annotation_builder *builder, module_id module,
                               address_array *addresses, struct error *error)
{
    struct annotator *annotator = builder->annotator;
    array_extend_to(&annotator->readers, module + 1);
    struct module_reader **reader = &annotator->readers.items[module];
    if (!*reader)
        *reader = module_reader_create(builder->model, module, annotator->names, error);
    array_sort(addresses, compare_addresses);
    return *reader && module_reader_disassemble(*reader, addresses, builder->annotation, error);
}

/* Merged profiles can have the function in several builds. Fails if none can be read. */
static bool disassemble_modules(struct annotation_builder *builder, struct error *error)
{
    const struct profile *profile = &builder->model->profile;
    AUTO_FREE address_array *addresses = allocate(profile->modules.count, sizeof *addresses);
    for (location_id id = 1; id < profile->locations.count; id++)
        if (builder->roles[id])
            array_push(&addresses[profile->locations.items[id].module],
                       profile->locations.items[id].address);
    error_set(error, "%.200s has no sampled address in the selection",
              model_get_function_name(builder->model, builder->annotation->function));
    for (module_id module = 0; module < profile->modules.count; module++) {
        if (addresses[module].count &&
            !disassemble_module(builder, module, &addresses[module], error))
            array_push(&builder->annotation->notes, string_copy(error->message));
        array_deinit(&addresses[module]);
    }
    return builder->annotation->ranges.count;
}

/* The label of an instruction is its index plus 1. All other code has label 0. */
static void append_instruction_labels(void *context, location_id location, id_array *labels)
{
    const struct annotation_builder *builder = context;
    if (builder->roles[location] != ROLE_SELF)
        array_push(labels, 0);
    uint32_t index = builder->roles[location] ? find_location(builder, location) : NOT_FOUND;
    if (builder->roles[location])
        array_push(labels, index == NOT_FOUND ? 0 : index + 1);
}

static void add_instruction_costs(struct annotation_builder *builder)
{
    const struct model *model = builder->model;
    struct annotation *annotation = builder->annotation;
    CLEANUP(tree_deinit) struct tree tree;
    AUTO_ARRAY ranking ranks = {};
    free(model_build_tree(model, &tree, append_instruction_labels, builder));
    AUTO_FREE struct function_total *totals =
        compute_label_totals(&tree, annotation->instructions.count + 1, &ranks);
    for (size_t i = 0; i < annotation->instructions.count; i++) {
        annotation->instructions.items[i].self = totals[i + 1].self;
        annotation->instructions.items[i].total = totals[i + 1].total;
    }
}

/* Without bounds, the listing has one unnamed function for each sampled address. */
static void add_other_costs(struct annotation_builder *builder)
{
    struct annotation *annotation = builder->annotation;
    AUTO_ARRAY address_total_array addresses = {};
    model_collect_addresses(builder->model, &addresses);
    array_for_each(row, &addresses) {
        uint32_t index =
            builder->roles[row->location] ? NOT_FOUND : find_location(builder, row->location);
        if (index != NOT_FOUND)
            cost_add(&annotation->instructions.items[index].other_self, &row->self);
    }
}

static bool has_frame_named(const struct annotation *annotation, uint32_t frame, string_id name)
{
    while (frame && annotation->frames.items[frame].function_name != name)
        frame = annotation->frames.items[frame].caller;
    return frame;
}

/* Hides the rest of each function into which the annotated function is inlined. */
static void hide_enclosing_code(struct annotation_builder *builder)
{
    const struct model *model = builder->model;
    struct annotation *annotation = builder->annotation;
    string_id name =
        string_pool_add(&annotation->strings, model_get_function_name(model, annotation->function));
    array_for_each(range, &annotation->ranges) {
        struct instruction *instructions = annotation->instructions.items;
        bool has_name = false;
        for (uint32_t i = range->first; i < range->end; i++)
            has_name |= has_frame_named(annotation, instructions[i].frame, name);
        for (uint32_t i = range->first; has_name && i < range->end; i++)
            instructions[i].is_hidden = cost_is_zero(&instructions[i].total) &&
                                        !has_frame_named(annotation, instructions[i].frame, name);
    }
}

static void sum_lines_and_loops(struct annotation *annotation)
{
    AUTO_FREE const struct instruction **last_added =
        allocate(annotation->lines.count, sizeof *last_added);
    array_for_each(instruction, &annotation->instructions) {
        for (uint32_t id = instruction->loop; id; id = annotation->loops.items[id].parent) {
            cost_add(&annotation->loops.items[id].self, &instruction->self);
            annotation->loops.items[id].other_self_ns += instruction->other_self.weight;
        }
        for (uint32_t id = instruction->frame; id; id = annotation->frames.items[id].caller) {
            uint32_t line = annotation->frames.items[id].line;
            if (line && last_added[line] != instruction)
                cost_add(&annotation->lines.items[line].self, &instruction->self);
            last_added[line] = instruction;
        }
    }
}

/* Reads the lines `ranks[first]` to `ranks[end - 1]`, which are in one file and in descending
 * order. */
static void read_source_file(struct annotation_builder *builder, const struct rank *ranks,
                             size_t first, size_t end)
{
    struct annotation *annotation = builder->annotation;
    const struct annotated_line *any_line = &annotation->lines.items[ranks[first].id];
    const char *path = annotation_get_string(annotation, any_line->file);
    bool is_newer;
    AUTO_FCLOSE FILE *file = model_open_source_file(
        builder->model, &builder->annotator->source_search, any_line->module, path, &is_newer);
    if (!file)
        return;
    if (is_newer)
        array_push(&annotation->notes,
                   string_format("%s is newer than the recording, and may differ", path));
    for (uint32_t current_number = 1; end-- > first;) {
        struct annotated_line *line = &annotation->lines.items[ranks[end].id];
        AUTO_FREE char *text = source_read_line(file, line->number - current_number + 1);
        if (!text)
            return;
        line->text = string_pool_add(&annotation->strings, text);
        current_number = line->number;
    }
}

static void read_source_files(struct annotation_builder *builder)
{
    struct annotation *annotation = builder->annotation;
    AUTO_ARRAY ranking ranks = {};
    for (uint32_t id = 1; id < annotation->lines.count; id++) {
        const struct annotated_line *line = &annotation->lines.items[id];
        array_push(&ranks,
                   (struct rank){(uint64_t)line->module << 32 | line->file, line->number, id});
    }
    ranking_sort(&ranks);
    for (size_t first = 0, end = 0; first < ranks.count; first = end) {
        while (end < ranks.count && ranks.items[end].weight == ranks.items[first].weight)
            end++;
        read_source_file(builder, ranks.items, first, end);
    }
}

static void add_notes(struct annotation_builder *builder)
{
    const struct model *model = builder->model;
    struct annotation *annotation = builder->annotation;
    uint64_t self_ns = model->by_function[annotation->function].self.weight, listed_ns = 0;
    array_for_each(instruction, &annotation->instructions)
        listed_ns += instruction->self.weight;
    if (listed_ns < self_ns)
        array_push(&annotation->notes,
                   string_format("%.1f%% of the self time is outside the listed instructions",
                                 compute_percent(self_ns - listed_ns, self_ns)));
    uint32_t bucket_bytes = 0;
    array_for_each(recording, &model->profile.recordings)
        bucket_bytes = MAX(bucket_bytes, recording->bucket_bytes);
    if (bucket_bytes)
        array_push(&annotation->notes,
                   string_format("the time of each bucket of %" PRIu32 " bytes is at its first "
                                 "instruction; record without -g",
                                 bucket_bytes));
    const struct annotated_line *first_line =
        &annotation->lines.items[annotation->frames.items[annotation->frames.count > 1].line];
    if (annotation->lines.count == 1 &&
        !model->profile.functions.items[annotation->function].unnamed)
        array_push(&annotation->notes,
                   string_format("no source lines; %s",
                                 model_get_missing_line_hint(model, annotation->function)));
    else if (first_line->file && !first_line->text)
        array_push(&annotation->notes,
                   string_format("cannot read %s; pass its directory as --source-dir",
                                 annotation_get_string(annotation, first_line->file)));
}

bool annotation_init(struct annotation *annotation, struct annotator *annotator,
                     function_id function, struct error *error)
{
    const struct model *model = annotator->model;
    *annotation = (struct annotation){.function = function};
    table_intern(&annotation->lines, &(struct annotated_line){});
    table_intern(&annotation->frames, &(struct inline_frame){});
    array_push(&annotation->loops, (struct loop){});
    AUTO_FREE enum location_role *roles = allocate(model->profile.locations.count, sizeof *roles);
    struct annotation_builder builder = {annotation, annotator, model, roles};
    assign_roles(&builder);
    if (!disassemble_modules(&builder, error))
        return false;
    add_instruction_costs(&builder);
    bool has_inferred_bounds = false;
    array_for_each(range, &annotation->ranges) {
        find_loops(annotation, range);
        has_inferred_bounds |= range->has_inferred_bounds;
    }
    if (has_inferred_bounds) {
        add_other_costs(&builder);
        array_push(&annotation->notes,
                   string_copy("no symbol or unwind entry delimits this code, so its bounds are "
                               "inferred from its branches"));
    }
    if (model->inlines)
        hide_enclosing_code(&builder);
    sum_lines_and_loops(annotation);
    read_source_files(&builder);
    add_notes(&builder);
    return true;
}

void annotation_deinit(struct annotation *annotation)
{
    string_pool_deinit(&annotation->strings);
    array_deinit(&annotation->instructions);
    array_deinit(&annotation->ranges);
    table_deinit(&annotation->lines);
    table_deinit(&annotation->frames);
    array_deinit(&annotation->loops);
    notes_deinit(&annotation->notes);
}

void annotator_deinit(struct annotator *annotator)
{
    array_for_each(reader, &annotator->readers)
        if (*reader)
            module_reader_destroy(*reader);
    array_deinit(&annotator->readers);
}
