/* Samples the target's page faults with perf_event, for --page-faults. */
#ifndef CSAMP_SAMPLER_LINUX_MEMORY_PAGE_FAULTS_H
#define CSAMP_SAMPLER_LINUX_MEMORY_PAGE_FAULTS_H

#include "sampler/linux/process/observer.h"

/* Fails unless this user may open perf events on the target that `options` name. */
[[nodiscard]] bool page_faults_check_permission(const struct options *options, struct error *error);

struct observer *page_faults_create(struct target *target, struct profile_builder *builder);

#endif
