#ifndef CSAMP_SYMBOLIZE_CORE_PARALLEL_H
#define CSAMP_SYMBOLIZE_CORE_PARALLEL_H

#include <stddef.h>

constexpr size_t MAX_THREADS = 8;

/* Runs tasks 0 to `count` - 1, started in that order, on one thread per available CPU. `thread` is
 * the index of the running thread, less than MAX_THREADS. */
typedef void parallel_task(void *context, size_t task, size_t thread);
void run_parallel_tasks(size_t count, parallel_task *run, void *context);

#endif
