/* Usage: frame_cost FRAME_COUNT
 *
 * An uncapped game with a fixed amount of work, which its main thread shares with one worker.
 * Prints the mean of the middle half of its frame times, in milliseconds. */
#include "channel.h"

#include <csamp.h>
#include <stdio.h>

constexpr int MAX_FRAME_COUNT = 4096;
constexpr long JOB_STEPS = 2000000;

static struct channel start, done;

NOINLINE __attribute__((aligned(64))) static void run_steps(long count)
{
    for (uint64_t value = 1; count--; value = value * 6364136223846793005U + 1)
        __asm__ volatile("" : "+r"(value));
}

/* For --frames-at. It and run_steps are aligned, since a breakpoint can slow the code beside it. */
NOINLINE __attribute__((aligned(64))) static void end_frame(void)
{
    CSAMP_FRAME();
    PREVENT_TAIL_CALL();
}

static void *run_worker(void *)
{
    for (;;) {
        receive_token(&start);
        run_steps(2 * JOB_STEPS);
        send_token(&done);
    }
    return nullptr;
}

static void *run_audio(void *)
{
    for (;; sleep_ms(5))
        run_steps(JOB_STEPS / 50);
    return nullptr;
}

static int compare_times(const void *left, const void *right)
{
    const double *a = left, *b = right;
    return (*a > *b) - (*a < *b);
}

int main(int argc, char **argv)
{
    static double frame_ms[MAX_FRAME_COUNT];
    long frame_count = argc > 1 ? strtol(argv[1], nullptr, 10) : 0;
    if (frame_count < 4 || frame_count > MAX_FRAME_COUNT)
        return 2;
    init_channel(&start, CONDITION);
    init_channel(&done, CONDITION);
    pthread_t thread;
    pthread_create(&thread, nullptr, run_worker, nullptr);
    pthread_create(&thread, nullptr, run_audio, nullptr);
    for (long i = 0; i < frame_count; i++) {
        double start_ms = get_monotonic_ms();
        send_token(&start);
        run_steps(JOB_STEPS);
        receive_token(&done);
        run_steps(JOB_STEPS);
        end_frame();
        frame_ms[i] = get_monotonic_ms() - start_ms;
    }
    qsort(frame_ms, (size_t)frame_count, sizeof *frame_ms, compare_times);
    long used_count = frame_count / 2;
    double sum_ms = 0;
    for (long i = 0; i < used_count; i++)
        sum_ms += frame_ms[frame_count / 4 + i];
    printf("%f\n", sum_ms / (double)used_count);
}
