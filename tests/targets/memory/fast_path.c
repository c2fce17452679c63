/* Prints the median nanoseconds of a malloc and its free, first in libc itself and then through
 * whatever interposes them. The two alternate, so that drift of the CPU's speed cancels.
 *
 *     fast_path LIVE_MIB */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

constexpr size_t ROUND_COUNT = 2001;
constexpr size_t BATCH_BLOCKS = 4;
constexpr size_t BATCH_COUNT = 500;
constexpr size_t LIVE_BLOCK_BYTES = 64 << 10;

static double read_clock_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

/* Allocates 80 kB, so most rounds have no sample. */
static __attribute__((noinline)) double measure_pair_ns(typeof(malloc) *allocate,
                                                        typeof(free) *release)
{
    void *blocks[BATCH_BLOCKS];
    double start_ns = read_clock_ns();
    for (size_t batch = 0; batch < BATCH_COUNT; batch++) {
        for (size_t i = 0; i < BATCH_BLOCKS; i++)
            blocks[i] = allocate(16 + 16 * i);
        for (size_t i = 0; i < BATCH_BLOCKS; i++)
            release(blocks[i]);
    }
    return (read_clock_ns() - start_ns) / (BATCH_COUNT * BATCH_BLOCKS);
}

static int compare_doubles(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

int main(int argc, char **argv)
{
    static double times_ns[2][ROUND_COUNT];
    static void *volatile live_block;
    size_t live_bytes = argc > 1 ? strtoul(argv[1], nullptr, 10) << 20 : 0;
    for (size_t total = 0; total < live_bytes; total += LIVE_BLOCK_BYTES)
        live_block = malloc(LIVE_BLOCK_BYTES);
    void *scopes[] = {dlopen("libc.so.6", RTLD_NOW), RTLD_DEFAULT};
    for (size_t round = 0; round < ROUND_COUNT; round++)
        for (size_t i = 0; i < 2; i++)
            times_ns[i][round] = measure_pair_ns((typeof(malloc) *)dlsym(scopes[i], "malloc"),
                                                 (typeof(free) *)dlsym(scopes[i], "free"));
    for (size_t i = 0; i < 2; i++) {
        qsort(times_ns[i], ROUND_COUNT, sizeof(double), compare_doubles);
        printf("%.2f\n", times_ns[i][ROUND_COUNT / 2]);
    }
    return live_bytes && !live_block;
}
