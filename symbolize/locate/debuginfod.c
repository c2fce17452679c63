/* libdebuginfod depends on libcurl and dozens of other libraries, so it is loaded on demand. */
#include "symbolize/locate/debuginfod.h"

#include "common/base/text.h"
#include "common/os/os.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

#define LIBRARY "libdebuginfod.so.1"
/* By default the library waits 90 seconds for an unresponsive server, and retries twice. */
#define DEFAULT_TIMEOUT_SECONDS "10"
constexpr uint64_t FIRST_PROGRESS_NS = NS_PER_SECOND;
constexpr uint64_t PROGRESS_INTERVAL_NS = 2 * NS_PER_SECOND;

#define LOAD_FUNCTION(library, function) ((typeof(function) *)dlsym(library, #function))

static struct download {
    const char *label;
    atomic_long done_bytes, total_bytes;
    sem_t ended;
} download;

static int record_progress(debuginfod_client *, long done, long total)
{
    download.done_bytes = done;
    download.total_bytes = total;
    return 0;
}

/* Runs on its own thread, because newer library versions do not call the progress callback until a
 * server responds. */
static void *show_progress(void *)
{
    for (uint64_t wait_ns = FIRST_PROGRESS_NS;; wait_ns = PROGRESS_INTERVAL_NS) {
        struct timespec deadline = ns_to_timespec(get_unix_time_ns() + wait_ns);
        if (sem_timedwait(&download.ended, &deadline) == 0)
            return nullptr;
        if (download.total_bytes > 0)
            log_message("downloading debug information for %s: %.1f of %.1f MB", download.label,
                        (double)download.done_bytes / 1e6, (double)download.total_bytes / 1e6);
        else
            log_message("waiting for a debuginfod server to send debug information for %s",
                        download.label);
    }
}

static int download_with_progress(void *library, debuginfod_client *client, const char *build_id,
                                  const char *source_path, const char *label, bool quiet,
                                  char **path)
{
    download = (struct download){.label = label};
    sem_init(&download.ended, false, 0);
    pthread_t reporter;
    bool has_reporter = !quiet && pthread_create(&reporter, nullptr, show_progress, nullptr) == 0;
    LOAD_FUNCTION(library, debuginfod_set_progressfn)(client, record_progress);
    const uint8_t *id = (const uint8_t *)build_id;
    int fd = source_path
                 ? LOAD_FUNCTION(library, debuginfod_find_source)(client, id, 0, source_path, path)
                 : LOAD_FUNCTION(library, debuginfod_find_debuginfo)(client, id, 0, path);
    sem_post(&download.ended);
    if (has_reporter)
        pthread_join(reporter, nullptr);
    sem_destroy(&download.ended);
    return fd;
}

static bool has_servers(void)
{
    const char *servers = getenv("DEBUGINFOD_URLS");
    return servers && strspn(servers, " ") < strlen(servers);
}

static struct failure_state {
    atomic_bool warned, timed_out;
} private_failure_state, *failure_state = &private_failure_state;

void debuginfod_prepare_to_fork(void)
{
    if (failure_state != &private_failure_state || !has_servers())
        return;
    void *shared = mmap(nullptr, sizeof *failure_state, PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    failure_state = shared == MAP_FAILED ? failure_state : shared;
}

/* Fetches the debug file if `source_path` is nullptr. */
static int fetch_file(const char *build_id, const char *source_path, const char *label, bool quiet,
                      char **path)
{
    if (!has_servers() || failure_state->timed_out)
        return -1;
    setenv("DEBUGINFOD_TIMEOUT", DEFAULT_TIMEOUT_SECONDS, false);
    setenv("DEBUGINFOD_RETRY_LIMIT", "0", false);
    void *library = dlopen(LIBRARY, RTLD_LAZY);
    debuginfod_client *client = library ? LOAD_FUNCTION(library, debuginfod_begin)() : nullptr;
    if (!client) {
        if (!atomic_exchange(&failure_state->warned, true))
            log_message("cannot query DEBUGINFOD_URLS for %s: " LIBRARY " %s; install the "
                        "distribution's package, such as libdebuginfod1",
                        label, library ? "was built with no network client" : "is missing");
        return -1;
    }
    int fd = download_with_progress(library, client, build_id, source_path, label, quiet, path);
    LOAD_FUNCTION(library, debuginfod_end)(client);
    if (fd == -ETIME)
        failure_state->timed_out = true;
    if (fd < 0 && fd != -ENOENT && !atomic_exchange(&failure_state->warned, true))
        log_message("cannot download debug information for %s: %s; check or unset DEBUGINFOD_URLS",
                    label, strerror(-fd));
    return MAX(fd, -1);
}

int debuginfod_fetch_file(const char *build_id, const char *label, bool quiet, char **path)
{
    return fetch_file(build_id, nullptr, label, quiet, path);
}

int debuginfod_fetch_source(const char *build_id, const char *source_path)
{
    AUTO_FREE char *cache_path = nullptr;
    return fetch_file(build_id, source_path, path_get_basename(source_path), false, &cache_path);
}
