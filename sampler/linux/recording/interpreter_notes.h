/* Tells the user why the stacks of an interpreter have no script frames. */
#ifndef CSAMP_SAMPLER_LINUX_RECORDING_INTERPRETER_NOTES_H
#define CSAMP_SAMPLER_LINUX_RECORDING_INTERPRETER_NOTES_H

#include "sampler/linux/process/binary_cache.h"

/* Stores one note in each epoch for each such interpreter that has samples, and logs it once. */
void add_interpreter_notes(struct binary_cache *binaries, struct profile_builder *builder);

#endif
