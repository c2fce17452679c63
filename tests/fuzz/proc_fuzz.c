/* Fuzzes every /proc parser with the same input. */
#include "sampler/linux/procfs/proc.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = copy_as_string(data, size);
    struct task_stat stat;
    struct task_status status;
    struct blocked_call call;
    struct mapping mapping;
    parse_schedstat(text, &(struct schedstat){});
    if (parse_task_stat(text, &stat))
        REQUIRE(strlen(stat.name) < sizeof stat.name && stat.cpu >= 0);
    if (parse_task_status(text, &status))
        REQUIRE(strlen(status.name) < sizeof status.name && status.pid > 0);
    if (parse_blocked_call(text, &call))
        REQUIRE(call.pc);
    if (parse_mapping(text, &mapping))
        REQUIRE(mapping.start < mapping.end && !strchr(mapping.path, '\n'));
    return 0;
}
