/* Writes the stack of a slow frame or stall. A stack is function IDs, outermost first. */
#ifndef CSAMP_REPORT_VIEWS_STACK_OUTPUT_H
#define CSAMP_REPORT_VIEWS_STACK_OUTPUT_H

#include "report/views/report.h"

/* Prints `label` in the margin, then `before` and the truncated `function_label`. */
void print_stack_row(struct report *report, const char *label, const char *before,
                     const char *function_label);

/* Prints the innermost functions of `stack`, or all of them under --top. */
void print_stack(struct report *report, const char *label, const id_array *stack);

void write_json_stack(struct json *json, const struct model *model, const char *key,
                      const id_array *stack);

#endif
