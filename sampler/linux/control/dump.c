#include "sampler/linux/control/dump.h"

#include "sampler/linux/recording/symbolizer.h"

#include <errno.h>
#include <grp.h>
#include <sys/stat.h>
#include <unistd.h>

constexpr uint64_t ACK_TIMEOUT_NS = 10 * NS_PER_SECOND;
/* An unprivileged client's path may be on a file system that never responds. */
constexpr uint64_t UNPRIVILEGED_DUMP_TIMEOUT_NS = 60 * NS_PER_SECOND;

/* Writes and symbolizes a copy of the profile. Returns it open for reading, or nullptr. */
static FILE *create_profile_copy(struct dump *dump, struct error *error)
{
    struct recording_controller *controller = dump->controller;
    const char *path = dump->temp_directory.path;
    FILE *file = fopen(path, "wbe");
    if (!file || !store_write_profile(&controller->store, file) || fclose(file) != 0) {
        error_set(error, "cannot write %s: %s; free some space there", path, strerror(errno));
        return nullptr;
    }
    if (controller->options->symbolize)
        run_symbolizer(path, controller_get_binaries(controller), true);
    return open_regular_file(path, error);
}

/* Switches to the root directory and effective IDs of `client`. The real UID is unchanged, so that
 * the client cannot signal or trace this process. */
static bool assume_client_credentials(const struct client *client, struct error *error)
{
    const struct ucred *peer = &client->credentials;
    AUTO_FREE char *root = string_format("/proc/%d/root", peer->pid);
    return (chdir(root) == 0 && chroot(".") == 0 &&
            setgroups(client->groups.count, client->groups.items) == 0 && setegid(peer->gid) == 0 &&
            seteuid(peer->uid) == 0) ||
           fail(error, "cannot write with the permissions of user %u: %s", peer->uid,
                strerror(errno));
}

static bool write_to_destination(const struct dump *dump, FILE *profile, struct error *error)
{
    const struct client *client = dump->client;
    if (client->file_fd >= 0)
        return copy_entire_file(profile, fdopen(client->file_fd, "wb"), "the dump", error);
    const char *path = client->request.path;
    if (!*path)
        path = dump->controller->store.output_path;
    else if (client->is_unprivileged && !assume_client_credentials(client, error))
        return false;
    CLEANUP(output_file_deinit) struct output output;
    return output_file_init(&output, path, PATH_FROM_DUMP_COMMAND, error) &&
           copy_entire_file(profile, output.atomic_file.file, path, error) &&
           output_file_publish(&output, error);
}

static enum job_outcome write_dump(void *context, struct error *error)
{
    AUTO_FCLOSE FILE *profile = create_profile_copy(context, error);
    return profile && write_to_destination(context, profile, error) ? JOB_DONE : JOB_FAILED;
}

bool dump_start_job(struct dump *dump, struct recording_controller *controller,
                    struct client *client, struct error *error)
{
    *dump = (struct dump){.controller = controller, .client = client};
    struct stat status;
    if (client->file_fd >= 0 && (fstat(client->file_fd, &status) != 0 || !S_ISREG(status.st_mode)))
        return fail(error, "the dump destination must be a regular file");
    if (client->file_fd < 0 && !*client->request.path &&
        !(store_restore_output(&controller->store, error) &&
          store_move_to_part_path(&controller->store, error)))
        return false;
    dump->checkpoint = controller_create_checkpoint(controller);
    if (controller->failed)
        return fail(error, "%s", controller->failure.message);
    dump->deadline_ns =
        client->is_unprivileged ? get_monotonic_ns() + UNPRIVILEGED_DUMP_TIMEOUT_NS : 0;
    dump->health = store_format_health(&controller->store);
    return temp_directory_init(&dump->temp_directory, error) &&
           job_start(&dump->job, write_dump, dump, controller_get_binaries(controller), error);
}

/* Not with --every, whose windows must have no gaps, or --keep-last, which discards old samples
 * itself. */
static void clear_dumped_samples(struct dump *dump)
{
    struct recording_controller *controller = dump->controller;
    struct error error;
    if (!controller->options->every_ns && !controller->options->keep_last_ns &&
        !(store_restore_output(&controller->store, &error) &&
          store_drop_before(&controller->store, &dump->checkpoint, &error)))
        log_message("cannot clear the dumped samples: %s", error.message);
}

static bool handle_job_result(struct dump *dump, const struct job_result *result)
{
    const struct client *client = dump->client;
    temp_directory_deinit(&dump->temp_directory);
    if (result->outcome != JOB_DONE) {
        client_send_reply(client, false, "%s", result->error.message);
        return true;
    }
    if (client->file_fd >= 0) {
        client_send_reply(client, true, "%s", dump->health);
        dump->is_awaiting_ack = true;
        dump->deadline_ns = get_monotonic_ns() + ACK_TIMEOUT_NS;
        return false;
    }
    clear_dumped_samples(dump);
    const char *path = client->request.path;
    client_send_reply(client, true, "wrote %s: %s",
                      *path ? path : store_get_display_path(&dump->controller->store),
                      dump->health);
    return true;
}

void dump_send_cancellation(const struct dump *dump, const char *cause)
{
    if (!dump->is_awaiting_ack)
        client_send_reply(dump->client, false, "the dump %s; its samples stay in the recording",
                          cause);
}

bool dump_poll_completion(struct dump *dump)
{
    struct job_result result;
    if (job_collect_result(&dump->job, &result))
        return handle_job_result(dump, &result);
    char ack = 0;
    if (recv(dump->client->connection, &ack, 1, 0) < 0 && errno == EAGAIN) {
        bool has_timed_out = dump->deadline_ns && get_monotonic_ns() >= dump->deadline_ns;
        if (has_timed_out)
            dump_send_cancellation(dump, "timed out");
        return has_timed_out;
    }
    if (dump->is_awaiting_ack && ack == DUMP_ACK)
        clear_dumped_samples(dump);
    return true;
}

void dump_deinit(struct dump *dump)
{
    job_cancel(&dump->job);
    temp_directory_deinit(&dump->temp_directory);
    free(dump->health);
    *dump = (struct dump){};
}
