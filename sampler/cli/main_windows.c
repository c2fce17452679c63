#include "common/base/version.h"
#include "sampler/cli/options.h"
#include "sampler/windows/session.h"
#include "sampler/windows/watchdog.h"

static const char windows_help[] =
    "Only Linux has top, ctl, --wall, --frames, --engine perf, --daemon, --paused,\n"
    "--frames-at, --heap, --page-faults, --keep-last, --every and --push.\n";

static bool check_platform_support(const struct options *options, struct error *error)
{
    const struct {
        bool given;
        const char *name;
    } linux_only[] = {
        {options->action == ACTION_TOP, "`top`"},
        {options->action == ACTION_CTL, "`ctl`"},
        {options->push_url != nullptr, "--push"},
        {options->every_ns != 0, "--every"},
        {options->keep_last_ns != 0, "--keep-last"},
        {options->pids.count > 1, "a list of PIDs"},
        {options->daemon, "--daemon"},
        {options->paused, "--paused"},
        {options->wall, "--wall"},
        {options->frames, "--frames"},
        {options->frame_function != nullptr, "--frames-at"},
        {options->heap, "--heap"},
        {options->page_faults, "--page-faults"},
        {options->engine == ENGINE_PERF, "--engine perf"},
    };
    for (size_t i = 0; i < COUNT_OF(linux_only); i++)
        if (linux_only[i].given)
            return fail(error, "%s works only on Linux; on Windows, use `run` or -p without it",
                        linux_only[i].name);
    return true;
}

int main(int argc, char **argv)
{
    if (argc == 4 && strcmp(argv[1], WATCHDOG_ARGUMENT) == 0)
        return watchdog_run(argv + 2) ? 0 : EXIT_OWN_FAILURE;
    CLEANUP(options_deinit) struct options options;
    struct error error;
    if (!options_parse(&options, argc, argv, &error) || !check_platform_support(&options, &error)) {
        log_message("%s", error.message);
        return EXIT_OWN_FAILURE;
    }
    if (options.action == ACTION_RECORD)
        return session_run(&options);
    if (options.action == ACTION_HELP)
        printf("%s%s", options_help, windows_help);
    else
        puts("csamp " CSAMP_VERSION);
    return 0;
}
