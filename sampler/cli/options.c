#include "sampler/cli/options.h"

#include "common/base/text.h"
#include "common/os/os.h"
#include "common/profile/classic.h"
#include "common/protocol/push_settings.h"
#include "sampler/cli/option_combination.h"

#include <getopt.h>

const char options_help[] =
    "Usage: csamp run [OPTION]... [--] COMMAND [ARGUMENT]...\n"
    "       csamp -p PID [OPTION]...\n"
    "       csamp top PID [OPTION]...\n"
    "       csamp ctl PID start|stop|dump [FILE]|status|quit\n"
    "Sample a program's threads and child processes. csamp-report lists the result.\n"
    "`top` shows it live. `ctl` sends a command to the recorder of process PID.\n"
    "\n"
    "  -p, --pid PID            attach to a running process, which keeps running;\n"
    "                           or to several, as in -p 12,34\n"
    "  -o, --output FILE        write FILE (default: profile); an older profile\n"
    "                           moves to FILE.old\n"
    "  -F, --frequency HZ       samples per second (default: 1000; --push: 100)\n"
    "  -d, --duration SECONDS   stop recording after SECONDS, or 500ms, 2m or 1h\n"
    "      --delay SECONDS      wait before recording\n"
    "      --tid TID            sample only this thread; may be repeated\n"
    "      --wall               also record the time that threads wait\n"
    "      --frames             find the frames of an SDL, OpenGL or Vulkan game\n"
    "      --frames-at FUNCTION end a frame at each entry to FUNCTION\n"
    "      --heap               with `run`: also sample malloc, new and mmap\n"
    "      --page-faults        also sample page faults\n"
    "      --flat               record no call stacks\n"
    "  -g, --granularity N      bin addresses into buckets of 4 << N bytes\n"
    "      --classic            write Tremolo's layout, for the main executable\n"
    "      --engine NAME        ptrace (default) or perf\n"
    "      --no-symbolize       do not add symbol names to the profile\n"
    "      --daemon             run in the background after attaching\n"
    "      --paused             record nothing until `csamp ctl PID start`\n"
    "      --keep-last SECONDS  keep only the last SECONDS, in memory, for a dump\n"
    "      --dump-over MS       with --keep-last: save and explain each longer frame\n"
    "                           or stall, in FILE.TIME and FILE.TIME.txt\n"
    "      --every SECONDS      start a new file, FILE.TIME, at this interval\n"
    "      --max-files N        keep at most N files of --every (default: 100)\n"
    "                           or --dump-over (default: 20)\n"
    "      --push URL           send each of those files to a Pyroscope server\n"
    "      --label KEY=VALUE    label pushed profiles; may be repeated\n"
    "      --last SECONDS       with `top`: show only the last SECONDS\n"
    "  -q, --quiet              print no status lines\n"
    "  -h, --help               print this text\n"
    "      --version            print the version\n"
    "\n"
    "`csamp run` exits with the command's status, or 125 if csamp itself fails.\n";

enum {
    OPTION_DELAY = 256,
    OPTION_TID,
    OPTION_WALL,
    OPTION_FRAMES,
    OPTION_FRAMES_AT,
    OPTION_HEAP,
    OPTION_PAGE_FAULTS,
    OPTION_FLAT,
    OPTION_CLASSIC,
    OPTION_ENGINE,
    OPTION_NO_SYMBOLIZE,
    OPTION_DAEMON,
    OPTION_PAUSED,
    OPTION_KEEP_LAST,
    OPTION_DUMP_OVER,
    OPTION_LAST,
    OPTION_EVERY,
    OPTION_MAX_FILES,
    OPTION_PUSH,
    OPTION_LABEL,
    OPTION_VERSION,
};

static const struct option long_options[] = {
    {"pid", required_argument, nullptr, 'p'},
    {"output", required_argument, nullptr, 'o'},
    {"frequency", required_argument, nullptr, 'F'},
    {"duration", required_argument, nullptr, 'd'},
    {"delay", required_argument, nullptr, OPTION_DELAY},
    {"tid", required_argument, nullptr, OPTION_TID},
    {"wall", no_argument, nullptr, OPTION_WALL},
    {"frames", no_argument, nullptr, OPTION_FRAMES},
    {"frames-at", required_argument, nullptr, OPTION_FRAMES_AT},
    {"heap", no_argument, nullptr, OPTION_HEAP},
    {"page-faults", no_argument, nullptr, OPTION_PAGE_FAULTS},
    {"flat", no_argument, nullptr, OPTION_FLAT},
    {"granularity", required_argument, nullptr, 'g'},
    {"classic", no_argument, nullptr, OPTION_CLASSIC},
    {"engine", required_argument, nullptr, OPTION_ENGINE},
    {"no-symbolize", no_argument, nullptr, OPTION_NO_SYMBOLIZE},
    {"daemon", no_argument, nullptr, OPTION_DAEMON},
    {"paused", no_argument, nullptr, OPTION_PAUSED},
    {"keep-last", required_argument, nullptr, OPTION_KEEP_LAST},
    {"dump-over", required_argument, nullptr, OPTION_DUMP_OVER},
    {"last", required_argument, nullptr, OPTION_LAST},
    {"every", required_argument, nullptr, OPTION_EVERY},
    {"max-files", required_argument, nullptr, OPTION_MAX_FILES},
    {"push", required_argument, nullptr, OPTION_PUSH},
    {"label", required_argument, nullptr, OPTION_LABEL},
    {"quiet", no_argument, nullptr, 'q'},
    {"help", no_argument, nullptr, 'h'},
    {"version", no_argument, nullptr, OPTION_VERSION},
    {0},
};

static bool parse_pid(struct options *options, const char *option_name, const char *value,
                      struct error *error)
{
    uint64_t number;
    if (!parse_count(option_name, value, 1, INT32_MAX, &number, error))
        return false;
    array_for_each(pid, &options->pids)
        if (*pid == number)
            return true;
    array_push(&options->pids, (uint32_t)number);
    options->pid = options->pids.items[0];
    return options->pids.count <= MAX_LISTED_PIDS ||
           fail(error, "%s takes at most %zu processes; pass their parent instead", option_name,
                MAX_LISTED_PIDS);
}

/* Accepts the output of pgrep, pgrep -d, pidof and `ps -o pid=`, which pads it with spaces. */
static bool parse_pid_list(struct options *options, const char *option_name, const char *list,
                           struct error *error)
{
    static const char separators[] = ", \t\r\n";
    list += strspn(list, " \t\r\n");
    do {
        size_t length = strcspn(list, separators);
        AUTO_FREE char *item = string_format("%.*s", (int)length, list);
        if (!parse_pid(options, option_name, item, error))
            return false;
        list += length + strspn(list + length, separators);
    } while (*list);
    return true;
}

static bool parse_numeric_option(struct options *options, int option, const char *value,
                                 struct error *error)
{
    uint64_t number;
    switch (option) {
    case 'p':
        return parse_pid_list(options, "-p", value, error);
    case OPTION_MAX_FILES:
        return parse_count("--max-files", value, 1, 100000, &options->max_files, error);
    case 'F':
        if (!parse_count("-F", value, 1, MAX_RATE_HZ, &number, error))
            return false;
        options->period_ns = NS_PER_SECOND / number;
        return true;
    case 'g':
        if (!parse_count("-g", value, 0, MAX_GRANULARITY, &number, error))
            return false;
        options->granularity = (int)number;
        return true;
    default:
        if (!parse_count("--tid", value, 1, INT32_MAX, &number, error))
            return false;
        array_push(&options->tids, (uint32_t)number);
        return true;
    }
}

static bool parse_window_length(const char *option, const char *value, uint64_t *span_ns,
                                struct error *error)
{
    return parse_seconds(option, value, span_ns, error) &&
           (*span_ns >= MIN_WINDOW_NS ||
            fail(error, "%s takes 0.1 seconds or more, not '%s'", option, value));
}

static bool parse_daemon_option(struct options *options, int option, char *value,
                                struct error *error)
{
    switch (option) {
    case OPTION_DAEMON:
        return options->daemon = true;
    case OPTION_PAUSED:
        return options->paused = true;
    case OPTION_KEEP_LAST:
        return parse_window_length("--keep-last", value, &options->keep_last_ns, error);
    case OPTION_DUMP_OVER:
        return parse_milliseconds("--dump-over", value, &options->dump_over_ns, error);
    case OPTION_LAST:
        options->last_seconds = value;
        return parse_window_length("--last", value, &(uint64_t){}, error);
    case OPTION_EVERY:
        return parse_window_length("--every", value, &options->every_ns, error);
    case OPTION_PUSH:
        free(options->push_url);
        options->push_url = push_extract_url(value, error);
        return options->push_url;
    case OPTION_LABEL:
        array_push(&options->labels, value);
        return push_validate_label(value, error);
    default:
        return parse_numeric_option(options, option, value, error);
    }
}

static bool parse_option(struct options *options, int option, char *value, struct error *error)
{
    switch (option) {
    case 'o':
        options->output_path = value;
        options->output_was_given = true;
        return *value || fail(error, "-o requires a non-empty file name");
    case 'd':
        return parse_seconds("-d", value, &options->duration_ns, error) &&
               (options->duration_ns ||
                fail(error, "-d takes a duration above 0, not '%s'", value));
    case OPTION_DELAY:
        return parse_seconds("--delay", value, &options->delay_ns, error);
    case OPTION_ENGINE:
        options->engine = strcmp(value, "perf") == 0 ? ENGINE_PERF : ENGINE_PTRACE;
        return options->engine == ENGINE_PERF || strcmp(value, "ptrace") == 0 ||
               fail(error, "--engine takes ptrace or perf, not '%s'", value);
    case OPTION_WALL:
        return options->wall = true;
    case OPTION_FRAMES:
        return options->frames = true;
    case OPTION_FRAMES_AT:
        if (options->frame_function || !*value)
            return fail(error, "--frames-at takes one function name");
        options->frame_function = value;
        return true;
    case OPTION_HEAP:
        return options->heap = true;
    case OPTION_PAGE_FAULTS:
        return options->page_faults = true;
    case OPTION_FLAT:
        return options->flat = true;
    case OPTION_CLASSIC:
        return options->classic = true;
    case 'q':
        return options->quiet = true;
    case OPTION_NO_SYMBOLIZE:
        options->symbolize = false;
        return true;
    case 'h':
    case OPTION_VERSION:
        options->action = option == 'h' ? ACTION_HELP : ACTION_VERSION;
        return true;
    default:
        return parse_daemon_option(options, option, value, error);
    }
}

/* Stops at the first argument that is not an option. */
static bool parse_option_list(struct options *options, int argc, char **argv, struct error *error)
{
    opterr = 0;
    for (;;) {
        const char *argument = argv[MIN(optind, argc)];
        int option = getopt_long(argc, argv, "+:p:o:F:d:g:qh", long_options, nullptr);
        if (option == -1)
            return true;
        if (option == ':')
            return fail(error, "%s requires a value; see csamp --help", argument);
        if (option == '?')
            return fail(error, "unknown option %s; see csamp --help", argument);
        if (!parse_option(options, option, optarg, error))
            return false;
    }
}

static bool consume_keyword(int argc, char **argv, const char *argument)
{
    bool is_next = optind < argc && strcmp(argv[optind], argument) == 0;
    optind += is_next;
    return is_next;
}

static bool parse_ctl_arguments(struct options *options, int argc, char **argv, struct error *error)
{
    options->action = ACTION_CTL;
    if (!parse_option_list(options, argc, argv, error))
        return false;
    if (options->action != ACTION_CTL)
        return true;
    int count = argc - optind;
    if (count < 2 || count > 3 || options->pid || options->output_was_given)
        return fail(error, "use `csamp ctl PID start|stop|dump [FILE]|status|quit`");
    options->ctl_command = argv[optind + 1];
    options->ctl_path = argv[optind + 2];
    if (options->ctl_path && (!*options->ctl_path || *options->ctl_path == '-'))
        return fail(error, "invalid dump file name '%s'; options go before the PID",
                    options->ctl_path);
    return parse_pid(options, "`ctl`", argv[optind], error);
}

static bool parse_top_arguments(struct options *options, int argc, char **argv, struct error *error)
{
    options->action = ACTION_TOP;
    if (!parse_option_list(options, argc, argv, error))
        return false;
    if (optind == argc)
        return true;
    const char *pid_argument = argv[optind++];
    return parse_pid_list(options, "`top`", pid_argument, error) &&
           parse_option_list(options, argc, argv, error);
}

static bool set_operand_error(const struct options *options, const char *operand,
                              struct error *error)
{
    /* These are the subcommands of perf. */
    static const char *const replacements[][2] = {
        {"record", "`csamp run COMMAND` or `csamp -p PID`"},
        {"report", "`csamp-report`"},
        {"annotate", "`csamp-report --annotate FUNCTION`"},
        {"diff", "`csamp-report --diff OLD NEW`"},
    };
    for (size_t i = 0; i < COUNT_OF(replacements); i++)
        if (strcmp(operand, replacements[i][0]) == 0)
            return fail(error, "there is no `csamp %s`; use %s", operand, replacements[i][1]);
    if (options->pid && *operand && !operand[strspn(operand, "0123456789")])
        return fail(error, "unexpected '%s'; separate PIDs with commas, as in -p %u,%s", operand,
                    options->pid, operand);
    return fail(error, "unexpected '%s'; to launch it, use `csamp run %s`", operand, operand);
}

bool options_parse(struct options *options, int argc, char **argv, struct error *error)
{
    *options = (struct options){.output_path = "profile", .granularity = -1, .symbolize = true};
    if (!parse_option_list(options, argc, argv, error))
        return false;
    if (options->action == ACTION_RECORD && consume_keyword(argc, argv, "ctl"))
        return parse_ctl_arguments(options, argc, argv, error);
    if (options->action == ACTION_RECORD && consume_keyword(argc, argv, "top")) {
        if (!parse_top_arguments(options, argc, argv, error))
            return false;
    } else if (consume_keyword(argc, argv, "run")) {
        if (!parse_option_list(options, argc, argv, error))
            return false;
        options->command = argv + optind;
    }
    if (options->action == ACTION_HELP || options->action == ACTION_VERSION)
        return true;
    if (options->action == ACTION_TOP && (!options->pid || optind < argc))
        return fail(error, "`top` takes one PID, as in `csamp top 1234`");
    if (options->command && optind == argc)
        return fail(error, "`run` requires a command, as in `csamp run ./game`");
    if (!options->command && optind < argc)
        return set_operand_error(options, argv[optind], error);
    if (!options->command && !options->pid)
        return fail(error, "nothing to profile; use `csamp run COMMAND` or `csamp -p PID`");
    return options_resolve_combination(options, error);
}

void options_deinit(struct options *options)
{
    array_deinit(&options->pids);
    array_deinit(&options->tids);
    array_deinit(&options->labels);
    free(options->push_url);
}
