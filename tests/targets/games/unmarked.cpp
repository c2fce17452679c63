// unmarked MODE FRAME_COUNT: a loop that does not use libcsamp. It starts at a line or the end of
// standard input, after 200 ms. Prints the two clock readings around each entry to Game::tick.
// MODE is "main", "thread" or "fork", for where the loop runs; "late", for another second of
// delay; or "hot", which calls Game::tick continuously for FRAME_COUNT ms.
#include "busy.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile int sink;
static int frame_count;

struct Game {
    NOINLINE static double tick()
    {
        return get_monotonic_ms();
    }
};

NOINLINE void draw(int count)
{
    sink = count;
}
NOINLINE void draw(float scale)
{
    sink = static_cast<int>(scale) + 1;
}
NOINLINE void load_level()
{
    compute_ms(80);
}
NOINLINE void shut_down()
{
    sink = 3;
}

static inline __attribute__((always_inline)) void poll_input()
{
    sink = 2;
}

static void *run_frames(void *)
{
    sleep_ms(200);
    for (int frame = 1; frame <= frame_count; frame++) {
        poll_input();
        if (frame == frame_count / 2)
            load_level();
        sleep_ms(2);
        sink = getppid();
        double before_ms = get_monotonic_ms(), after_ms = Game::tick();
        printf("%f %f\n", before_ms, after_ms);
    }
    fflush(stdout);
    return nullptr;
}

int main(int argc, char **argv)
{
    if (argc != 3 || (getchar() == EOF && ferror(stdin)))
        return 2;
    frame_count = atoi(argv[2]);
    if (strcmp(argv[1], "late") == 0)
        sleep_ms(1000);
    if (strcmp(argv[1], "hot") == 0) {
        for (double end_ms = get_monotonic_ms() + frame_count; Game::tick() < end_ms;)
            continue;
    } else if (strcmp(argv[1], "thread") == 0) {
        pthread_t thread;
        sleep_ms(100);
        pthread_create(&thread, nullptr, run_frames, nullptr);
        pthread_join(thread, nullptr);
    } else if (strcmp(argv[1], "fork") != 0 || fork() == 0) {
        run_frames(nullptr);
    }
    wait(nullptr);
    return 0;
}
