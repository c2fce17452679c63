/* An annotation as display rows, which the text view, the terminal browser and the HTML page
 * share. */
#ifndef CSAMP_REPORT_VIEWS_ANNOTATION_ROWS_H
#define CSAMP_REPORT_VIEWS_ANNOTATION_ROWS_H

#include "report/disassembly/annotation.h"

enum annotation_row_kind : uint8_t { ROW_INSTRUCTION, ROW_SOURCE, ROW_LOOP, ROW_GAP };

/* The string IDs refer to annotation.strings. */
struct annotation_row {
    enum annotation_row_kind kind;
    uint32_t instruction; /* its own index, or that of the next instruction */
    string_id loop_guides, text;
    uint64_t self_ns;   /* of the instruction, line or loop */
    uint64_t callee_ns; /* of an instruction */
};

struct annotation_rows {
    ARRAY(struct annotation_row) rows;
    uint64_t self_ns, total_ns; /* the denominators of a row's self_ns and callee_ns */
    size_t omitted_count;       /* of instructions */
    int guide_columns;          /* of the longest loop_guides and a space; 0 without loops */
    bool has_callees;
};

/* Lists the `limit` instructions with the most time, and a few around each. Lists all if there are
 * no more than `limit`. */
void annotation_rows_init(struct annotation_rows *rows, struct annotation *annotation,
                          const struct model *model, size_t limit);
void annotation_rows_deinit(struct annotation_rows *rows);

/* Returns a flag for each instruction, set for the `limit` with the most time and the `context`
 * instructions on each side of them. The caller frees the flags. */
bool *flag_listed_instructions(const struct annotation *annotation, size_t limit, size_t context);

#endif
