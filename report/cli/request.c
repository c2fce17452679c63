#include "report/cli/request.h"

#include "common/base/text.h"
#include "common/os/os.h"
#include "common/protocol/push_settings.h"
#include "report/html/html.h"

#include <getopt.h>

#define DEFAULT_PROFILE "profile"

/* The code of an option with a short form is that character. */
enum option_code {
    OPTION_THREAD = 256,
    OPTION_HEAP,
    OPTION_HEAP_LIVE,
    OPTION_HEAP_PEAK,
    OPTION_PAGE_FAULTS,
    OPTION_LIBRARY_FRAMES,
    OPTION_PID,
    OPTION_ALL_THREADS,
    OPTION_FROM,
    OPTION_TO,
    OPTION_LAST,
    OPTION_SLOW_FRAMES,
    OPTION_FRAME,
    OPTION_BUDGET,
    OPTION_FOCUS,
    OPTION_IGNORE,
    OPTION_ONLY,
    OPTION_INTERPRETER_FRAMES,
    OPTION_SORT,
    OPTION_INLINE,
    OPTION_CPU,
    OPTION_TOP,
    OPTION_FAIL_OVER,
    OPTION_MAP,
    OPTION_DEBUG_DIR,
    OPTION_SOURCE_DIR,
    OPTION_FORMAT,
    OPTION_EMBED_SOURCE,
    OPTION_PUSH,
    OPTION_LABEL,
    OPTION_SKIP_REQUESTS,
    OPTION_VERSION,
    OPTION_FIRST_VIEW,
};

static const struct setting {
    int code;
    const char *name, *argument, *help;
    const char *section; /* the heading that precedes it in --help */
} settings[] = {
    {OPTION_HEAP, "heap", nullptr, "allocated bytes", "Memory, in place of time"},
    {OPTION_HEAP_LIVE, "heap-live", nullptr, "bytes that were never freed", nullptr},
    {OPTION_HEAP_PEAK, "heap-peak", nullptr, "live bytes when the heap was largest", nullptr},
    {OPTION_PAGE_FAULTS, "page-faults", nullptr, "page faults", nullptr},
    {OPTION_LIBRARY_FRAMES, "library-frames", nullptr,
     "show the allocator and the standard library", nullptr},
    {OPTION_THREAD, "thread", "NAME", "only threads with this name or ID (repeatable)",
     "Selection"},
    {OPTION_PID, "pid", "PID", "only this process (repeatable)", nullptr},
    {OPTION_ALL_THREADS, "all-threads", nullptr, "wall time includes threads that never ran",
     nullptr},
    {OPTION_FROM, "from", "TIME", "only from this second, or a clock time: 14:03:22", nullptr},
    {OPTION_TO, "to", "TIME", "only up to this time", nullptr},
    {OPTION_LAST, "last", "SECONDS", "only this much at the end of the recording", nullptr},
    {OPTION_SLOW_FRAMES, "slow-frames", nullptr, "only the time within slow frames", nullptr},
    {OPTION_FRAME, "frame", "N", "only the time within this frame; the first is 1", nullptr},
    {OPTION_BUDGET, "budget", "MS", "a longer frame is slow (default: from the median)", nullptr},
    {OPTION_FOCUS, "focus", "REGEX", "only stacks with a function that matches", nullptr},
    {OPTION_IGNORE, "ignore", "REGEX", "only stacks with no function that matches", nullptr},
    {OPTION_ONLY, "only", "REGEX", "only frames that match; callers absorb the others", nullptr},
    {OPTION_INTERPRETER_FRAMES, "interpreter-frames", nullptr,
     "show the internals of a script's interpreter", nullptr},
    {OPTION_INLINE, "inline", nullptr, "show inlined functions as separate frames", nullptr},
    {OPTION_CPU, "cpu", nullptr, "only the CPU time of a recording made with --wall", nullptr},
    {OPTION_SORT, "sort", "ORDER", "order the rows by self or total time", nullptr},
    {OPTION_TOP, "top", "N", "only the N rows with the most time; 0 for all", nullptr},
    {OPTION_FAIL_OVER, "fail-over", "PERCENT", "with --diff, exit 1 for a greater slowdown",
     "Comparison"},
    {'e', "executable", "BINARY", "read symbols from this build of the program", "Symbols"},
    {OPTION_MAP, "map", "FILE", "symbolize a classic profile from a map or nm file", nullptr},
    {OPTION_DEBUG_DIR, "debug-dir", "DIR", "also search DIR for debug files (repeatable)", nullptr},
    {OPTION_SOURCE_DIR, "source-dir", "DIR", "also search DIR for source files (repeatable)",
     nullptr},
    {'o', "output", "FILE", "write to FILE instead of standard output", "Output"},
    {OPTION_FORMAT, "format", "FORMAT", "one of the formats below", nullptr},
    {OPTION_EMBED_SOURCE, "embed-source", nullptr,
     "put the hottest functions' code in the HTML page", nullptr},
    {OPTION_PUSH, "push", "URL", "upload the profile as pprof to a Pyroscope server", nullptr},
    {OPTION_LABEL, "label", "KEY=VALUE", "add a label to the upload (repeatable)", nullptr},
    {OPTION_SKIP_REQUESTS, "skip-requests", "N", "resume an upload after its first N requests",
     nullptr},
    {'h', "help", nullptr, "show this help", nullptr},
    {OPTION_VERSION, "version", nullptr, "show the version", nullptr},
};

static void print_option(FILE *file, int code, const char *name, const char *argument,
                         const char *help)
{
    char letter[] = {'-', (char)code, ',', ' ', '\0'};
    AUTO_FREE char *usage = string_format("%s--%s %s", code < OPTION_THREAD ? letter : "", name,
                                          argument ? argument : "");
    fprintf(file, "  %-25s%s\n", usage, help);
}

static char *join_format_names(void)
{
    char *names = string_copy(formats[0].name);
    for (const struct format *format = formats + 1; format->name; format++) {
        AUTO_FREE char *prefix = names;
        names = string_format("%s %s", prefix, format->name);
    }
    return names;
}

void print_help(FILE *file)
{
    fputs("Usage: csamp-report [OPTION...] [PROFILE...]\n"
          "Reports time or memory. Profiles are merged; the default is ./" DEFAULT_PROFILE
          ".\n\nViews:\n",
          file);
    for (const struct view *view = views; view->option; view++)
        print_option(file, OPTION_FIRST_VIEW, view->option, view->argument, view->help);
    for (const struct setting *setting = settings; setting < settings + COUNT_OF(settings);
         setting++) {
        if (setting->section)
            fprintf(file, "\n%s:\n", setting->section);
        print_option(file, setting->code, setting->name, setting->argument, setting->help);
    }
    AUTO_FREE char *names = join_format_names();
    fprintf(file, "\nFormats: %s\n\nSee csamp-report(1) for more.\n", names);
}

static bool select_format(struct request *request, const char *name, struct error *error)
{
    for (request->format = formats; request->format->name; request->format++)
        if (strcmp(request->format->name, name) == 0)
            return true;
    AUTO_FREE char *names = join_format_names();
    return fail(error, "unknown format '%s'; choose from: %s", name, names);
}

static bool select_view(struct request *request, const struct view *view, const char *argument,
                        struct error *error)
{
    unsigned flags = view->flags | (request->view ? request->view->flags : 0);
    bool is_combined = flags & VIEW_COMPARES && flags & VIEW_COMBINES_WITH_DIFF;
    if (request->view && request->view != view && !is_combined)
        return fail(error, "--%s and --%s are different views; choose one", request->view->option,
                    view->option);
    if (!is_combined || view->flags & VIEW_COMBINES_WITH_DIFF) {
        request->view = view;
        request->view_argument = argument;
    }
    if (view->flags & VIEW_COMPARES)
        array_push(&request->old_paths, argument);
    return true;
}

/* --heap may accompany --heap-live or --heap-peak, which then takes precedence. */
static bool select_metric(struct selection *selection, enum metric metric, struct error *error)
{
    enum metric previous = selection->metric;
    if (metric == METRIC_ALLOCATED && is_heap_metric(previous))
        return true;
    bool is_refined = previous == METRIC_ALLOCATED && is_heap_metric(metric);
    if (previous != METRIC_TIME && previous != metric && !is_refined)
        return fail(error, "%s and %s are different metrics; choose one",
                    get_metric_option(previous), get_metric_option(metric));
    selection->metric = metric;
    return true;
}

static bool parse_percent(const char *text, double *fraction, struct error *error)
{
    char *end;
    *fraction = strtod(text, &end) / 100;
    if (end == text || (*end && strcmp(end, "%") != 0) || !(*fraction >= 0 && *fraction <= 1e6))
        return fail(error, "--fail-over takes a percentage, such as 10%%, not '%s'", text);
    return true;
}

static bool set_pattern_option(const char **setting, const char *option, const char *value,
                               struct error *error)
{
    if (*setting)
        return fail(error, "%s is given twice; join the patterns as 'one|other'", option);
    *setting = value;
    return true;
}

static bool parse_time_option(const char *option, const char *text, uint64_t *offset_ns,
                              struct clock_time *clock_time, struct error *error)
{
    *offset_ns = 0;
    *clock_time = (struct clock_time){};
    return strchr(text, ':') ? clock_time_parse(clock_time, option, text, error)
                             : parse_seconds(option, text, offset_ns, error);
}

/* Applies the options that select processes and times. */
static bool apply_scope_option(struct selection *selection, int code, const char *value,
                               struct error *error)
{
    uint64_t pid;
    switch (code) {
    case OPTION_PID:
        if (!parse_count("--pid", value, 1, INT32_MAX, &pid, error))
            return false;
        array_push(&selection->pids, (uint32_t)pid);
        return true;
    case OPTION_ALL_THREADS:
        selection->omits_dormant_threads = false;
        return true;
    case OPTION_FROM:
        return parse_time_option("--from", value, &selection->from_ns, &selection->from_clock,
                                 error);
    case OPTION_TO:
        return parse_time_option("--to", value, &selection->to_ns, &selection->to_clock, error) &&
               (selection->to_ns || selection->to_clock.is_set ||
                fail(error, "--to must be greater than 0"));
    default:
        return parse_seconds("--last", value, &selection->last_ns, error) &&
               (selection->last_ns || fail(error, "--last must be greater than 0"));
    }
}

static bool apply_option(struct request *request, int code, const char *value, struct error *error)
{
    struct selection *selection = &request->selection;
    uint64_t count;
    switch (code) {
    case OPTION_THREAD:
        array_push(&selection->threads, value);
        return true;
    case OPTION_PID:
    case OPTION_ALL_THREADS:
    case OPTION_FROM:
    case OPTION_TO:
    case OPTION_LAST:
        return apply_scope_option(selection, code, value, error);
    case OPTION_HEAP:
        return select_metric(selection, METRIC_ALLOCATED, error);
    case OPTION_HEAP_LIVE:
        return select_metric(selection, METRIC_LIVE, error);
    case OPTION_HEAP_PEAK:
        return select_metric(selection, METRIC_PEAK, error);
    case OPTION_PAGE_FAULTS:
        return select_metric(selection, METRIC_FAULTS, error);
    case OPTION_LIBRARY_FRAMES:
        selection->library_frames = true;
        return true;
    case OPTION_SLOW_FRAMES:
        selection->slow_frames = true;
        return true;
    case OPTION_FRAME:
        if (!parse_count("--frame", value, 1, UINT32_MAX, &count, error))
            return false;
        selection->frame_number = (uint32_t)count;
        return true;
    case OPTION_BUDGET:
        return parse_milliseconds("--budget", value, &selection->budget_ns, error);
    case OPTION_FOCUS:
        return set_pattern_option(&selection->focus, "--focus", value, error);
    case OPTION_IGNORE:
        return set_pattern_option(&selection->ignore, "--ignore", value, error);
    case OPTION_ONLY:
        return set_pattern_option(&selection->only, "--only", value, error);
    case OPTION_INTERPRETER_FRAMES:
        selection->interpreter_frames = true;
        return true;
    case OPTION_SORT:
        selection->sort = strcmp(value, "self") == 0 ? SORT_SELF : SORT_TOTAL;
        return selection->sort == SORT_SELF || strcmp(value, "total") == 0 ||
               fail(error, "--sort takes self or total, not '%s'", value);
    case OPTION_INLINE:
        selection->inlines = true;
        return true;
    case OPTION_CPU:
        selection->time = TIME_CPU;
        return true;
    case OPTION_TOP:
        if (!parse_count("--top", value, 0, UINT32_MAX, &count, error))
            return false;
        request->top = count ? (size_t)count : SIZE_MAX;
        return true;
    case OPTION_FAIL_OVER:
        return parse_percent(value, &request->fail_over, error);
    case 'e':
        request->names.executable = value;
        return true;
    case OPTION_MAP:
        request->names.map_path = value;
        return true;
    case OPTION_DEBUG_DIR:
        array_push(&request->names.debug_dirs, value);
        return true;
    case OPTION_SOURCE_DIR:
        array_push(&request->source_dirs, value);
        return path_is_directory(value) ||
               fail(error,
                    "%s is not a directory; --source-dir requires a directory of source files",
                    value);
    case 'o':
        request->output_path = value;
        return true;
    case OPTION_FORMAT:
        return select_format(request, value, error);
    case OPTION_EMBED_SOURCE:
        request->embeds_source = true;
        return true;
    case OPTION_PUSH:
        free(request->push_url);
        request->push_url = push_extract_url((char *)value, error);
        return request->push_url;
    case OPTION_LABEL:
        array_push(&request->labels, value);
        return push_validate_label(value, error);
    case OPTION_SKIP_REQUESTS:
        if (!parse_count("--skip-requests", value, 0, UINT32_MAX, &count, error))
            return false;
        request->skipped_request_count = (uint32_t)count;
        return true;
    case 'h':
        request->show_help = true;
        return true;
    case OPTION_VERSION:
        request->show_version = true;
        return true;
    default:
        return select_view(request, &views[code - OPTION_FIRST_VIEW], value, error);
    }
}

static bool check_metric(const struct request *request, struct error *error)
{
    const struct selection *selection = &request->selection;
    const char *option = get_metric_option(selection->metric);
    if (selection->metric == METRIC_TIME)
        return !selection->library_frames ||
               fail(error, "--library-frames requires --heap or --page-faults");
    if (request->view->flags & VIEW_COMPARES_FRAMES)
        return fail(
            error,
            "--frames reports only time; omit %s, or use %s --slow-frames for the functions "
            "in slow frames",
            option, option);
    if (request->view->flags & VIEW_NEEDS_TIME)
        return fail(error, "--%s reports only time; omit %s", request->view->option, option);
    if (request->format->needs_time)
        return fail(error, "--format %s exports only time; omit %s, or use --format pprof",
                    request->format->name, option);
    if (request->push_url)
        return fail(error, "--push uploads only time; omit %s", option);
    return selection->time != TIME_CPU ||
           fail(error, "--cpu selects a kind of time; omit it or %s", option);
}

static bool check_request(const struct request *request, struct error *error)
{
    const struct selection *selection = &request->selection;
    if (selection->to_ns && selection->to_ns <= selection->from_ns)
        return fail(error,
                    "--to must be greater than --from; both are relative to the recording's start");
    if (request->fail_over >= 0 && !request->old_paths.count)
        return fail(error, "--fail-over requires --diff OLD");
    if (request->embeds_source &&
        (request->format->export != export_html || request->old_paths.count))
        return fail(error, "--embed-source requires --format html, without --diff");
    if (request->labels.count && !request->push_url)
        return fail(error, "--label requires --push");
    if (request->skipped_request_count && !request->push_url)
        return fail(error, "--skip-requests requires --push");
    if (request->push_url && (request->output_path || request->view != views ||
                              request->format != formats || request->paths.count > 1))
        return fail(error, "--push requires exactly one profile, and no view, -o or --format");
    if (request->format->has_no_rows && request->top && request->top != SIZE_MAX)
        return fail(error, "--format %s has no rows for --top; filter with --focus instead",
                    request->format->name);
    if (request->view->flags & (VIEW_COMPARES | VIEW_COMPARES_FRAMES) && request->old_paths.count &&
        request->format->compares)
        return true;
    if (request->format->export && request->view != views)
        return fail(error,
                    "--format %s exports complete stacks and has no --%s view; omit one option",
                    request->format->name, request->view->option);
    return true;
}

bool request_parse(struct request *request, int argc, char **argv, struct error *error)
{
    *request = (struct request){
        .format = formats, .fail_over = -1, .selection.omits_dormant_threads = true};
    AUTO_ARRAY ARRAY(struct option) options = {};
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        array_push(&options, (struct option){settings[i].name, settings[i].argument != nullptr,
                                             nullptr, settings[i].code});
    for (int i = 0; views[i].option; i++)
        array_push(&options, (struct option){views[i].option, views[i].argument != nullptr, nullptr,
                                             OPTION_FIRST_VIEW + i});
    array_push(&options, (struct option){});

    opterr = 0;
    for (int code; (code = getopt_long(argc, argv, ":e:o:h", options.items, nullptr)) != -1;) {
        if (code == ':')
            return fail(error, "%s requires a value; see csamp-report --help", argv[optind - 1]);
        if (code == '?' && optopt && optopt < OPTION_THREAD)
            return fail(error, "unknown option -%c; see csamp-report --help", optopt);
        if (code == '?')
            return fail(error, "unknown option %s; see csamp-report --help", argv[optind - 1]);
        if (!apply_option(request, code, optarg, error))
            return false;
    }
    for (int i = optind; i < argc; i++)
        array_push(&request->paths, argv[i]);
    if (!request->paths.count)
        array_push(&request->paths, DEFAULT_PROFILE);
    if (!request->view)
        request->view = views;
    request->selection.interpreter_frames |= (request->view->flags & VIEW_LISTS_ADDRESSES) != 0;
    /* A comparison needs the same threads on both sides, and other tools have their own filters. */
    if (request->view->flags & VIEW_LISTS_THREADS || request->old_paths.count ||
        request->push_url || (request->format->export && request->format->export != export_html))
        request->selection.omits_dormant_threads = false;
    request->selection.grouping =
        request->push_url ? GROUP_BY_THREAD_NAME : request->format->grouping;
    request->selection.keeps_subset = request->format->needs_subset && !request->old_paths.count;
    return check_metric(request, error) && check_request(request, error);
}

void request_deinit(struct request *request)
{
    free(request->push_url);
    array_deinit(&request->labels);
    array_deinit(&request->paths);
    array_deinit(&request->old_paths);
    array_deinit(&request->selection.threads);
    array_deinit(&request->selection.pids);
    array_deinit(&request->names.debug_dirs);
    array_deinit(&request->source_dirs);
}
