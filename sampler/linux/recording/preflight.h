/* Checks before a recording that a process can be profiled, and explains a refusal. */
#ifndef CSAMP_SAMPLER_LINUX_RECORDING_PREFLIGHT_H
#define CSAMP_SAMPLER_LINUX_RECORDING_PREFLIGHT_H

#include "sampler/linux/process/registry.h"

/* Selects the perf engine, with a warning, on a kernel where a stop could change the result of a
 * system call. Fails if that engine is not allowed either. */
[[nodiscard]] bool select_engine_for_kernel(struct options *options, struct error *error);

/* Checks -p and --tid, and that an engine can sample the process, without stopping it. */
[[nodiscard]] bool check_attachable(const struct options *options, struct error *error);

/* Checks that an engine can sample a command that this user launches. */
[[nodiscard]] bool check_launchable(const struct options *options, struct error *error);

/* Returns why the process cannot be traced, as far as that is known without stopping it. */
enum fallback_reason predict_fallback_reason(pid_t pid);

#endif
