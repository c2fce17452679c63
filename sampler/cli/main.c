#include "common/base/version.h"
#include "sampler/cli/options.h"
#include "sampler/linux/app/supervisor.h"
#include "sampler/linux/control/client.h"

int main(int argc, char **argv)
{
    CLEANUP(options_deinit) struct options options;
    struct error error;
    if (!options_parse(&options, argc, argv, &error) ||
        (options.action == ACTION_CTL && !control_client_run_command(&options, &error))) {
        log_message("%s", error.message);
        return EXIT_OWN_FAILURE;
    }
    if (options.action == ACTION_RECORD || options.action == ACTION_TOP)
        return supervisor_run(&options);
    if (options.action != ACTION_CTL)
        fputs(options.action == ACTION_HELP ? options_help : "csamp " CSAMP_VERSION "\n", stdout);
    return 0;
}
