#include "sampler/cli/option_combination.h"

#include "common/os/os.h"
#include "common/protocol/push_settings.h"

constexpr uint64_t DEFAULT_RATE_HZ = 1000;
constexpr uint64_t DEFAULT_PUSH_RATE_HZ = 100;
constexpr uint64_t DEFAULT_MAX_FILES = 100;
constexpr uint64_t DEFAULT_MAX_INCIDENT_FILES = 20;
constexpr uint64_t MIN_INCIDENT_RING_NS = NS_PER_SECOND;
constexpr uint64_t DEFAULT_PUSH_EVERY_NS = 10 * NS_PER_SECOND;

static bool check_dump_over_options(const struct options *options, struct error *error)
{
    if (!options->keep_last_ns)
        return fail(error, "--dump-over requires --keep-last SECONDS, the span that it saves");
    if (options->keep_last_ns < MAX(MIN_INCIDENT_RING_NS, 2 * options->dump_over_ns))
        return fail(error, "--dump-over requires --keep-last of at least 1 second, and of twice "
                           "its own threshold");
    if (options->flat)
        return fail(error, "--dump-over needs call stacks, so it cannot be combined with --flat");
    return !options_is_output_discarded(options) ||
           fail(error, "--dump-over names its files after -o, which cannot be /dev/null");
}

static bool check_daemon_options(struct options *options, struct error *error)
{
    if (options->keep_last_ns && (options->every_ns || options->push_url))
        return fail(error, "--keep-last cannot be combined with --every or --push");
    if (options->push_url && !options->every_ns)
        options->every_ns = DEFAULT_PUSH_EVERY_NS;
    uint64_t window_ns =
        MIN(options->every_ns, options->duration_ns ? options->duration_ns : UINT64_MAX);
    if (options->push_url && window_ns > MAX_PUSH_WINDOW_SECONDS * NS_PER_SECOND)
        return fail(error,
                    "--push requires --every %d or less, because Pyroscope rejects a profile that "
                    "started over an hour ago",
                    MAX_PUSH_WINDOW_SECONDS);
    if (options->dump_over_ns && !check_dump_over_options(options, error))
        return false;
    if (options->last_seconds && options->action != ACTION_TOP)
        return fail(error, "--last requires `top`; to limit a recording, use --keep-last");
    if (options->max_files && !options->every_ns && !options->dump_over_ns)
        return fail(error, "--max-files requires --every or --dump-over");
    if (!options->max_files)
        options->max_files = options->dump_over_ns ? DEFAULT_MAX_INCIDENT_FILES : DEFAULT_MAX_FILES;
    if (options->labels.count && !options->push_url)
        return fail(error, "--label requires --push");
    if (options->paused && options->delay_ns)
        return fail(error, "--paused cannot be combined with --delay");
    bool has_windows = options->every_ns || options->keep_last_ns;
    if (options->classic && has_windows)
        return fail(error, "--classic stores no timestamps, so it cannot be combined with --every, "
                           "--keep-last or --push");
    if (options->action == ACTION_TOP && (has_windows || options->daemon))
        return fail(error,
                    "`top` cannot be combined with --daemon, --every, --keep-last or --push");
    return true;
}

bool options_resolve_combination(struct options *options, struct error *error)
{
    if (!options->period_ns)
        options->period_ns =
            NS_PER_SECOND / (options->push_url ? DEFAULT_PUSH_RATE_HZ : DEFAULT_RATE_HZ);
    if (options->command && options->pid)
        return fail(error, "specify either `run COMMAND` or `-p PID`, not both");
    if (options->command && options->tids.count)
        return fail(error, "--tid requires -p, since a new command's thread IDs are not known yet; "
                           "use csamp-report --thread NAME");
    if (options->classic && options->pids.count > 1)
        return fail(error, "--classic covers one executable, so it requires a single PID");
    if (options->classic && options->wall)
        return fail(error, "--classic cannot be combined with --wall");
    if (options->classic && options->frames)
        return fail(error, "--classic cannot be combined with --frames");
    if (options->heap && !options->command)
        return fail(error, "--heap requires `run`, since it preloads a hook; for a running "
                           "process, use --page-faults");
    if (options->classic && (options->heap || options->page_faults))
        return fail(error, "--classic cannot be combined with %s",
                    options->heap ? "--heap" : "--page-faults");
    if (options->frame_function && (options->classic || options->frames))
        return fail(error, "--frames-at cannot be combined with %s",
                    options->classic ? "--classic" : "--frames");
    if (options->classic) {
        options->flat = true;
        options->symbolize = false;
        options->granularity = options->granularity < 0 ? 2 : options->granularity;
    }
    return check_daemon_options(options, error);
}
