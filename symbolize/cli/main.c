#include "common/base/version.h"
#include "common/profile/reader.h"
#include "symbolize/cli/addr2line.h"
#include "symbolize/cli/find_function.h"
#include "symbolize/locate/opened_files.h"

#include <getopt.h>
#include <limits.h>
#include <signal.h>

constexpr int EXIT_ERROR = 2;

static const char usage[] =
    "usage: csamp-symbolize [options] PROFILE\n"
    "       csamp-symbolize [options] -e BINARY [ADDRESS...]\n"
    "       csamp-symbolize [options] --find NAME [-e BINARY] [LIBRARY...]\n"
    "\n"
    "Adds function names, source lines and inline chains to a profile, in place.\n"
    "With -e, prints them as `addr2line -a -f -i -C` does, for the hexadecimal\n"
    "addresses given as arguments or on standard input.\n"
    "\n"
    "  -e, --exe BINARY    resolve addresses in the ELF file BINARY\n"
    "  --find NAME         print the entry addresses of the functions called NAME\n"
    "  --debug-dir DIR     also search DIR for binaries and debug files (repeatable)\n"
    "  --opened FD:JIT_PID:PATH\n"
    "                      read the module at PATH from an inherited descriptor\n"
    "  -q, --quiet         do not print download progress\n"
    "  -h, --help          print this help\n"
    "  --version           print the version\n"
    "\n"
    "Missing debug files are fetched from the servers in DEBUGINFOD_URLS.\n";

enum { OPTION_DEBUG_DIR = 256, OPTION_FIND, OPTION_OPENED, OPTION_VERSION };

static const struct option long_options[] = {
    {"exe", required_argument, nullptr, 'e'},
    {"debug-dir", required_argument, nullptr, OPTION_DEBUG_DIR},
    {"find", required_argument, nullptr, OPTION_FIND},
    {"opened", required_argument, nullptr, OPTION_OPENED},
    {"quiet", no_argument, nullptr, 'q'},
    {"help", no_argument, nullptr, 'h'},
    {"version", no_argument, nullptr, OPTION_VERSION},
    {0},
};

static bool parse_opened_file(const char *text, struct symbolize_options *options,
                              struct error *error)
{
    char *pid_text, *path_text = nullptr;
    unsigned long fd = strtoul(text, &pid_text, 10);
    unsigned long jit_pid = *pid_text == ':' ? strtoul(pid_text + 1, &path_text, 10) : 0;
    if (pid_text == text || fd > INT_MAX || !path_text || *path_text != ':')
        return fail(error, "--opened requires FD:JIT_PID:PATH, not '%s'", text);
    array_push(
        &options->opened,
        (struct opened_file){.fd = (int)fd, .jit_pid = (uint32_t)jit_pid, .path = path_text + 1});
    opened_file_read_identity(&array_get_last(&options->opened));
    return true;
}

static bool symbolize_file(const char *path, const struct symbolize_options *options,
                           struct error *error)
{
    CLEANUP(profile_deinit) struct profile profile;
    profile_init(&profile);
    if (!profile_load(&profile, path, error) || !symbolize_profile(&profile, options, error))
        return false;
    /* Saving is quick, and an interruption would leave its temporary file behind. */
    signal(SIGINT, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    return profile_save_names(&profile, error);
}

static bool run_command(int argc, char **argv, struct symbolize_options *options,
                        struct error *error)
{
    const char *function_name = nullptr;
    /* -a, -f, -i and -C are always enabled, and are accepted for compatibility with addr2line. */
    for (int option;
         (option = getopt_long(argc, argv, ":e:qhafiC", long_options, nullptr)) != -1;) {
        switch (option) {
        case 'e':
            options->executable = optarg;
            break;
        case 'q':
            options->quiet = true;
            break;
        case OPTION_DEBUG_DIR:
            array_push(&options->debug_dirs, optarg);
            break;
        case OPTION_FIND:
            function_name = optarg;
            break;
        case OPTION_OPENED:
            if (!parse_opened_file(optarg, options, error))
                return false;
            break;
        case 'h':
            fputs(usage, stdout);
            return true;
        case OPTION_VERSION:
            puts("csamp-symbolize " CSAMP_VERSION);
            return true;
        case ':':
            return fail(error, "%s requires a value; see --help", argv[optind - 1]);
        case '?':
            return optopt > 0 && optopt < OPTION_DEBUG_DIR
                       ? fail(error, "unknown option -%c; see --help", optopt)
                       : fail(error, "unknown option %s; see --help", argv[optind - 1]);
        default:
            break;
        }
    }
    if (function_name)
        return print_function_entries(options, function_name, argv + optind,
                                      (size_t)(argc - optind), error);
    if (options->executable)
        return symbolize_check_options(options, error) &&
               print_as_addr2line(options, argv + optind, (size_t)(argc - optind), error);
    if (argc - optind != 1)
        return fail(error, "expected one PROFILE argument or -e BINARY; see --help");
    return symbolize_file(argv[optind], options, error);
}

int main(int argc, char **argv)
{
    program_name = "csamp-symbolize";
    struct symbolize_options options = {.retry = true};
    struct error error;
    bool ok = run_command(argc, argv, &options, &error);
    if (!ok)
        log_message("%s", error.message);
    array_deinit(&options.debug_dirs);
    array_for_each(opened, &options.opened)
        free(opened->build_id);
    array_deinit(&options.opened);
    return ok ? EXIT_SUCCESS : EXIT_ERROR;
}
