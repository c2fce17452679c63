/* The request and state of one csamp-report run, and the tables of views and formats.
 *
 * To add a view or a format, write a report_writer and add a row to report/cli/registry.c. The row
 * defines its option and --help line. Also add it to the man page and both completion scripts. */
#ifndef CSAMP_REPORT_VIEWS_REPORT_H
#define CSAMP_REPORT_VIEWS_REPORT_H

#include "report/analysis/compare.h"
#include "report/analysis/stays.h"
#include "report/disassembly/annotation.h"
#include "report/format/output.h"

struct request {
    text_array paths;
    text_array old_paths; /* --diff */
    double fail_over;     /* --fail-over as a fraction; negative if it was not given */
    const struct view *view;
    const char *view_argument;
    const struct format *format;
    const char *output_path;
    char *push_url;
    text_array labels;
    uint32_t skipped_request_count; /* --skip-requests */
    struct selection selection;
    struct symbolize_options names;
    text_array source_dirs;
    size_t top; /* --top: SIZE_MAX for every row; 0 if it was not given */
    bool embeds_source;
    bool show_help, show_version;
};

struct report {
    const struct request *request;
    struct model model; /* loaded, with the request's selection */
    struct comparison
        *comparison; /* nullptr without --diff; with it, `model` has the new profiles */
    struct annotation annotation; /* zeroed without --annotate */
    struct stays stays;           /* zeroed unless the view or the format finds stalls */
    struct output output;
    bool empty; /* the view has no rows */
};

typedef bool report_writer(struct report *report, struct error *error);

enum view_flags : unsigned {
    VIEW_INTERACTIVE = 1, /* controls the terminal; no summary or notes are printed */
    VIEW_COMPARES = 2,    /* its argument is an old profile */
    VIEW_LISTS_CALLS = 4,
    VIEW_FINDS_STALLS = 8,
    VIEW_COMPARES_FRAMES = 64, /* with --diff, it compares frame times */
    VIEW_COMPARES_TREE = 128,
    VIEW_COMPARES_LINES = 256,
    VIEW_COMPARES_FUNCTION = 512,
    VIEW_COMBINES_WITH_DIFF =
        VIEW_COMPARES_FRAMES | VIEW_COMPARES_TREE | VIEW_COMPARES_LINES | VIEW_COMPARES_FUNCTION,
    VIEW_LISTS_ADDRESSES = 2048, /* it implies --interpreter-frames */
    VIEW_LISTS_THREADS = 1024,   /* includes threads that never ran */
    VIEW_NEEDS_TIME = 4096,      /* it accepts no memory metric */
};

/* A view writes text, CSV and JSON through listing.h. write_view adds the summary and the notes. */
struct view {
    const char *option, *argument, *help;
    report_writer *write;
    /* On failure, text output is only the error message, and other formats have no rows. */
    report_writer *has_rows;
    report_writer *check; /* validates the argument before any output; may be nullptr */
    unsigned flags;
};

struct format {
    const char *name;
    report_writer *export; /* writes the file instead of a view; nullptr for text, JSON and CSV */
    enum output_style style;
    enum grouping grouping; /* the grouping that `export` requires */
    bool binary;            /* never written to a terminal */
    bool has_no_rows;       /* has no rows for --top to limit */
    bool needs_time;        /* it accepts no memory metric */
    bool compares;          /* exports report.comparison under --diff */
    bool finds_stalls;
    bool needs_subset; /* it reads model.subset, except under --diff */
};

/* Each ends with a zeroed row. The first row is the default. */
extern const struct view views[];
extern const struct format formats[];

#endif
