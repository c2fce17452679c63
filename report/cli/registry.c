/* The tables of views and formats. */
#include "report/export/exports.h"
#include "report/html/html.h"
#include "report/tui/tui.h"
#include "report/views/empty_result.h"
#include "report/views/games.h"

/* A live recording is accepted without rows, because it can gain some later. */
static bool has_tui_rows(struct report *report, struct error *error)
{
    struct error ignored;
    return model_is_live(&report->model) || has_samples(report, error) ||
           has_frames(report, &ignored) || has_zones(report, &ignored);
}

const struct view views[] = {
    {"functions", nullptr, "time in each function (the default)", write_functions, has_samples,
     nullptr, 0},
    {"tree", nullptr, "the call tree, from the top down", write_tree, has_samples, nullptr,
     VIEW_COMPARES_TREE},
    {"callers", nullptr, "the hottest functions, each with its callers", write_callers, has_samples,
     nullptr, 0},
    {"function", "NAME", "one function's callers, callees and hottest lines", write_function,
     has_samples, check_function, VIEW_COMPARES_FUNCTION},
    {"annotate", "NAME", "one function's source and disassembly", write_annotation, has_samples,
     check_annotation, VIEW_LISTS_ADDRESSES},
    {"lines", nullptr, "time on each source line", write_lines, has_samples, nullptr,
     VIEW_COMPARES_LINES},
    {"addresses", nullptr, "the histogram, in address order", write_addresses, has_samples, nullptr,
     VIEW_LISTS_ADDRESSES},
    {"threads", nullptr, "time in each thread", write_threads, has_samples, nullptr,
     VIEW_LISTS_THREADS},
    {"modules", nullptr, "time in each executable and library", write_modules, has_samples, nullptr,
     0},
    {"frames", nullptr, "frame times, and the cause of each slow frame", write_frames, has_frames,
     nullptr, VIEW_COMPARES_FRAMES | VIEW_NEEDS_TIME},
    {"stalls", nullptr, "the longest stays in functions that are usually brief", write_stalls,
     can_have_stalls, nullptr, VIEW_NEEDS_TIME | VIEW_FINDS_STALLS},
    {"zones", nullptr, "each thread's zones and counted functions", write_zones, has_zones, nullptr,
     VIEW_NEEDS_TIME},
    {"zone", "NAME", "one zone's callers, callees and sampled functions", write_zone, has_zones,
     check_zone, VIEW_NEEDS_TIME},
    {"calls", nullptr, "the calls of counted functions, in time order", write_calls, has_calls,
     nullptr, VIEW_LISTS_CALLS | VIEW_NEEDS_TIME},
    {"tui", nullptr, "browse in the terminal, also while recording", run_tui, has_tui_rows, nullptr,
     VIEW_INTERACTIVE},
    {"diff", "OLD", "compare with an older profile (repeatable)", write_diff, has_samples, nullptr,
     VIEW_COMPARES},
    {},
};

const struct format formats[] = {
    {.name = "text", .style = STYLE_TEXT},
    {.name = "json", .style = STYLE_JSON},
    {.name = "csv", .style = STYLE_CSV},
    {.name = "folded", .export = export_folded},
    {.name = "pprof",
     .export = export_pprof,
     .grouping = GROUP_BY_THREAD_NAME,
     .binary = true,
     .has_no_rows = true},
    {.name = "speedscope",
     .export = export_speedscope,
     .grouping = GROUP_BY_THREAD,
     .has_no_rows = true},
    {.name = "perf-script", .export = export_perf_script, .has_no_rows = true, .needs_time = true},
    {.name = "chrome", .export = export_chrome_trace, .has_no_rows = true, .needs_time = true},
    {.name = "callgrind", .export = export_callgrind, .has_no_rows = true},
    {.name = "html",
     .export = export_html,
     .has_no_rows = true,
     .compares = true,
     .finds_stalls = true,
     .needs_subset = true},
    {},
};
