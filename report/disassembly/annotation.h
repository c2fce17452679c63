/* One function's instructions, with their source lines, loops and sampled time. */
#ifndef CSAMP_REPORT_DISASSEMBLY_ANNOTATION_H
#define CSAMP_REPORT_DISASSEMBLY_ANNOTATION_H

#include "report/analysis/notes.h"
#include "report/analysis/source_file.h"

enum control_flow : uint8_t {
    FLOW_NEXT,
    FLOW_PADDING, /* a no-op */
    FLOW_CALL,
    FLOW_BRANCH, /* conditional */
    FLOW_JUMP,
    FLOW_INDIRECT_JUMP,
    FLOW_END, /* a return, a trap, or a call that does not return */
};

/* The string IDs in these structs refer to annotation.strings. */
struct instruction {
    uint64_t address;
    uint64_t target; /* of a direct branch or call, or the slot of an indirect one; otherwise 0 */
    uint8_t size;
    enum control_flow flow;
    bool is_hidden; /* not part of the annotated function */
    string_id text, target_name;
    uint32_t frame;          /* the innermost, in annotation.frames */
    uint32_t loop;           /* the innermost, in annotation.loops */
    struct cost self, total; /* total includes callees, and counts recursion once */
    struct cost other_self;  /* the self time that the listing attributes to other functions */
};

/* A contiguous part of the function. */
struct instruction_range {
    module_id module;
    uint32_t first, end; /* indexes in annotation.instructions */
    bool has_inferred_bounds;
};

struct annotated_line {
    module_id module;
    string_id file;
    uint32_t number;
    /* Not part of the key: */
    string_id text;
    struct cost self; /* includes the code that is inlined at this line */
};

/* A line in the physical function, or in a function that is inlined at `caller`. */
struct inline_frame {
    uint32_t caller;
    uint32_t line; /* in annotation.lines; 0 if it is unknown */
    string_id function_name;
    uint32_t depth; /* derived; 1 in the physical function */
};

struct loop {
    uint32_t parent, depth;
    uint32_t header;  /* the index of its first instruction in address order */
    struct cost self; /* includes nested loops */
    uint64_t other_self_ns;
};

/* Row 0 of `lines`, `frames` and `loops` is zeroed and means "none". */
struct annotation {
    function_id function;
    struct string_pool strings;
    ARRAY(struct instruction) instructions;
    ARRAY(struct instruction_range) ranges;
    TABLE_KEYED_BEFORE(struct annotated_line, text) lines;
    TABLE_KEYED_BEFORE(struct inline_frame, depth) frames;
    ARRAY(struct loop) loops;
    note_array notes;
};

/* Keeps each module's files open between annotations. Set the first three members and zero the
 * rest. The model must not be reloaded before annotator_deinit. */
struct annotator {
    const struct model *model;
    const struct symbolize_options *names;
    struct source_search source_search;
    ARRAY(struct module_reader *) readers; /* indexed by module_id */
};

void annotator_deinit(struct annotator *annotator);

/* Annotates `function` with the model's current selection. Call annotation_deinit even after a
 * failure. */
[[nodiscard]] bool annotation_init(struct annotation *annotation, struct annotator *annotator,
                                   function_id function, struct error *error);
void annotation_deinit(struct annotation *annotation);

static inline const char *annotation_get_string(const struct annotation *annotation, string_id id)
{
    return string_pool_get(&annotation->strings, id);
}

/* Returns the index of the instruction of `range` that contains `address`, or NOT_FOUND. */
uint32_t annotation_find_instruction(const struct annotation *annotation,
                                     const struct instruction_range *range, uint64_t address);

#endif
