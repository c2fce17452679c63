/* Sends start, stop, dump and sync requests to the recorder. */
#include "common/protocol/control.h"
#include "libcsamp/library/library.h"

#include <errno.h>
#include <pthread.h>

constexpr uint64_t SYNC_POLL_INTERVAL_NS = 100000;
/* Limits the wait for a recorder that is alive but unresponsive, such as a suspended one. */
constexpr uint64_t SYNC_TIMEOUT_NS = 1000000000;

struct caller_state caller_state_save(void)
{
    struct caller_state caller = {.error_number = errno};
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &caller.cancel_state);
    return caller;
}

void caller_state_restore(const struct caller_state *caller)
{
    pthread_setcancelstate(caller->cancel_state, nullptr);
    errno = caller->error_number;
}

void sync_with_recorder(void)
{
    [[maybe_unused]] CLEANUP(caller_state_restore) struct caller_state caller = caller_state_save();
    const struct thread_state *thread = thread_refresh();
    if (!thread || !thread->session->connection.server_id)
        return;
    uint32_t state = thread->state;
    struct shared_region *region = thread->session->region;
    uint32_t sync_number = __atomic_add_fetch(&region->syncs_requested, 1, __ATOMIC_RELEASE);
    connection_wake_recorder(&thread->session->connection);
    uint64_t deadline_ns = read_monotonic_clock_ns() + SYNC_TIMEOUT_NS;
    /* The region stays mapped for as long as the thread keeps its session. */
    while (thread && thread->state == state && read_monotonic_clock_ns() < deadline_ns &&
           (int32_t)(LOAD_ACQUIRE(region->syncs_completed) - sync_number) < 0) {
        nanosleep(&(struct timespec){0, SYNC_POLL_INTERVAL_NS}, nullptr);
        thread = thread_refresh();
    }
}

static int send_command(enum control_command command, const char *path)
{
    [[maybe_unused]] CLEANUP(caller_state_restore) struct caller_state caller = caller_state_save();
    return control_send_to_own_recorder(command, path);
}

int csamp_start(void)
{
    return send_command(COMMAND_START, nullptr);
}

int csamp_stop(void)
{
    return send_command(COMMAND_STOP, nullptr);
}

int csamp_dump(void)
{
    return send_command(COMMAND_DUMP, nullptr);
}

int csamp_dump_to(const char *path)
{
    return send_command(COMMAND_DUMP, path);
}
