/* The recorder's side of libcsamp: frames, zones and counted calls. It lives for the whole session,
 * so that a process keeps its open zones and its region between sampling intervals. */
#ifndef CSAMP_SAMPLER_LINUX_ZONES_ZONE_PROVIDER_H
#define CSAMP_SAMPLER_LINUX_ZONES_ZONE_PROVIDER_H

#include "sampler/linux/process/observer.h"

struct zone_provider;

/* Call this before launching a command. */
struct zone_provider *zone_provider_create(const struct options *options,
                                           struct profile_builder *builder);
void zone_provider_destroy(struct zone_provider *provider);

/* Returns a descriptor that is readable when zone_provider_poll has immediate work, or -1. */
int zone_provider_get_fd(const struct zone_provider *provider);

/* Polls the regions if `woken` or if the poll interval has elapsed, whether or not sampling is
 * active. Returns the time of the next poll. */
uint64_t zone_provider_poll(struct zone_provider *provider, bool woken);

/* Returns the observer for one sampling interval. If `is_preexisting`, earlier counts are
 * discarded. */
struct observer *zone_provider_create_observer(struct zone_provider *provider,
                                               struct target *target, bool is_preexisting);

#endif
