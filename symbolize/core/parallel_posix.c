#include "symbolize/core/parallel.h"

#include "common/base/memory.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

struct task_queue {
    parallel_task *run;
    void *context;
    size_t count;
    atomic_size_t next_task, next_thread;
};

static void *run_tasks(void *context)
{
    struct task_queue *task_queue = context;
    size_t thread = task_queue->next_thread++;
    for (size_t task; (task = task_queue->next_task++) < task_queue->count;)
        task_queue->run(task_queue->context, task, thread);
    return nullptr;
}

void run_parallel_tasks(size_t count, parallel_task *run, void *context)
{
    struct task_queue task_queue = {run, context, count, 0, 0};
    cpu_set_t allowed;
    size_t cpu_count =
        sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : MAX_THREADS;
    pthread_t workers[MAX_THREADS];
    size_t worker_count = 0;
    while (worker_count + 1 < MIN(MIN(cpu_count, MAX_THREADS), count) &&
           pthread_create(&workers[worker_count], nullptr, run_tasks, &task_queue) == 0)
        worker_count++;
    run_tasks(&task_queue);
    while (worker_count)
        pthread_join(workers[--worker_count], nullptr);
}
