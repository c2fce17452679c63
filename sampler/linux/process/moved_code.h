/* Recognizes the code of an ELF file that a process has copied onto other memory at the same
 * address, as huge-page helpers do. */
#ifndef CSAMP_SAMPLER_LINUX_PROCESS_MOVED_CODE_H
#define CSAMP_SAMPLER_LINUX_PROCESS_MOVED_CODE_H

#include "sampler/linux/process/binary_cache.h"

enum code_comparison {
    CODE_DIFFERS,
    CODE_MATCHES,
    CODE_UNAVAILABLE, /* the memory is unreadable, or not yet filled */
};

/* Compares the memory of `mapping` with the code that `binary` has there when loaded at `bias`. */
enum code_comparison moved_code_compare(pid_t tid, const struct mapping *mapping,
                                        const struct binary *binary, uint64_t bias);

/* Returns the binary whose code `mapping` holds and sets `*bias`, or returns nullptr. The other
 * segments of that binary are mapped next to it. The caller releases the result. */
struct binary *moved_code_open_binary(struct binary_cache *binaries, pid_t tid,
                                      const struct mapping *mapping, uid_t owner, uint64_t *bias);

#endif
