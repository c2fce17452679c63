/* csamp-report: loads profiles into the model, and writes one view or export of it. */
#include "common/base/text.h"
#include "common/base/version.h"
#include "common/protocol/push_settings.h"
#include "report/cli/request.h"
#include "report/export/push.h"
#include "report/format/progress.h"
#include "report/system/system.h"
#include "report/views/empty_result.h"
#include "report/views/views.h"

static constexpr int EXIT_REGRESSION = 1;
static constexpr int EXIT_ERROR = 2;
static constexpr int EXIT_INCONCLUSIVE = 4;

static bool check_output_path(const struct request *request, struct error *error)
{
    const char *path = request->output_path;
    if (!path)
        return true;
    struct error ignored;
    AUTO_FCLOSE FILE *old = path_is_stream(path) ? nullptr : open_regular_file(path, &ignored);
    bool is_input = old && file_is_profile(old);
    const char *others[] = {request->names.executable, request->names.map_path};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        is_input |= others[i] && is_same_file(path, others[i]);
    array_for_each(input, &request->paths)
        is_input |= is_same_file(path, *input);
    array_for_each(input, &request->old_paths)
        is_input |= is_same_file(path, *input);
    return !is_input ||
           fail(error,
                "-o would overwrite %s, which is a profile or an input file; choose another path",
                path);
}

static bool open_output(struct report *report, struct error *error)
{
    const struct request *request = report->request;
    if (!check_output_path(request, error) ||
        !output_init(&report->output, request->output_path, request->format->style, error))
        return false;
    if (request->format->binary && report->output.terminal)
        return fail(error, "--format %s is binary and cannot be written to a terminal; add -o FILE",
                    request->format->name);
    return true;
}

static bool check_clock(const struct model *model, const struct selection *selection,
                        struct error *error)
{
    if (!model->has_clock)
        return !selection_has_time_bounds(selection) ||
               fail(error, "a classic profile has no timestamps; omit %s",
                    selection->last_ns ? "--last" : "--from and --to");
    return !selection->from_clock.is_set || !selection->to_clock.is_set ||
           clock_time_resolve(&selection->from_clock, &model->profile) <
               clock_time_resolve(&selection->to_clock, &model->profile) ||
           fail(error, "--to must be later than --from");
}

static bool load_report(struct report *report, struct error *error)
{
    const struct request *request = report->request;
    const struct selection *selection = &request->selection;
    struct model *model = &report->model;
    if (request->old_paths.count) {
        unsigned flags = request->view->flags;
        struct detail_request details = {
            .has_tree = flags & VIEW_COMPARES_TREE,
            .has_unfolded_tree = request->format->compares,
            .has_lines = flags & VIEW_COMPARES_LINES,
            .function = flags & VIEW_COMPARES_FUNCTION ? request->view_argument : nullptr};
        report->comparison =
            comparison_create(&request->old_paths, &request->paths, &request->names, selection,
                              flags & VIEW_COMPARES_FRAMES, details, model, error);
        if (!report->comparison)
            return false;
        if (request->fail_over >= 0 &&
            !comparison_apply_threshold(report->comparison, request->fail_over, error))
            return false;
        if (request->paths.count == 1)
            return check_clock(model, selection, error);
        model_deinit(model);
    }
    struct scan_observer observer = stays_get_observer(&report->stays);
    bool finds_stalls =
        (request->view->flags & VIEW_FINDS_STALLS || request->format->finds_stalls) &&
        selection->metric == METRIC_TIME && !report->comparison;
    return model_load(model, request->paths.items, request->paths.count, &request->names, error) &&
           check_clock(model, selection, error) &&
           model_apply_observed_selection(model, selection, finds_stalls ? &observer : nullptr,
                                          error);
}

static void log_notes(const note_array *notes)
{
    array_for_each(note, notes)
        log_message("%s", *note);
}

static bool write_report(struct report *report, struct error *error)
{
    const struct request *request = report->request;
    const struct view *view = request->view;
    bool is_text_view = !request->format->export && request->format->style == STYLE_TEXT;
    report->empty = !view->has_rows(report, error);
    if (report->empty && is_text_view)
        return false;
    if (view->flags & VIEW_INTERACTIVE)
        return view->write(report, error);
    CLEANUP(notes_deinit) note_array file_errors = {}, notes = {};
    if (report->empty) { /* Machine-readable output must still be a valid file. */
        array_push(&file_errors, string_copy(error->message));
    } else {
        model_collect_file_errors(&report->model, &file_errors);
        add_unknown_thread_notes(report, &file_errors);
    }
    struct error warning;
    if (report->comparison && !build_index_check_sides(&report->comparison->builds, &warning))
        array_push(&file_errors, string_copy(warning.message));
    if (view->flags & VIEW_LISTS_CALLS)
        model_collect_call_notes(&report->model, &notes);
    model_collect_notes(&report->model, &notes);

    bool written = request->format->export ? request->format->export(report, error)
                                           : write_view(report, &file_errors, &notes, error);
    if (!written || !output_commit(&report->output, error))
        return false;
    progress_end();
    log_notes(&file_errors);
    if (!is_text_view && request->format->style != STYLE_JSON)
        log_notes(&notes);
    return true;
}

static int write_or_push_report(struct report *report, struct error *error)
{
    bool is_retryable = false;
    if (report->request->push_url ? push_report(report, &is_retryable, error)
                                  : write_report(report, error))
        return EXIT_SUCCESS;
    return is_retryable ? EXIT_PUSH_RETRYABLE : EXIT_ERROR;
}

static int check_threshold(const struct report *report)
{
    if (report_regressions(report))
        return EXIT_REGRESSION;
    return report_inconclusive_result(report) ? EXIT_INCONCLUSIVE : EXIT_SUCCESS;
}

/* Returns true if --only or the view's argument may name a frame that is hidden. */
static bool needs_hidden_frames(struct report *report)
{
    report_writer *check = report->request->view->check;
    struct error ignored;
    return (report->model.hides_interpreter || report->model.hides_libraries) &&
           (!report->model.has_only_match || (check && !check(report, &ignored)));
}

static int run_request(struct request *request, struct error *error)
{
    struct report report = {.request = request};
    raise_open_file_limit();
    enable_huge_pages();
    progress_begin();
    bool loaded = open_output(&report, error) && load_report(&report, error);
    if (loaded && needs_hidden_frames(&report)) {
        request->selection.interpreter_frames = request->selection.library_frames = true;
        comparison_destroy(report.comparison);
        report.comparison = nullptr;
        stays_deinit(&report.stays);
        model_deinit(&report.model);
        loaded = load_report(&report, error);
    }
    /* An export scans the samples again, but progress must not interleave with output on a
     * terminal. */
    if (report.output.terminal || !request->format->export)
        progress_end();
    int status = loaded ? write_or_push_report(&report, error) : EXIT_ERROR;
    progress_end();
    if (status == EXIT_SUCCESS && request->fail_over >= 0)
        status = check_threshold(&report);
    comparison_destroy(report.comparison);
    annotation_deinit(&report.annotation);
    stays_deinit(&report.stays);
    output_deinit(&report.output);
    model_deinit(&report.model);
    return status;
}

int main(int argc, char **argv)
{
    program_name = "csamp-report";
    struct error error;
    CLEANUP(request_deinit) struct request request;
    int status = EXIT_SUCCESS;
    if (!request_parse(&request, argc, argv, &error))
        status = EXIT_ERROR;
    else if (request.show_help)
        print_help(stdout);
    else if (request.show_version)
        puts("csamp-report " CSAMP_VERSION);
    else
        status = run_request(&request, &error);
    if (status == EXIT_ERROR || status == EXIT_PUSH_RETRYABLE)
        log_message("%s", error.message);
    return status;
}
