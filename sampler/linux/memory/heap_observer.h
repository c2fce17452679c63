/* Records the allocations of `csamp run --heap` during one sampling interval. */
#ifndef CSAMP_SAMPLER_LINUX_MEMORY_HEAP_OBSERVER_H
#define CSAMP_SAMPLER_LINUX_MEMORY_HEAP_OBSERVER_H

#include "sampler/linux/memory/heap_server.h"
#include "sampler/linux/process/observer.h"

/* This starts a sampling thread, so create it after every observer that registers a slot. */
struct observer *heap_observer_create(struct target *target, struct profile_builder *builder,
                                      struct heap_server *server);

#endif
