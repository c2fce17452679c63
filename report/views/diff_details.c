/* --diff with --tree, --lines and --function. */
#include "report/views/diff.h"
#include "report/views/tree_guides.h"

#include <inttypes.h>
#include <math.h>

/* Without --top, text output has at most this many rows in each section of --function. */
static constexpr size_t SECTION_ROWS = 12;

/* Text omits the small branches, unless they have changed. */
static bool *flag_listed_nodes(const struct report *report)
{
    const struct comparison_details *details = &report->comparison->details;
    const struct tree *tree = &details->calls;
    size_t top = report->request->top;
    bool prunes = report->output.style == STYLE_TEXT && !top;
    double min_weight = prunes ? MIN_BRANCH_SHARE * (double)tree_get_total(tree, 0)->weight : 0;
    bool *is_listed = tree_flag_top_nodes(tree, top ? top : SIZE_MAX, (uint64_t)min_weight, 0);
    for (node_id id = (node_id)tree->nodes.count - 1; prunes && id; id--) {
        is_listed[id] = is_listed[id] ||
                        classify_change(&details->noise, details->nodes.items[id].total).verdict !=
                            VERDICT_SAME;
        is_listed[tree->nodes.items[id].parent] |= is_listed[id];
    }
    return is_listed;
}

bool write_tree_diff(struct report *report, [[maybe_unused]] struct error *error)
{
    const struct listing_column columns[] = {
        {"id", nullptr, COLUMN_NUMBER, false},         {"parent", nullptr, COLUMN_NUMBER, false},
        {"depth", nullptr, COLUMN_NUMBER, false},      CHANGE_COLUMNS(report->comparison->metric),
        {"name", "function", COLUMN_FUNCTION, false},  {"module", nullptr, COLUMN_TEXT, false},
        {"self_verdict", nullptr, COLUMN_WORD, false},
    };
    const struct comparison *comparison = report->comparison;
    const struct tree *tree = &comparison->details.calls;
    AUTO_FREE bool *is_listed = flag_listed_nodes(report);
    AUTO_FREE struct branch_info *branches = compute_branch_info(tree, is_listed);
    CLEANUP(guides_deinit) struct guides guides = {};
    write_diff_header(report, COMPARED_TOTAL_TIME);
    struct listing listing;
    listing_begin(&listing, &report->output, "tree", columns, COUNT_OF(columns));
    bool is_pruned = false;
    for (node_id id = 0; (id = tree_get_next_node(tree, id, !id || is_listed[id]));) {
        const struct tree_node *node = &tree->nodes.items[id];
        const struct branch_info *parent = &branches[node->parent];

        is_pruned |= !is_listed[id];
        if (!is_listed[id])
            continue;
        const struct node_series *series = &comparison->details.nodes.items[id];
        struct change self = classify_change(&comparison->details.noise, series->self);
        struct change total = classify_change(&comparison->details.noise, series->total);
        listing_add_count(&listing, id);
        listing_add_count(&listing, node->parent);
        listing_add_count(&listing, node->depth - 1);
        list_change(&listing, comparison, &total);
        list_guides(&listing, &guides, node, parent->children > 1, parent->last_child == id);
        list_compared_function(&listing, comparison, node->label);
        listing_add_text(&listing, comparison_get_verdict_name(comparison, &self));
    }
    listing_end(&listing);
    print_tree_legend(&report->output, false);
    if (is_pruned && !report->request->top)
        output_write_paragraph(&report->output,
                               "Unchanged branches under %g%% are omitted; --top 0 lists them.",
                               100 * MIN_BRANCH_SHARE);
    return true;
}

/* One table of lines or functions. */
struct section {
    const char *key, *heading;
    enum detail_kind kind;
    bool uses_self_time;
};

/* Ranks the significant changes first, and then by absolute change. */
static void rank_rows(const struct report *report, const struct section *section, ranking *ranks)
{
    const struct comparison_details *details = &report->comparison->details;
    for (uint32_t id = 0; id < details->rows.count; id++) {
        const struct detail_change *row = &details->rows.items[id];
        const struct change *change = section->uses_self_time ? &row->self : &row->total;
        bool is_visible =
            row->kind == DETAIL_SUBJECT || change->old_weight + change->new_weight > 0;
        if (row->kind == section->kind && row->subject == details->subject && is_visible)
            array_push(ranks,
                       (struct rank){change->verdict != VERDICT_SAME,
                                     (uint64_t)fabs(change->new_weight - change->old_weight), id});
    }
    ranking_sort(ranks);
}

static void list_row(struct listing *listing, const struct comparison *comparison,
                     const struct section *section, const struct detail_change *row)
{
    const char *file = string_pool_get(&comparison->details.strings, row->file);
    bool has_line = row->file && row->line;
    listing_add_text(listing, section->key);
    list_change(listing, comparison, section->uses_self_time ? &row->self : &row->total);
    if (has_line && row->old_line)
        listing_add_formatted(listing, "%s:%" PRIu32 " (was %" PRIu32 ")", file, row->line,
                              row->old_line);
    else if (has_line)
        listing_add_formatted(listing, "%s:%" PRIu32, file, row->line);
    else
        listing_add_text(listing, "?");
    listing_add_text(listing, has_line ? file : nullptr);
    listing_add_count(listing, row->line);
    listing_add_count(listing, row->old_line ? row->old_line : row->line);
    list_compared_function(listing, comparison, row->id);
}

/* CSV has one table, with each row's section in a column. */
static void write_sections(struct report *report, const struct section *sections, size_t count)
{
    const struct comparison *comparison = report->comparison;
    struct output *output = &report->output;
    bool is_csv = output->style == STYLE_CSV, has_subject = count > 1;
    struct listing listing;
    for (const struct section *section = sections; section < sections + count; section++) {
        AUTO_ARRAY ranking ranks = {};
        rank_rows(report, section, &ranks);
        if (!ranks.count && output->style == STYLE_TEXT)
            continue;
        bool is_lines = section->kind == DETAIL_LINE, hides_lines = !is_lines && !is_csv;
        const struct listing_column columns[] = {
            {"section", nullptr, COLUMN_WORD, !is_csv || !has_subject},
            CHANGE_COLUMNS(comparison->metric),
            {nullptr, "line", COLUMN_PATH, hides_lines},
            {"file", nullptr, COLUMN_PATH, hides_lines},
            {"line", nullptr, COLUMN_NUMBER, hides_lines},
            {"old_line", nullptr, COLUMN_NUMBER, hides_lines},
            {"name", section->heading, COLUMN_FUNCTION, false},
            {"module", is_lines ? nullptr : "module", COLUMN_TEXT, false},
        };
        if (is_csv && section > sections)
            listing.columns = columns;
        else
            listing_begin(&listing, output, section->key, columns, COUNT_OF(columns));
        size_t listed =
            has_subject ? get_row_limit(report, ranks.count) : get_change_row_limit(report, &ranks);
        if (has_subject && output->style == STYLE_TEXT && !report->request->top)
            listed = MIN(listed, SECTION_ROWS);
        for (size_t i = 0; i < listed; i++)
            list_row(&listing, comparison, section,
                     &comparison->details.rows.items[ranks.items[i].id]);
        if (!is_csv || section + 1 == sections + count)
            listing_end(&listing);
        print_omitted_count(report, listed, ranks.count);
        if (section + 1 < sections + count)
            output_write_blank_line(output);
    }
}

bool write_lines_diff(struct report *report, [[maybe_unused]] struct error *error)
{
    bool uses_self_time = report->request->selection.sort != SORT_TOTAL;
    write_diff_header(report, uses_self_time ? COMPARED_SELF_TIME : COMPARED_TOTAL_TIME);
    write_sections(report, &(struct section){"lines", "function", DETAIL_LINE, uses_self_time}, 1);
    return true;
}

bool write_function_diff(struct report *report, [[maybe_unused]] struct error *error)
{
    AUTO_FREE char *self_heading =
        string_format("self %s of", get_metric_noun(report->comparison->metric));
    const struct section sections[] = {
        {"callers", "called by", DETAIL_CALLER, false},
        {"functions", "function", DETAIL_SUBJECT, false},
        {"self", self_heading, DETAIL_SUBJECT, true},
        {"callees", "calls", DETAIL_CALLEE, false},
        {"lines", nullptr, DETAIL_LINE, false},
    };
    write_diff_header(report, COMPARED_TOTAL_TIME);
    write_sections(report, sections, COUNT_OF(sections));
    return true;
}
