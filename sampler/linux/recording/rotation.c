#include "sampler/linux/recording/rotation.h"

#include "common/base/text.h"
#include "common/os/os.h"
#include "common/profile/reader.h"
#include "common/protocol/push_settings.h"
#include "sampler/linux/recording/push.h"
#include "sampler/linux/recording/stop_signal.h"
#include "sampler/linux/recording/symbolizer.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

constexpr uint64_t MIN_BACKOFF_NS = NS_PER_SECOND;
constexpr uint64_t MAX_BACKOFF_NS = 60 * NS_PER_SECOND;
constexpr uint64_t FINAL_PUSH_TIMEOUT_MS = 5000;

/* Matches the suffix that store_format_window_path appends. */
#define THREE_DIGITS "[0-9][0-9][0-9]"
#define WINDOW_SUFFIX_PATTERN                                                                      \
    "." THREE_DIGITS THREE_DIGITS "[0-9][0-9]T" THREE_DIGITS THREE_DIGITS "." THREE_DIGITS "Z"

static bool is_profile_file(const char *path)
{
    struct error ignored;
    AUTO_FCLOSE FILE *file = open_regular_file(path, &ignored);
    return file && file_is_profile(file);
}

void rotation_init(struct rotation *rotation, const struct options *options,
                   const char *output_path)
{
    *rotation =
        (struct rotation){.options = options, .output_path = output_path, .push_state_fd = -1};
    if (!options->every_ns && !options->dump_over_ns)
        return;
    const char *slash = strrchr(output_path, '/'), *name = slash ? slash + 1 : output_path;
    AUTO_FREE char *directory = string_format("%.*s.", (int)(name - output_path), output_path);
    AUTO_FREE struct dirent **entries = nullptr;
    int count = scandir(directory, &entries, nullptr, alphasort);
    for (int i = 0; i < count; i++) {
        AUTO_FREE struct dirent *entry = entries[i];
        if (!text_starts_with(entry->d_name, name))
            continue;
        const char *suffix = entry->d_name + strlen(name);
        if (fnmatch(WINDOW_SUFFIX_PATTERN, suffix, 0) == 0)
            array_push(&rotation->windows,
                       (struct window){.path = string_format("%s%s", output_path, suffix),
                                       .state = WINDOW_DONE});
    }
}

static struct window *find_oldest_window(const struct rotation *rotation, enum window_state state)
{
    array_for_each(window, &rotation->windows)
        if (window->state == state)
            return window;
    return nullptr;
}

size_t rotation_count_backlog(const struct rotation *rotation)
{
    size_t count = 0;
    array_for_each(window, &rotation->windows)
        count += window->state != WINDOW_DONE;
    return rotation->options->push_url ? count : 0;
}

/* Skips a window that a job is using, since the symbolizer would recreate its file. */
static void remove_excess_windows(struct rotation *rotation)
{
    struct window *windows = rotation->windows.items;
    size_t kept = 0, count = rotation->windows.count;
    for (size_t i = 0; i < count; i++) {
        enum window_state state = windows[i].state;
        if (count - i <= rotation->options->max_files || state == WINDOW_SYMBOLIZING ||
            state == WINDOW_SENDING) {
            windows[kept++] = windows[i];
            continue;
        }
        rotation->dropped_count += rotation->options->push_url && state != WINDOW_DONE;
        if (is_profile_file(windows[i].path) && unlink(windows[i].path) == 0 &&
            rotation->options->dump_over_ns) {
            AUTO_FREE char *explanation_path =
                string_format("%s" EXPLANATION_SUFFIX, windows[i].path);
            unlink(explanation_path);
        }
        free(windows[i].path);
    }
    rotation->windows.count = kept;
}

static enum window_state get_state_after_symbolizing(const struct rotation *rotation)
{
    return rotation->options->push_url ? WINDOW_UNSENT : WINDOW_DONE;
}

void rotation_add_window(struct rotation *rotation, const char *path)
{
    enum window_state state =
        rotation->options->symbolize ? WINDOW_UNSYMBOLIZED : get_state_after_symbolizing(rotation);
    array_push(&rotation->windows, (struct window){.path = string_copy(path), .state = state});
    remove_excess_windows(rotation);
}

void rotation_add_finished_window(struct rotation *rotation, const char *path)
{
    array_push(&rotation->windows,
               (struct window){.path = string_copy(path), .state = WINDOW_DONE});
    remove_excess_windows(rotation);
}

struct job_arguments {
    const struct options *options;
    const char *path;
    int push_state_fd;
};

static enum job_outcome send_window(void *context, struct error *error)
{
    const struct job_arguments *job_arguments = context;
    return send_profile(job_arguments->options, job_arguments->path, job_arguments->push_state_fd,
                        error);
}

static void poll_symbolize_job(struct rotation *rotation, struct binary_cache *binaries)
{
    struct job_result result;
    if (job_collect_result(&rotation->symbolize_job, &result)) {
        find_oldest_window(rotation, WINDOW_SYMBOLIZING)->state =
            get_state_after_symbolizing(rotation);
        remove_excess_windows(rotation);
    }
    struct window *window;
    while (!rotation->symbolize_job.pid &&
           (window = find_oldest_window(rotation, WINDOW_UNSYMBOLIZED))) {
        /* If the job cannot start, the window is still a valid profile without names. */
        bool started = !stop_signal_is_interrupted() &&
                       symbolizer_start_job(&rotation->symbolize_job, window->path, binaries, true,
                                            &result.error);
        window->state = started ? WINDOW_SYMBOLIZING : get_state_after_symbolizing(rotation);
    }
}

static void add_failure(struct backoff *backoff)
{
    uint64_t delay_ns = MIN(MIN_BACKOFF_NS << MIN(backoff->failure_count, 16), MAX_BACKOFF_NS);
    backoff->failure_count++;
    /* Add jitter from the low digits of the clock, so that many recorders do not retry
     * simultaneously. */
    uint64_t now_ns = get_monotonic_ns();
    backoff->retry_ns = now_ns + delay_ns / 200 * (100 + now_ns % 101);
}

/* Records how many requests of `window` were accepted, so that a retry does not repeat them. */
static void read_push_progress(const struct rotation *rotation, struct window *window)
{
    struct push_state state;
    struct error ignored;
    if (push_state_read(rotation->push_state_fd, &state, &ignored))
        window->accepted_request_count = state.accepted_request_count;
}

static void update_server_status(struct rotation *rotation, const struct window *window,
                                 const struct job_result *result)
{
    bool sent = result->outcome == JOB_DONE, should_retry = result->outcome == JOB_FAILED;
    /* An empty window succeeds without a request. */
    if (sent && !window->accepted_request_count)
        return;
    /* Log once per outage, not once per attempt. */
    if (!sent && !*rotation->push_error.message && !(should_retry && window->backoff.failure_count))
        log_message("%s", result->error.message);
    rotation->push_error = sent ? (struct error){""} : result->error;
    if (should_retry)
        add_failure(&rotation->backoff);
    else
        rotation->backoff = (struct backoff){};
}

static void handle_push_result(struct rotation *rotation, struct window *window,
                               const struct job_result *result)
{
    update_server_status(rotation, window, result);
    rotation->sent += result->outcome == JOB_DONE;
    rotation->dropped_count += result->outcome == JOB_FAILED_PERMANENTLY;
    window->state = result->outcome == JOB_FAILED ? WINDOW_UNSENT : WINDOW_DONE;
    if (window->state == WINDOW_UNSENT)
        add_failure(&window->backoff);
    remove_excess_windows(rotation);
}

/* Returns the oldest due window among those with the fewest failures, so that one that always fails
 * blocks no other. If none is due, returns nullptr and sets *due_ns, to NEVER without a backlog. */
static struct window *select_window(const struct rotation *rotation, uint64_t *due_ns)
{
    struct window *selected = nullptr;
    uint64_t now_ns = get_monotonic_ns();
    *due_ns = NEVER;
    array_for_each(window, &rotation->windows) {
        if (window->state != WINDOW_UNSENT)
            continue;
        const struct backoff *backoff = &window->backoff;
        if (!backoff->failure_count)
            return window;
        uint64_t retry_ns = MAX(backoff->retry_ns, rotation->backoff.retry_ns);
        *due_ns = MIN(*due_ns, retry_ns);
        if (retry_ns <= now_ns &&
            (!selected || backoff->failure_count < selected->backoff.failure_count))
            selected = window;
    }
    return selected;
}

static bool start_push_job(struct rotation *rotation, const struct window *window,
                           struct error *error)
{
    if (rotation->push_state_fd < 0)
        rotation->push_state_fd = memfd_create("push-state", MFD_CLOEXEC);
    if (rotation->push_state_fd < 0)
        return fail(error, "cannot push: memfd_create failed: %s; check ulimit", strerror(errno));
    struct push_state state;
    if (!push_state_read(rotation->push_state_fd, &state, error))
        return false;
    state.accepted_request_count = window->accepted_request_count;
    struct job_arguments job_arguments = {rotation->options, window->path, rotation->push_state_fd};
    return push_state_write(rotation->push_state_fd, &state, error) &&
           job_start(&rotation->push_job, send_window, &job_arguments, nullptr, error);
}

static uint64_t poll_push_job(struct rotation *rotation)
{
    struct job_result result;
    struct window *window;
    if (job_collect_result(&rotation->push_job, &result)) {
        window = find_oldest_window(rotation, WINDOW_SENDING);
        read_push_progress(rotation, window);
        handle_push_result(rotation, window, &result);
    }
    uint64_t due_ns = NEVER;
    while (!rotation->push_job.pid && (window = select_window(rotation, &due_ns))) {
        result.outcome = JOB_FAILED;
        window->state = WINDOW_SENDING;
        if (!start_push_job(rotation, window, &result.error))
            handle_push_result(rotation, window, &result);
    }
    return rotation->push_job.pid ? NEVER : due_ns;
}

uint64_t rotation_poll(struct rotation *rotation, struct binary_cache *binaries)
{
    poll_symbolize_job(rotation, binaries);
    return poll_push_job(rotation);
}

static bool wait_for_job(const struct job *job, int timeout_ms)
{
    struct pollfd poll_fd = job_get_poll_fd(job);
    return job->pid && !stop_signal_is_interrupted() &&
           stop_signal_poll(&poll_fd, 1, get_monotonic_ns() + (uint64_t)timeout_ms * NS_PER_MS);
}

/* Unsent windows need not be the newest ones, so this names each range of them. A range can include
 * empty and rejected windows, since pushing those again duplicates nothing. */
static void log_backlog(const struct rotation *rotation)
{
    const struct window *windows = rotation->windows.items;
    for (size_t i = 0; i < rotation->windows.count; i++) {
        const struct window *first = &windows[i], *last = first;
        if (first->state == WINDOW_DONE)
            continue;
        if (first->accepted_request_count) {
            log_message(
                "part of %s was not pushed; `csamp-report --push URL --skip-requests %" PRIu32
                "` can send it",
                first->path, first->accepted_request_count);
            continue;
        }
        while (i + 1 < rotation->windows.count && !windows[i + 1].accepted_request_count)
            if (windows[++i].state != WINDOW_DONE)
                last = &windows[i];
        if (first == last)
            log_message("%s was not pushed; `csamp-report --push` can send it", first->path);
        else
            log_message(
                "the windows from %s to %s were not pushed; `csamp-report --push` can send them",
                first->path, path_get_basename(last->path));
    }
}

void rotation_finish(struct rotation *rotation, struct binary_cache *binaries)
{
    do {
        job_wait_interruptibly(&rotation->symbolize_job);
        poll_symbolize_job(rotation, binaries);
    } while (rotation->symbolize_job.pid);
    uint64_t start_ns = get_monotonic_ns(), remaining_ms;
    rotation->backoff.retry_ns = 0;
    array_for_each(window, &rotation->windows)
        window->backoff.retry_ns = 0;
    do {
        poll_push_job(rotation);
        remaining_ms =
            subtract_saturating(FINAL_PUSH_TIMEOUT_MS, (get_monotonic_ns() - start_ns) / NS_PER_MS);
    } while (remaining_ms && wait_for_job(&rotation->push_job, (int)remaining_ms));
    job_cancel(&rotation->push_job);
    struct window *cancelled = find_oldest_window(rotation, WINDOW_SENDING);
    if (cancelled) {
        read_push_progress(rotation, cancelled);
        cancelled->state = WINDOW_UNSENT;
    }
    remove_excess_windows(rotation);
    log_backlog(rotation);
}

void rotation_deinit(struct rotation *rotation)
{
    job_cancel(&rotation->symbolize_job);
    job_cancel(&rotation->push_job);
    array_for_each(window, &rotation->windows)
        free(window->path);
    array_deinit(&rotation->windows);
    if (rotation->options && rotation->push_state_fd >= 0)
        close(rotation->push_state_fd);
}
