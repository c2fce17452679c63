/* One dump command. A job writes the file while sampling continues, and samples are cleared only
 * after the file is published. */
#ifndef CSAMP_SAMPLER_LINUX_CONTROL_DUMP_H
#define CSAMP_SAMPLER_LINUX_CONTROL_DUMP_H

#include "sampler/linux/control/server.h"
#include "sampler/linux/recording/recorder.h"

/* A zero-initialized dump is idle. */
struct dump {
    struct recording_controller *controller;
    struct client *client;
    struct checkpoint checkpoint;
    struct temp_directory temp_directory;
    struct job job;
    char *health;
    uint64_t deadline_ns; /* when the dump is cancelled; 0 for no deadline */
    bool is_awaiting_ack;
};

[[nodiscard]] bool dump_start_job(struct dump *dump, struct recording_controller *controller,
                                  struct client *client, struct error *error);

/* Returns true when the dump has ended and no reply to the client is pending. */
bool dump_poll_completion(struct dump *dump);

/* Tells the client that the dump failed, unless it has had its reply. `cause` follows "the dump".
 */
void dump_send_cancellation(const struct dump *dump, const char *cause);

/* Cancels a dump in progress. Its samples stay in the store. */
void dump_deinit(struct dump *dump);

#endif
