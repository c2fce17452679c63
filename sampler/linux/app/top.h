/* The viewer of `csamp top`: runs csamp-report --tui on the growing profile. */
#ifndef CSAMP_SAMPLER_LINUX_APP_TOP_H
#define CSAMP_SAMPLER_LINUX_APP_TOP_H

#include "sampler/linux/app/launch.h"
#include "sampler/record/config.h"
#include "sampler/record/temp_directory.h"

struct viewer {
    struct temp_directory temporary;
    FILE *messages; /* the worker's stderr, buffered until the viewer exits */
    pid_t pid;      /* 0 unless running */
    bool failed;
};

/* Without -o, redirects options->output_path to a temporary file that viewer_deinit removes. */
[[nodiscard]] bool viewer_init(struct viewer *viewer, struct options *options, struct error *error);

void viewer_start(struct viewer *viewer, const struct options *options,
                  const struct signal_state *signal_state);

/* Also reaps the viewer if it has exited. */
bool viewer_is_running(struct viewer *viewer);

/* Prints the worker's buffered messages and frees the viewer. Accepts a zeroed struct. */
void viewer_deinit(struct viewer *viewer);

#endif
