/* Runs csamp-symbolize on a finished profile. */
#ifndef CSAMP_SAMPLER_LINUX_RECORDING_SYMBOLIZER_H
#define CSAMP_SAMPLER_LINUX_RECORDING_SYMBOLIZER_H

#include "sampler/linux/recording/job.h"

/* Passes it the descriptors of the sampled binaries, and waits for it. On failure the profile stays
 * valid, without names. `binaries` may be nullptr. */
void run_symbolizer(const char *path, struct binary_cache *binaries, bool quiet);

/* Calls run_symbolizer in `job`. */
[[nodiscard]] bool symbolizer_start_job(struct job *job, const char *path,
                                        struct binary_cache *binaries, bool quiet,
                                        struct error *error);

#endif
