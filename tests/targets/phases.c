/* Computes in one function, then in another once the file argv[1] exists, until it is removed. */
#include <unistd.h>

static volatile unsigned sink;

__attribute__((noinline)) static void run_early_loop(void)
{
    for (unsigned i = 0; i < 1000000; i++)
        sink += i;
}

__attribute__((noinline)) static void run_late_loop(void)
{
    for (unsigned i = 0; i < 1000000; i++)
        sink ^= i;
}

int main(int argc, char **argv)
{
    alarm(120);
    while (argc > 1 && access(argv[1], F_OK) != 0)
        run_early_loop();
    while (argc > 1 && access(argv[1], F_OK) == 0)
        run_late_loop();
    return 0;
}
