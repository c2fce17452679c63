/* A 60 Hz loop with one slow frame for each cause. Prints each frame's duration and the measurement
 * uncertainty. */
#include "busy.h"

#include <csamp.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <unistd.h>

#define FRAME_MS (1000.0 / 60)
#define DELAY_MS 150
#define COMPETITOR_COUNT 15

enum {
    CPU_FRAME = 20,
    LOCK_FRAME = 35,
    READ_FRAME = 50,
    SLEEPING_HOLDER_FRAME = 65,
    RUNQUEUE_FRAME = 80,
    FRAME_COUNT = 95
};

static pthread_mutex_t world = PTHREAD_MUTEX_INITIALIZER;
static sem_t save_requested, locked, competitors_start;
static int pipe_fds[2];
static _Atomic int frame, competitors_done;

NOINLINE static void update_world(void)
{
    CSAMP_ZONE("update");
    compute_ms(3);
}

NOINLINE static void rebuild_navmesh(void)
{
    CSAMP_ZONE("navmesh");
    compute_ms(DELAY_MS);
}

NOINLINE static void touch_world(void)
{
    pthread_mutex_lock(&world);
    pthread_mutex_unlock(&world);
    PREVENT_TAIL_CALL();
}

NOINLINE static void load_texture(void)
{
    char byte;
    if (read(pipe_fds[0], &byte, 1) != 1)
        _exit(1);
}

NOINLINE static void compress_save(void)
{
    compute_ms(DELAY_MS);
}

NOINLINE static void sync_to_cloud(void)
{
    sleep_ms(DELAY_MS);
    PREVENT_TAIL_CALL();
}

NOINLINE static void wait_for_vsync(double start_ms)
{
    double elapsed_ms = get_monotonic_ms() - start_ms;
    sleep_ms(FRAME_MS * (1 + (int)(elapsed_ms / FRAME_MS)) - elapsed_ms);
    PREVENT_TAIL_CALL();
}

static void *run_saver_thread(void *unused)
{
    pthread_setname_np(pthread_self(), "saver");
    while (sem_wait(&save_requested) == 0) {
        if (frame == READ_FRAME) {
            sleep_ms(DELAY_MS);
            if (write(pipe_fds[1], "", 1) != 1)
                break;
            continue;
        }
        pthread_mutex_lock(&world);
        sem_post(&locked);
        if (frame == LOCK_FRAME)
            compress_save();
        else
            sync_to_cloud();
        pthread_mutex_unlock(&world);
    }
    return unused;
}

static void *run_competitor(void *unused)
{
    sem_wait(&competitors_start);
    while (!competitors_done)
        continue;
    return unused;
}

/* Computes for 12 ms on a CPU that COMPETITOR_COUNT other threads are spinning on. */
static void compute_under_contention(void)
{
    cpu_set_t all, one;
    sched_getaffinity(0, sizeof all, &all);
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    pthread_t thread;
    for (int i = 0; i < COMPETITOR_COUNT; i++)
        pthread_create(&thread, NULL, run_competitor, NULL);
    for (int i = 0; i < COMPETITOR_COUNT; i++)
        sem_post(&competitors_start);
    compute_ms(12);
    competitors_done = 1;
    sched_setaffinity(0, sizeof all, &all);
}

int main(void)
{
    pthread_t saver;
    if (pipe(pipe_fds) != 0 || pthread_create(&saver, NULL, run_saver_thread, NULL) != 0)
        return 1;
    double start_ms = get_monotonic_ms(), last_ms = start_ms;
    for (frame = 1; frame <= FRAME_COUNT; frame++) {
        if (frame == LOCK_FRAME || frame == SLEEPING_HOLDER_FRAME || frame == READ_FRAME)
            sem_post(&save_requested);
        if (frame == LOCK_FRAME || frame == SLEEPING_HOLDER_FRAME)
            sem_wait(&locked);
        if (frame == READ_FRAME)
            load_texture();
        if (frame == CPU_FRAME)
            rebuild_navmesh();
        if (frame == RUNQUEUE_FRAME)
            compute_under_contention();
        touch_world();
        update_world();
        wait_for_vsync(start_ms);
        double before_ms = get_monotonic_ms();
        CSAMP_FRAME();
        printf("%f %f\n", before_ms - last_ms, get_monotonic_ms() - before_ms);
        last_ms = before_ms;
    }
    return 0;
}
