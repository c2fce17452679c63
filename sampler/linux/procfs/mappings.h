/* Reads the mappings of a process: all that are executable, or the one at an address. */
#ifndef CSAMP_SAMPLER_LINUX_PROCFS_MAPPINGS_H
#define CSAMP_SAMPLER_LINUX_PROCFS_MAPPINGS_H

#include "sampler/linux/procfs/proc.h"

typedef ARRAY(struct mapping) mapping_array;

/* Appends the executable mappings in address order; the caller frees each `path`. Returns the
 * number of all mappings, which is 0 for a thread that has exited. */
size_t proc_list_code_mappings(pid_t tid, mapping_array *mappings);

/* Finds the lowest mapping that ends above `runtime_addr`; the caller frees its `path`. The cost is
 * independent of the number of mappings on Linux 6.11 and later. */
[[nodiscard]] bool proc_find_mapping(pid_t tid, uint64_t runtime_addr, struct mapping *mapping);

/* As proc_find_mapping, on any kernel. It reads the mappings below `runtime_addr` only. */
[[nodiscard]] bool proc_scan_for_mapping(pid_t tid, uint64_t runtime_addr, struct mapping *mapping);

static inline void mapping_deinit(struct mapping *mapping)
{
    free((char *)mapping->path);
}

#endif
