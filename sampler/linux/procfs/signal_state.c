#include "sampler/linux/procfs/signal_state.h"

#include "sampler/linux/procfs/proc.h"

#include <unistd.h>

constexpr size_t STATUS_BYTES = 8192;

static uint64_t parse_field(const char *status, const char *label, int base)
{
    const char *line = strstr(status, label);
    return line ? strtoull(line + strlen(label), nullptr, base) : 0;
}

static bool read_status_text(pid_t tid, char status[static STATUS_BYTES])
{
    /* This line follows all the fields that are parsed here, so none of them is truncated. */
    return proc_read_path(status, STATUS_BYTES, "%d/status", tid) &&
           strstr(status, "\nSpeculation");
}

/* Filters are inherited and cannot be removed, so an equal count indicates the filters of a common
 * container. Linux before 5.9 does not report the count. */
static bool has_same_filters(const char *status)
{
    char own_status[STATUS_BYTES];
    uint64_t filter_count = parse_field(status, "\nSeccomp_filters:", 10);
    return filter_count && read_status_text(getpid(), own_status) &&
           filter_count == parse_field(own_status, "\nSeccomp_filters:", 10);
}

bool proc_read_signal_state(pid_t tid, struct signal_state *state)
{
    char status[STATUS_BYTES];
    if (!read_status_text(tid, status))
        return false;
    *state = (struct signal_state){
        .pending = parse_field(status, "\nSigPnd:", 16) | parse_field(status, "\nShdPnd:", 16),
        .blocked = parse_field(status, "\nSigBlk:", 16),
        .caught = parse_field(status, "\nSigCgt:", 16),
        .is_sandboxed = parse_field(status, "\nSeccomp:", 10) && !has_same_filters(status)};
    return true;
}

bool proc_is_sandboxed(pid_t tid)
{
    struct signal_state state;
    return !proc_read_signal_state(tid, &state) || state.is_sandboxed;
}
