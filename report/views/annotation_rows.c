#include "report/views/annotation_rows.h"

#include "common/base/text.h"
#include "report/disassembly/control_flow.h"
#include "report/format/function_name.h"

#include <inttypes.h>

constexpr size_t CONTEXT_INSTRUCTIONS = 3;
constexpr size_t INLINED_NAME_COLUMNS = 32;
constexpr size_t TARGET_NAME_COLUMNS = 60;
/* Of a longer change in the inline chain, only the first and last frames are listed. */
constexpr size_t MAX_CHANGED_FRAMES = 3;
constexpr uint32_t MAX_INDENT_LEVELS = 4;
constexpr uint32_t MAX_LOOP_GUIDES = 4;

struct row_builder {
    struct annotation_rows *rows;
    struct annotation *annotation;
    const struct instruction_range *range;
    uint32_t index, previous_frame;
    uint32_t *loop_numbers; /* in address order; indexed by loop */
};

bool *flag_listed_instructions(const struct annotation *annotation, size_t limit, size_t context)
{
    const struct instruction *instructions = annotation->instructions.items;
    size_t count = annotation->instructions.count;
    AUTO_ARRAY ranking ranks = {};
    for (uint32_t i = 0; i < count; i++)
        if (!cost_is_zero(&instructions[i].total) || instructions[i].other_self.weight)
            array_push(&ranks, (struct rank){instructions[i].total.weight +
                                                 instructions[i].other_self.weight,
                                             instructions[i].self.weight, i});
    AUTO_FREE bool *is_top = ranking_flag_top(&ranks, limit, count);
    bool *is_listed = allocate(count, sizeof *is_listed);
    for (size_t i = 0; i < count; i++)
        if (is_top[i] || count <= limit)
            for (size_t near = subtract_saturating(i, context); near <= MIN(i + context, count - 1);
                 near++)
                is_listed[near] = !instructions[near].is_hidden;
    return is_listed;
}

/* Takes ownership of `text`. */
static struct annotation_row *add_row(struct row_builder *builder, enum annotation_row_kind kind,
                                      uint32_t loop, char mark, char *text)
{
    struct annotation *annotation = builder->annotation;
    char guides[MAX_LOOP_GUIDES + 1] = "";
    uint32_t depth = MIN(annotation->loops.items[loop].depth, MAX_LOOP_GUIDES);
    builder->rows->guide_columns = MAX(builder->rows->guide_columns, depth ? (int)depth + 1 : 0);
    for (uint32_t i = 0; i < depth; i++)
        guides[i] = (char)(i + 1 < depth ? '|' : mark);
    array_push(&builder->rows->rows,
               (struct annotation_row){.kind = kind,
                                       .instruction = builder->index,
                                       .loop_guides = string_pool_add(&annotation->strings, guides),
                                       .text = string_pool_add(&annotation->strings, text)});
    free(text);
    return &array_get_last(&builder->rows->rows);
}

static int get_indent(const struct inline_frame *frame)
{
    return 2 * (int)MIN(subtract_saturating(frame->depth, 1), MAX_INDENT_LEVELS);
}

/* A function can have tens of thousands of rows, for which string_format is too slow. The caller
 * frees the result. */
static char *join_row_text(int indent, const char *const *parts, size_t part_count)
{
    size_t size = (size_t)indent + 1;
    for (size_t i = 0; i < part_count; i++)
        size += strlen(parts[i]);
    char *text = memset(reallocate(nullptr, size, 1), ' ', size), *end = text + indent;
    for (size_t i = 0; i < part_count; i++)
        for (const char *next = parts[i]; *next;)
            *end++ = *next++;
    *end = '\0';
    return text;
}

static void add_source_row(struct row_builder *builder, uint32_t frame_id, uint32_t loop)
{
    const struct annotation *annotation = builder->annotation;
    const struct inline_frame *frame = &annotation->frames.items[frame_id];
    const struct annotated_line *line = &annotation->lines.items[frame->line];
    if (!frame->line && !frame->caller)
        return;
    AUTO_FREE char *name = truncate_function_name(
        annotation_get_string(annotation, frame->caller ? frame->function_name : 0),
        INLINED_NAME_COLUMNS);
    char number[sizeof ":4294967295"] = "?";
    if (frame->line)
        snprintf(number, sizeof number, ":%" PRIu32, line->number);
    const char *parts[] = {frame->caller ? "[" : "",
                           name,
                           frame->caller ? "] " : "",
                           path_get_basename(annotation_get_string(annotation, line->file)),
                           number,
                           line->text ? "  " : "",
                           annotation_get_string(annotation, line->text)};
    add_row(builder, ROW_SOURCE, loop, '|',
            join_row_text(get_indent(frame), parts, COUNT_OF(parts)))
        ->self_ns = line->self.weight;
}

/* Adds the frames of `instruction` that differ from those of the previous instruction. */
static void add_source_rows(struct row_builder *builder, const struct instruction *instruction)
{
    const struct inline_frame *frames = builder->annotation->frames.items;
    uint32_t changed[MAX_INLINE_DEPTH], previous = builder->previous_frame;
    size_t count = 0;
    if (instruction->frame == previous)
        return;
    for (uint32_t id = instruction->frame; id; id = frames[id].caller) {
        while (frames[previous].depth > frames[id].depth)
            previous = frames[previous].caller;
        if (id == previous && count)
            break;
        changed[count++] = id;
        if (id == previous)
            break;
    }
    for (size_t i = count; i--;)
        if (count <= MAX_CHANGED_FRAMES || !i || i + 1 == count)
            add_source_row(builder, changed[i], instruction->loop);
    builder->previous_frame = instruction->frame;
}

/* Adds a row for each loop that starts at the current instruction, outermost first. */
static void add_loop_rows(struct row_builder *builder, uint32_t innermost)
{
    const struct loop *loops = builder->annotation->loops.items;
    for (uint32_t depth = 1; depth <= loops[innermost].depth; depth++) {
        uint32_t id = innermost;
        while (loops[id].depth > depth)
            id = loops[id].parent;
        if (loops[id].header == builder->index)
            add_row(builder, ROW_LOOP, id, '/',
                    string_format("loop %" PRIu32, builder->loop_numbers[id]))
                ->self_ns = loops[id].self.weight + loops[id].other_self_ns;
    }
}

/* Returns the loop that `instruction` repeats by branching to its first instruction, or 0. */
static uint32_t find_repeated_loop(const struct row_builder *builder,
                                   const struct instruction *instruction)
{
    const struct loop *loops = builder->annotation->loops.items;
    uint32_t target = find_branch_target(builder->annotation, builder->range, instruction);
    uint32_t id = instruction->loop;
    while (id && loops[id].header != target)
        id = loops[id].parent;
    return id;
}

static void add_instruction_row(struct row_builder *builder, const struct instruction *instruction)
{
    const struct annotation *annotation = builder->annotation;
    uint32_t repeated = find_repeated_loop(builder, instruction);
    AUTO_FREE char *target =
        repeated
            ? string_format("loop %" PRIu32, builder->loop_numbers[repeated])
            : truncate_function_name(annotation_get_string(annotation, instruction->target_name),
                                     TARGET_NAME_COLUMNS);
    int indent = annotation->lines.count > 1
                     ? 4 + get_indent(&annotation->frames.items[instruction->frame])
                     : 0;
    const char *parts[] = {annotation_get_string(annotation, instruction->text),
                           *target ? " <" : "", target, *target ? ">" : ""};
    struct annotation_row *row =
        add_row(builder, ROW_INSTRUCTION, instruction->loop, repeated ? '\\' : '|',
                join_row_text(indent, parts, COUNT_OF(parts)));
    row->self_ns = instruction->self.weight + instruction->other_self.weight;
    row->callee_ns = subtract_saturating(instruction->total.weight, instruction->self.weight);
    builder->rows->has_callees |= row->callee_ns != 0;
}

static void add_gap_row(struct row_builder *builder, char *text)
{
    add_row(builder, ROW_GAP, 0, ' ', text);
    builder->previous_frame = 0;
}

static void add_range_rows(struct row_builder *builder, const bool *is_listed)
{
    const struct instruction *instructions = builder->annotation->instructions.items;
    uint32_t skipped_count = 0;
    for (builder->index = builder->range->first; builder->index < builder->range->end;
         builder->index++) {
        const struct instruction *instruction = &instructions[builder->index];
        if (!is_listed[builder->index]) {
            builder->rows->omitted_count += !instruction->is_hidden;
            skipped_count++;
            continue;
        }
        if (skipped_count)
            add_gap_row(builder, string_format("... %" PRIu32 " instruction%s", skipped_count,
                                               skipped_count == 1 ? "" : "s"));
        else if (builder->index == builder->range->first && builder->rows->rows.count)
            add_gap_row(builder, string_copy("... another part or copy of the function"));
        skipped_count = 0;
        add_loop_rows(builder, instruction->loop);
        add_source_rows(builder, instruction);
        add_instruction_row(builder, instruction);
    }
}

static void number_loops(struct row_builder *builder)
{
    const struct annotation *annotation = builder->annotation;
    AUTO_ARRAY ranking ranks = {};
    for (uint32_t id = 1; id < annotation->loops.count; id++)
        array_push(&ranks, (struct rank){.weight = UINT32_MAX - annotation->loops.items[id].header,
                                         .id = id});
    ranking_sort(&ranks);
    for (uint32_t i = 0; i < ranks.count; i++)
        builder->loop_numbers[ranks.items[i].id] = i + 1;
}

void annotation_rows_init(struct annotation_rows *rows, struct annotation *annotation,
                          const struct model *model, size_t limit)
{
    const struct function_total *times = &model->by_function[annotation->function];
    *rows =
        (struct annotation_rows){.self_ns = times->self.weight, .total_ns = times->total.weight};
    AUTO_FREE uint32_t *loop_numbers = allocate(annotation->loops.count, sizeof *loop_numbers);
    array_for_each(instruction, &annotation->instructions)
        rows->self_ns += instruction->other_self.weight;
    struct row_builder builder = {
        .rows = rows, .annotation = annotation, .loop_numbers = loop_numbers};
    number_loops(&builder);
    AUTO_FREE bool *is_listed = flag_listed_instructions(annotation, limit, CONTEXT_INSTRUCTIONS);
    array_for_each(range, &annotation->ranges) {
        builder.range = range;
        add_range_rows(&builder, is_listed);
    }
}

void annotation_rows_deinit(struct annotation_rows *rows)
{
    array_deinit(&rows->rows);
}
