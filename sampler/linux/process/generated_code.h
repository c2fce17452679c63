/* The files in which a runtime names its generated code: a perf map and a jitdump. They are looked
 * for from the first sample of that code on. Only the main thread may call these functions, except
 * generated_code_open. */
#ifndef CSAMP_SAMPLER_LINUX_PROCESS_GENERATED_CODE_H
#define CSAMP_SAMPLER_LINUX_PROCESS_GENERATED_CODE_H

#include "sampler/linux/process/binary_cache.h"

/* Returns a binary that represents the generated code of process `pid`. The caller releases it. */
struct binary *generated_code_open(struct binary_cache *binaries, pid_t pid, pid_t inner_pid,
                                   uid_t owner);

/* Opens the perf map if it exists by now, and reads what has been appended to the files. */
void generated_code_poll(struct binary *jit);

/* Opens the file of `mapping` if it is a jitdump, which a runtime announces by mapping it. */
void generated_code_check_mapping(struct binary *jit, pid_t tid, const struct mapping *mapping);

/* Polls for the last time, after the process has exited. */
void generated_code_finish(struct binary *jit);

/* Accepts nullptr. */
void generated_code_destroy(struct generated_code *code);

#endif
