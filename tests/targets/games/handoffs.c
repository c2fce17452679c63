/* Usage: handoffs SHAPE STUTTER_COUNT STUTTER_MS [busy]
 *
 * A game whose main thread hands a job to each of its workers in every frame. In a stutter, one job
 * computes or sleeps for STUTTER_MS or more; in some the main thread does so itself. For each, the
 * program prints the frame number, the function, and the threads that were waited for, nearest
 * first. The other threads are never the cause; "busy" adds one that never blocks. */
#include "channel.h"

#include <csamp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>

constexpr int MAX_WORKERS = 3;
constexpr int FRAMES_PER_STUTTER = 8;

enum topology { POOL, JOIN, MUTEX, CHAIN, PROCESS };
enum job { JOB_USUAL, JOB_COMPUTE, JOB_SLEEP };

static const struct shape {
    const char *name;
    enum topology topology;
    enum primitive to_worker, to_main;
    int worker_count;
} shapes[] = {
    {"condition", POOL, CONDITION, CONDITION, 3},
    {"semaphore", POOL, SEMAPHORE, SEMAPHORE, 3},
    {"futex", POOL, FUTEX, FUTEX, 3},
    {"pipe", POOL, PIPE, PIPE, 3},
    {"eventfd", POOL, EVENTFD, EVENTFD, 3},
    {"socket", POOL, SOCKET, SOCKET, 3},
    {"join", JOIN, SEMAPHORE, SEMAPHORE, 3},
    {"mutex", MUTEX, SEMAPHORE, SEMAPHORE, 1},
    {"chain", CHAIN, CONDITION, CONDITION, 3},
    {"process", PROCESS, SOCKET, SOCKET, 3},
    {"spin", POOL, SPIN, SPIN, 1},
    {"yield", POOL, SEMAPHORE, YIELD, 3},
    {"sleep_loop", POOL, SEMAPHORE, SLEEP_LOOP, 3},
};

struct worker {
    char name[16];
    struct channel start;
    pthread_t thread;
    enum job job;
    double job_ms;
};

static const struct shape *shape;
static struct worker *workers; /* shared with child processes; the last one is the loader */
static struct channel done, loaded;
static pthread_mutex_t world_mutex = PTHREAD_MUTEX_INITIALIZER;

NOINLINE static void animate(void)
{
    compute_ms(0.3);
}

NOINLINE static void rebuild_navmesh(double ms)
{
    compute_ms(ms);
}

NOINLINE static void stream_asset(double ms)
{
    sleep_ms(ms);
    PREVENT_TAIL_CALL();
}

NOINLINE static void run_job(enum job job, double ms)
{
    if (job == JOB_COMPUTE)
        rebuild_navmesh(ms);
    else if (job == JOB_SLEEP)
        stream_asset(ms);
    else
        animate();
    PREVENT_TAIL_CALL();
}

static void *run_loader(void *argument)
{
    struct worker *loader = argument;
    prctl(PR_SET_NAME, "loader");
    for (;;) {
        receive_token(&loader->start);
        run_job(loader->job, loader->job_ms);
        send_token(&loaded);
    }
    return nullptr;
}

static void *run_once(void *argument)
{
    const struct worker *worker = argument;
    prctl(PR_SET_NAME, worker->name);
    run_job(worker->job, worker->job_ms);
    return nullptr;
}

static void serve_job(const struct worker *worker)
{
    if (shape->topology == MUTEX) {
        pthread_mutex_lock(&world_mutex);
        enum job job = worker->job;
        double job_ms = worker->job_ms;
        send_token(&done);
        run_job(job, job_ms);
        pthread_mutex_unlock(&world_mutex);
        return;
    }
    if (shape->topology == CHAIN && worker->job != JOB_USUAL) {
        workers[MAX_WORKERS].job = worker->job;
        workers[MAX_WORKERS].job_ms = worker->job_ms;
        send_token(&workers[MAX_WORKERS].start);
        receive_token(&loaded);
    } else {
        run_job(worker->job, worker->job_ms);
    }
    send_token(&done);
}

static void *run_worker(void *argument)
{
    struct worker *worker = argument;
    prctl(PR_SET_NAME, worker->name);
    for (;;) {
        receive_token(&worker->start);
        serve_job(worker);
    }
    return nullptr;
}

static void *run_audio(void *)
{
    prctl(PR_SET_NAME, "audio");
    for (;; sleep_ms(5))
        compute_ms(0.5);
    return nullptr;
}

/* Its sleeps are about as long as a stutter. */
static void *run_network(void *)
{
    prctl(PR_SET_NAME, "network");
    for (;; sleep_ms(47))
        compute_ms(2);
    return nullptr;
}

static void *run_busy(void *)
{
    prctl(PR_SET_NAME, "busy");
    for (;;)
        compute_ms(100);
    return nullptr;
}

static void start_workers(void)
{
    workers = mmap(nullptr, (MAX_WORKERS + 1) * sizeof *workers, PROT_READ | PROT_WRITE,
                   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    init_channel(&done, shape->to_main);
    for (int i = 0; i < shape->worker_count; i++) {
        snprintf(workers[i].name, sizeof workers[i].name, "worker%c", '0' + i);
        init_channel(&workers[i].start, shape->to_worker);
        if (shape->topology == PROCESS && fork() == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            run_worker(&workers[i]);
        } else if (shape->topology != PROCESS && shape->topology != JOIN) {
            pthread_create(&workers[i].thread, nullptr, run_worker, &workers[i]);
        }
    }
    if (shape->topology != CHAIN)
        return;
    struct worker *loader = &workers[MAX_WORKERS];
    init_channel(&loader->start, SEMAPHORE);
    init_channel(&loaded, PIPE);
    pthread_create(&loader->thread, nullptr, run_loader, loader);
}

NOINLINE static void run_workers(void)
{
    for (int i = 0; i < shape->worker_count; i++)
        if (shape->topology == JOIN)
            pthread_create(&workers[i].thread, nullptr, run_once, &workers[i]);
        else
            send_token(&workers[i].start);
    for (int i = 0; i < shape->worker_count; i++)
        if (shape->topology == JOIN)
            pthread_join(workers[i].thread, nullptr);
        else
            receive_token(&done);
    pthread_mutex_lock(&world_mutex);
    pthread_mutex_unlock(&world_mutex);
    PREVENT_TAIL_CALL();
}

static void run_frame(enum job main_job, double main_job_ms)
{
    double deadline_ms = get_monotonic_ms() + 5;
    run_workers();
    run_job(main_job, main_job_ms);
    sleep_ms(deadline_ms - get_monotonic_ms());
    CSAMP_FRAME();
}

static void run_stutter(int index, int frame_number, double ms)
{
    enum job job = index % 2 ? JOB_SLEEP : JOB_COMPUTE;
    struct worker *worker = &workers[index % shape->worker_count];
    printf("%d %s", frame_number, job == JOB_SLEEP ? "stream_asset" : "rebuild_navmesh");
    if (index % 7 == 6) {
        puts("");
        run_frame(job, ms);
        return;
    }
    printf(" %s%s\n", worker->name, shape->topology == CHAIN ? " loader" : "");
    worker->job = job;
    worker->job_ms = ms;
    run_frame(JOB_USUAL, 0);
    worker->job = JOB_USUAL;
}

int main(int argc, char **argv)
{
    for (size_t i = 0; argc > 3 && i < sizeof shapes / sizeof *shapes; i++)
        if (strcmp(argv[1], shapes[i].name) == 0)
            shape = &shapes[i];
    if (!shape)
        return 2;
    start_workers();
    pthread_t thread;
    pthread_create(&thread, nullptr, run_audio, nullptr);
    pthread_create(&thread, nullptr, run_network, nullptr);
    if (argc > 4)
        pthread_create(&thread, nullptr, run_busy, nullptr);
    int frame_count = 0;
    /* A spin loop is recognized by its recurrence, so stutters must be the exception, as in a game.
     */
    int usual_frame_count = shape->to_main == SPIN ? 300 : 2 * FRAMES_PER_STUTTER;
    for (; frame_count < usual_frame_count; frame_count++)
        run_frame(JOB_USUAL, 0);
    for (int index = 0; index < strtol(argv[2], nullptr, 10); index++) {
        run_stutter(index, ++frame_count, strtod(argv[3], nullptr) * (1 + index % 5 / 8.0));
        for (int i = 1; i < FRAMES_PER_STUTTER; i++, frame_count++)
            run_frame(JOB_USUAL, 0);
    }
}
