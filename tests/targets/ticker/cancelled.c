/* Cancels threads during a long write. With -fexceptions, their cleanup handlers run only if the
 * unwinder can step from the interrupted call to their frames. With a second argument, the process
 * cancels one thread before the test starts. */
#include "target.h"

static char bytes[64 << 20];
static int pipe_fds[2], cleanups;

static void count_cleanup(void *unused)
{
    (void)unused;
    cleanups++;
}

static void *write_forever(void *unused)
{
    pthread_cleanup_push(count_cleanup, NULL);
    while (write(pipe_fds[1], bytes, sizeof bytes) > 0)
        continue;
    pthread_cleanup_pop(0);
    return unused;
}

int main(int argc, char **argv)
{
    if (argc > 2)
        CHECK(pthread_cancel(start_thread(sleep_forever, NULL)) == 0);
    wait_for_start(argc, argv);
    CHECK(pipe(pipe_fds) == 0);
    for (int round = 1; should_continue(); round++) {
        pthread_t writer = start_thread(write_forever, NULL);
        char buffer[65536];
        for (uint32_t reads = 2 + get_random_below(100); reads; reads--)
            CHECK(read(pipe_fds[0], buffer, sizeof buffer) > 0);
        void *result;
        CHECK(pthread_cancel(writer) == 0 && pthread_join(writer, &result) == 0);
        CHECK(result == PTHREAD_CANCELED && cleanups == round);
    }
}
