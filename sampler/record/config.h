/* The configuration of a recording. sampler/cli/options.c fills it from the command line. */
#ifndef CSAMP_SAMPLER_RECORD_CONFIG_H
#define CSAMP_SAMPLER_RECORD_CONFIG_H

#include "common/base/array.h"

constexpr int EXIT_OWN_FAILURE = 125;
constexpr int EXIT_CANNOT_EXECUTE = 126;
constexpr int EXIT_NOT_FOUND = 127;
constexpr size_t MAX_LISTED_PIDS = 256;
constexpr int MAX_RATE_HZ = 20000;
constexpr uint64_t MIN_WINDOW_NS = 100000000;

enum engine_kind : uint8_t { ENGINE_PTRACE, ENGINE_PERF, ENGINE_NONE };

struct options {
    enum { ACTION_RECORD, ACTION_TOP, ACTION_CTL, ACTION_HELP, ACTION_VERSION } action;
    char **command; /* argv of the command to launch; nullptr with -p */
    uint32_t pid;   /* the first of `pids`, which names the control socket */
    id_array pids;  /* without duplicates */
    const char *output_path;
    const char *frame_function; /* --frames-at, or nullptr */
    uint64_t period_ns, delay_ns;
    uint64_t duration_ns; /* 0 for no limit */
    int granularity;      /* -1 for exact addresses */
    id_array tids;
    enum engine_kind engine;
    bool flat, classic, wall, frames, symbolize, quiet;
    bool heap, page_faults;
    bool output_was_given, daemon, paused;
    uint64_t every_ns, keep_last_ns; /* 0 unless given */
    uint64_t dump_over_ns;           /* 0 unless given */
    const char *last_seconds;        /* --last, for the viewer of `top` */
    uint64_t max_files;
    char *push_url;
    ARRAY(const char *) labels;
    const char *ctl_command, *ctl_path; /* arguments of `ctl`; the path may be nullptr */
};

/* Returns 0 for exact addresses. */
static inline uint32_t options_get_bucket_bytes(const struct options *options)
{
    return options->granularity < 0 ? 0 : 4U << options->granularity;
}

static inline bool options_is_output_discarded(const struct options *options)
{
    return strcmp(options->output_path, "/dev/null") == 0;
}

static inline bool options_is_thread_selected(const struct options *options, uint32_t tid)
{
    array_for_each(selected, &options->tids)
        if (*selected == tid)
            return true;
    return !options->tids.count;
}

#endif
