/* A loop with one slow frame for each kind of CPU time. Prints each frame's CPU time, kernel time
 * and page faults, as getrusage gives them. */
#include "busy.h"

#include <csamp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>

enum { USER_FRAME = 20, FAULT_FRAME = 30, KERNEL_FRAME = 40, FRAME_COUNT = 50 };
enum { DELAY_MS = 120, ARENA_BYTES = 4 << 20, PAGE_BYTES = 4096 };

static double get_cpu_ms(void)
{
    return 1e3 * read_clock_seconds(CLOCK_THREAD_CPUTIME_ID);
}

NOINLINE static void solve_constraints(void)
{
    compute_ms(DELAY_MS);
}

NOINLINE static void touch_fresh_pages(void)
{
    for (double end_ms = get_cpu_ms() + DELAY_MS; get_cpu_ms() < end_ms;) {
        char *arena =
            mmap(NULL, ARENA_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (arena == MAP_FAILED)
            exit(1);
        madvise(arena, ARENA_BYTES, MADV_NOHUGEPAGE);
        for (size_t offset = 0; offset < ARENA_BYTES; offset += PAGE_BYTES)
            ((volatile char *)arena)[offset] = 1;
        munmap(arena, ARENA_BYTES);
    }
}

NOINLINE static void generate_noise(void)
{
    static char noise[1 << 16];
    for (double end_ms = get_cpu_ms() + DELAY_MS; get_cpu_ms() < end_ms;)
        if (getrandom(noise, sizeof noise, 0) < 0)
            exit(1);
}

static double get_kernel_ms(const struct rusage *usage)
{
    return (double)usage->ru_stime.tv_sec * 1e3 + (double)usage->ru_stime.tv_usec / 1e3;
}

int main(void)
{
    for (int frame = 1; frame <= FRAME_COUNT; frame++) {
        struct rusage before, after;
        double start_ms = get_cpu_ms();
        getrusage(RUSAGE_THREAD, &before);
        sleep_ms(4);
        if (frame == USER_FRAME)
            solve_constraints();
        if (frame == FAULT_FRAME)
            touch_fresh_pages();
        if (frame == KERNEL_FRAME)
            generate_noise();
        sleep_ms(4);
        getrusage(RUSAGE_THREAD, &after);
        printf("%f %f %ld\n", get_cpu_ms() - start_ms,
               get_kernel_ms(&after) - get_kernel_ms(&before),
               after.ru_minflt + after.ru_majflt - before.ru_minflt - before.ru_majflt);
        CSAMP_FRAME();
    }
    return 0;
}
