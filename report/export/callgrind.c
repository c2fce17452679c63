/* The callgrind format. Readers compute a function's total as the sum of the calls to it, so a call
 * is omitted if its callee is already on the stack. Recursion is then counted once. */
#include "common/base/text.h"
#include "common/base/version.h"
#include "report/export/exports.h"
#include "report/model/totals.h"

#include <inttypes.h>

/* The cost of the calls from a line to `callee`, or the line's self cost if `callee` is 0. */
struct entry {
    function_id function;
    uint32_t line;
    function_id callee;
    uint32_t padding;
    uint64_t weight, samples;
};

typedef TABLE_KEYED_BEFORE(struct entry, padding) entry_table;

struct label_builder {
    const struct model *model;
    entry_table entries;
    stack_frame_array frames;
};

static void append_line_labels(void *context, location_id location, id_array *labels)
{
    struct label_builder *label_builder = context;
    const struct profile *profile = &label_builder->model->profile;
    model_get_location_frames(label_builder->model, location, &label_builder->frames);
    while (label_builder->frames.count) {
        const struct stack_frame *frame =
            &label_builder->frames.items[--label_builder->frames.count];
        const struct source_location *source =
            &profile->source_locations.items[frame->source_location];
        /* Use line 0 for a line in another file, which readers would show as a separate
         * function. */
        bool is_same_file = source->file == profile->functions.items[frame->function].file;
        struct entry entry = {.function = frame->function, .line = is_same_file ? source->line : 0};
        uint32_t label = table_intern(&label_builder->entries, &entry);
        array_push(labels, label);
    }
}

static void add_cost(struct entry *entry, const struct cost *cost)
{
    entry->weight += cost->weight;
    entry->samples += cost->samples;
}

static void sum_entry_costs(const struct model *model, const struct tree *tree,
                            entry_table *entries)
{
    const struct tree_node *nodes = tree->nodes.items;
    AUTO_FREE function_id *functions = allocate(tree->nodes.count, sizeof *functions);
    for (node_id id = 1; id < tree->nodes.count; id++)
        functions[id] = entries->items[nodes[id].label].function;
    AUTO_FREE bool *outermost =
        tree_flag_outermost_nodes(tree, functions, model->profile.functions.count);
    for (node_id id = 1; id < tree->nodes.count; id++) {
        add_cost(&entries->items[nodes[id].label], tree_get_self(tree, id));
        if (!nodes[id].parent || !outermost[id])
            continue;
        const struct entry *call_site = &entries->items[nodes[nodes[id].parent].label];
        struct entry call = {
            .function = call_site->function, .line = call_site->line, .callee = functions[id]};
        add_cost(table_intern_row(entries, &call), tree_get_total(tree, id));
    }
}

static int compare_by_function_and_line(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    if (a->function != b->function)
        return COMPARE(a->function, b->function);
    return a->line != b->line ? COMPARE(a->line, b->line) : COMPARE(a->callee, b->callee);
}

/* Objects, files and functions have separate ID spaces. Each name is printed in full only on its
 * first use. */
enum name_kind { NAME_OBJECT, NAME_FILE, NAME_FUNCTION, NAME_KIND_COUNT };

struct printer {
    const struct model *model;
    FILE *file;
    struct string_pool names[NAME_KIND_COUNT];
};

static const char *get_name(const struct model *model, function_id id, enum name_kind kind)
{
    const struct function *function = &model->profile.functions.items[id];
    if (kind == NAME_FUNCTION)
        return model_get_function_label(model, id);
    string_id module_path = model->profile.modules.items[function->module].path;
    return model_get_string(model,
                            kind == NAME_FILE && function->file ? function->file : module_path);
}

static void print_name(struct printer *printer, const char *key, enum name_kind kind,
                       function_id function)
{
    const char *name = get_name(printer->model, function, kind);
    size_t previous_count = printer->names[kind].strings.count;
    string_id name_id = string_pool_add(&printer->names[kind], *name ? name : "?");
    AUTO_FREE char *printable =
        name_id > previous_count ? text_escape(*name ? name : "?") : nullptr;
    fprintf(printer->file, "%s=(%" PRIu32 ")%s%s\n", key, name_id, printable ? " " : "",
            printable ? printable : "");
}

static void print_entry(struct printer *printer, const struct entry *entry)
{
    const struct model *model = printer->model;
    if (entry->callee) {
        print_name(printer, "cob", NAME_OBJECT, entry->callee);
        if (get_name(model, entry->callee, NAME_FILE) !=
            get_name(model, entry->function, NAME_FILE))
            print_name(printer, "cfi", NAME_FILE, entry->callee);
        print_name(printer, "cfn", NAME_FUNCTION, entry->callee);
        fprintf(printer->file, "calls=%" PRIu64 " 0\n", MAX(entry->samples, 1));
    }
    fprintf(printer->file, "%" PRIu32 " %" PRIu64 "\n", entry->line,
            model->has_clock ? entry->weight : entry->samples);
}

bool export_callgrind(struct report *report, struct error *)
{
    const struct model *model = &report->model;
    struct label_builder label_builder = {.model = model};
    CLEANUP(tree_deinit) struct tree tree;
    free(model_build_tree(model, &tree, append_line_labels, &label_builder));
    sum_entry_costs(model, &tree, &label_builder.entries);
    array_sort(&label_builder.entries, compare_by_function_and_line);

    struct printer printer = {.model = model, .file = report->output.file};
    AUTO_FREE char *command = text_escape(model_get_title(model));
    static const char *const events[METRIC_COUNT] = {"CPU_ns", "Allocated_bytes", "Live_bytes",
                                                     "Peak_bytes", "Page_faults"};
    const char *event = !model->has_clock ? "Samples"
                        : model->wall     ? "Wall_ns"
                                          : events[model->metric];
    fprintf(printer.file,
            "# callgrind format\nversion: 1\ncreator: csamp " CSAMP_VERSION "\ncmd: %s\n"
            "positions: line\nevents: %s\nsummary: %" PRIu64 "\n",
            command, event, model->has_clock ? model->total.weight : model->total.samples);
    function_id current = 0;
    array_for_each(entry, &label_builder.entries) {
        if (entry->function != current) {
            current = entry->function;
            fputc('\n', printer.file);
            print_name(&printer, "ob", NAME_OBJECT, current);
            print_name(&printer, "fl", NAME_FILE, current);
            print_name(&printer, "fn", NAME_FUNCTION, current);
        }
        if (entry->weight)
            print_entry(&printer, entry);
    }
    for (int kind = 0; kind < NAME_KIND_COUNT; kind++)
        string_pool_deinit(&printer.names[kind]);
    table_deinit(&label_builder.entries);
    free(label_builder.frames.items);
    return true;
}
