/* Recognizes the code of a Windows module under Wine. Wine maps the headers from the file, but
 * copies each section whose file offset is not page-aligned into anonymous memory. */
#ifndef CSAMP_SAMPLER_LINUX_PROCESS_PE_IMAGE_H
#define CSAMP_SAMPLER_LINUX_PROCESS_PE_IMAGE_H

#include "sampler/linux/process/binary_cache.h"

/* Returns the PE file whose image contains the anonymous `mapping` and sets `*bias`, or returns
 * nullptr. `lower_base` is the base address of a PE image that may contain it, or 0. The caller
 * releases the result. */
struct binary *pe_image_open_binary(struct binary_cache *binaries, pid_t tid,
                                    const struct mapping *mapping, uint64_t lower_base, uid_t owner,
                                    uint64_t *bias);

#endif
