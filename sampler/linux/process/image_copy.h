/* Rebuilds an ELF file from the memory of a process, for code that has no file left to open. */
#ifndef CSAMP_SAMPLER_LINUX_PROCESS_IMAGE_COPY_H
#define CSAMP_SAMPLER_LINUX_PROCESS_IMAGE_COPY_H

#include "sampler/linux/procfs/proc.h"

/* Returns a memfd with the loaded segments of the ELF image that `mapping` belongs to, or -1 if it
 * belongs to none. The copy has sections for its exported symbols. Its modification time is a hash
 * of its contents, which identifies an image that has no build ID. */
int copy_mapped_image(pid_t tid, const struct mapping *mapping);

#endif
