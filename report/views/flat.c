/* The views with one row for each function, line, address, thread or module. */
#include "common/base/text.h"
#include "report/model/totals.h"
#include "report/views/diff.h"

#include <inttypes.h>

bool write_functions(struct report *report, struct error *error)
{
    if (is_heap_metric(report->model.metric))
        return write_heap_functions(report, error);
    const struct model *model = &report->model;
    const struct listing_column columns[] = {
        SELF_COLUMNS(model),
        TOTAL_COLUMNS(model),
        {"self_samples", model->wall ? nullptr : "samples", COLUMN_NUMBER, false},
        {"total_samples", nullptr, COLUMN_NUMBER, false},
        FUNCTION_COLUMNS("function", "module"),
        {"file", nullptr, COLUMN_PATH, false},
        {"address", nullptr, COLUMN_WORD, false},
        STATE_COLUMNS(model),
    };
    struct listing listing;
    listing_begin(&listing, &report->output, "functions", columns, COUNT_OF(columns));
    AUTO_ARRAY ranking functions = {};
    model_rank_functions(model, &functions);
    size_t listed = get_ranked_row_limit(report, i, functions.count, functions.items[i].weight);
    for (size_t i = 0; i < listed; i++) {
        function_id id = functions.items[i].id;
        const struct function *function = &model->profile.functions.items[id];
        const struct function_total *row = &model->by_function[id];
        list_share(&listing, model, &row->self);
        list_share(&listing, model, &row->total);
        listing_add_count(&listing, row->self.samples);
        listing_add_count(&listing, row->total.samples);
        list_function(&listing, model, id);
        list_optional_string(&listing, model, function->file);
        listing_add_formatted(&listing, "0x%" PRIx64, function->start);
        list_state(&listing, model, &row->self, row->system_call);
    }
    listing_end(&listing);
    print_omitted_count(report, listed, functions.count);
    print_hidden_frame_hints(report);
    return true;
}

bool write_lines(struct report *report, struct error *error)
{
    if (report->comparison)
        return write_lines_diff(report, error);
    const struct model *model = &report->model;
    const struct listing_column columns[] = {
        SELF_COLUMNS(model),
        TOTAL_COLUMNS(model),
        {"self_samples", "samples", COLUMN_NUMBER, false},
        {"location", "line", COLUMN_WORD, false},
        {"file", nullptr, COLUMN_PATH, false},
        {"line", nullptr, COLUMN_NUMBER, false},
        FUNCTION_COLUMNS("function", nullptr),
    };
    AUTO_ARRAY line_total_array lines = {};
    model_collect_lines(model, 0, &lines);
    struct listing listing;
    listing_begin(&listing, &report->output, "lines", columns, COUNT_OF(columns));
    size_t listed = get_ranked_row_limit(report, i, lines.count,
                                         model->sort == SORT_TOTAL ? lines.items[i].total.weight
                                                                   : lines.items[i].self.weight);
    for (size_t i = 0; i < listed; i++) {
        const struct line_total *row = &lines.items[i];
        list_share(&listing, model, &row->self);
        list_share(&listing, model, &row->total);
        listing_add_count(&listing, row->self.samples);
        list_source_location(&listing, model, row);
        list_optional_string(&listing, model, row->file);
        listing_add_count(&listing, row->line);
        list_function(&listing, model, row->function);
    }
    listing_end(&listing);
    print_omitted_count(report, listed, lines.count);
    return true;
}

/* Keeps the `limit` addresses with the most self time, preserving their order. */
static void keep_top_addresses(address_total_array *addresses, size_t limit)
{
    AUTO_ARRAY ranking ranks = {};
    for (uint32_t i = 0; i < addresses->count; i++)
        array_push(&ranks, (struct rank){.weight = addresses->items[i].self.weight, .id = i});
    AUTO_FREE bool *is_kept = ranking_flag_top(&ranks, limit, addresses->count);
    size_t kept = 0;
    for (size_t i = 0; i < addresses->count; i++)
        if (is_kept[i])
            addresses->items[kept++] = addresses->items[i];
    addresses->count = kept;
}

static int compare_by_self_time(const void *left, const void *right)
{
    const struct address_total *a = left, *b = right;
    return a->self.weight != b->self.weight ? COMPARE(b->self.weight, a->self.weight)
                                            : COMPARE(a->location, b->location);
}

bool write_addresses(struct report *report, [[maybe_unused]] struct error *error)
{
    const struct model *model = &report->model;
    const struct listing_column columns[] = {
        {"address", "address", COLUMN_NUMBER, false},
        {"self_percent", "self", COLUMN_NUMBER, false},
        WEIGHT_DATA_COLUMN(model, "self_", false),
        {"self_samples", "samples", COLUMN_NUMBER, false},
        {nullptr, "function+offset", COLUMN_FUNCTION, false},
        {"offset", nullptr, COLUMN_NUMBER, false},
        FUNCTION_COLUMNS(nullptr, "module"),
    };
    AUTO_ARRAY address_total_array addresses = {};
    model_collect_addresses(model, &addresses);
    size_t count = addresses.count;
    keep_top_addresses(&addresses, get_row_limit(report, count));
    if (model->sort)
        array_sort(&addresses, compare_by_self_time);
    struct listing listing;
    listing_begin(&listing, &report->output, "addresses", columns, COUNT_OF(columns));
    array_for_each(row, &addresses) {
        /* The offset is relative to the physical function, even in inlined code. */
        source_location_id source_id = model_get_physical_source(model, row->location);
        const struct function *function =
            &model->profile.functions
                 .items[model->profile.source_locations.items[source_id].function];
        function_id id = model_get_function_at(model, source_id);
        uint64_t offset = subtract_saturating(row->address, function->start);
        listing_add_formatted(&listing, "0x%08" PRIx64, row->address);
        list_share(&listing, model, &row->self);
        listing_add_count(&listing, row->self.samples);
        if (row->module && (offset || !function->unnamed))
            listing_add_formatted(&listing, "%s+0x%" PRIx64, model_get_function_label(model, id),
                                  offset);
        else
            listing_add_text(&listing, model_get_function_label(model, id));
        listing_add_count(&listing, offset);
        list_function(&listing, model, id);
    }
    listing_end(&listing);
    print_omitted_count(report, addresses.count, count);
    return true;
}

bool write_threads(struct report *report, [[maybe_unused]] struct error *error)
{
    const struct model *model = &report->model;
    const struct listing_column columns[] = {
        {"percent", "share", COLUMN_NUMBER, false},
        WEIGHT_COLUMN(model, ""),
        {"samples", model->wall ? nullptr : "samples", COLUMN_NUMBER, false},
        {"cpu_seconds", "running", COLUMN_NUMBER, !model->wall},
        {"blocked_seconds", "blocked", COLUMN_NUMBER, !model->wall},
        {"runqueue_seconds", "for CPU", COLUMN_NUMBER, !model->wall},
        {"tid", "tid", COLUMN_NUMBER, false},
        {"name", "thread", COLUMN_FUNCTION, false},
        {"pid", model->wall ? nullptr : "pid", COLUMN_NUMBER, false},
        {"process", nullptr, COLUMN_TEXT, false},
        {"process_title", nullptr, COLUMN_TEXT, false},
        {nullptr, "process", COLUMN_TEXT, false},
    };
    AUTO_ARRAY ranking threads = {};
    model_rank_threads(model, &threads);
    struct listing listing;
    listing_begin(&listing, &report->output, "threads", columns, COUNT_OF(columns));
    size_t listed = get_ranked_row_limit(report, i, threads.count, threads.items[i].weight);
    for (size_t i = 0; i < listed; i++) {
        thread_id id = threads.items[i].id;
        const struct thread *thread = &model->profile.threads.items[id];
        const struct cost *cost = &model->by_thread[id];
        list_share(&listing, model, cost);
        listing_add_count(&listing, cost->samples);
        listing_add_seconds(&listing, cost_get_cpu_ns(cost));
        listing_add_seconds(&listing, cost->blocked_ns);
        listing_add_seconds(&listing, cost->runqueue_ns);
        listing_add_count(&listing, thread->tid);
        listing_add_text(&listing, model_get_thread_name(model, id));
        listing_add_count(&listing, thread->pid);
        listing_add_text(&listing, model_get_string(model, thread->process_name));
        listing_add_text(&listing, thread->process_title
                                       ? model_get_string(model, thread->process_title)
                                       : nullptr);
        listing_add_text(&listing, model_get_process_label(model, id));
    }
    listing_end(&listing);
    print_omitted_count(report, listed, threads.count);
    return true;
}

bool write_modules(struct report *report, [[maybe_unused]] struct error *error)
{
    static const char *const qualities[] = {[NAMES_UNRESOLVED] = "none",
                                            [NAMES_FILE_MISSING] = "missing",
                                            [NAMES_EXPORTS_ONLY] = "stripped",
                                            [NAMES_SYMBOLS] = "symbols",
                                            [NAMES_LINES] = "lines"};
    const struct model *model = &report->model;
    const struct listing_column columns[] = {
        SELF_COLUMNS(model),
        TOTAL_COLUMNS(model),
        {"self_samples", "samples", COLUMN_NUMBER, false},
        {"names", "names", COLUMN_WORD, false},
        {"name", nullptr, COLUMN_TEXT, false},
        {"path", "module", COLUMN_PATH, false},
        {"build_id", nullptr, COLUMN_WORD, false},
    };
    AUTO_ARRAY module_total_array modules = {};
    model_collect_modules(model, &modules);
    struct listing listing;
    listing_begin(&listing, &report->output, "modules", columns, COUNT_OF(columns));
    size_t listed = get_row_limit(report, modules.count);
    for (size_t i = 0; i < listed; i++) {
        const struct module_total *row = &modules.items[i];
        const struct module *module = &model->profile.modules.items[row->module];
        const char *path = model_get_string(model, module->path);
        list_share(&listing, model, &row->self);
        list_share(&listing, model, &row->total);
        listing_add_count(&listing, row->self.samples);
        listing_add_text(&listing,
                         module->kind == MODULE_MARKER ? nullptr : qualities[module->names]);
        listing_add_text(&listing, path_get_basename(path));
        listing_add_text(&listing, path);
        list_optional_string(&listing, model, module->build_id);
    }
    listing_end(&listing);
    print_omitted_count(report, listed, modules.count);
    return true;
}
