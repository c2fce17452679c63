#include "report/views/stack_output.h"

#include "report/format/function_name.h"

#include <inttypes.h>

static constexpr int SCREEN_STACK_ROWS = 12;
static constexpr int STACK_MARGIN = 10;

void print_stack_row(struct report *report, const char *label, const char *before,
                     const char *function_label)
{
    size_t used = STACK_MARGIN + strlen(before), columns = report->output.columns;
    AUTO_FREE char *name = truncate_function_name(function_label, columns - MIN(used, columns - 1));
    fprintf(report->output.file, "  %-*s%s%s\n", STACK_MARGIN - 2, label, before, name);
}

void print_stack(struct report *report, const char *label, const id_array *stack)
{
    size_t shown = report->request->top ? stack->count : MIN(stack->count, SCREEN_STACK_ROWS);
    for (size_t i = 0; i < shown; i++)
        print_stack_row(
            report, i ? "" : label, "",
            model_get_function_label(&report->model, stack->items[stack->count - 1 - i]));
    if (shown < stack->count)
        fprintf(report->output.file, "%*s(%" PRIu64 " more callers)\n", STACK_MARGIN, "",
                (uint64_t)(stack->count - shown));
}

void write_json_stack(struct json *json, const struct model *model, const char *key,
                      const id_array *stack)
{
    json_begin_array(json, key);
    array_for_each(function, stack)
        json_write_string(json, nullptr, model_get_function_name(model, *function));
    json_end_array(json);
}
