/* Runs one loop from its own file and from an anonymous copy, which simulates JIT code. Each file
 * after argv[1] is mapped as code. If LEASE is set, the file is also leased, so any other open
 * blocks. */
#include "tests/targets/ticker/target.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>

__attribute__((noinline)) static void run_private_loop(long steps)
{
    while (steps--)
        __asm__ volatile("");
}

static void map_and_lease_file(const char *path)
{
    int fd = open(path, O_RDWR | O_CREAT, 0644);
    CHECK(mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0) != MAP_FAILED);
    CHECK(!getenv("LEASE") || fcntl(fd, F_SETLEASE, F_WRLCK) == 0);
}

int main(int argc, char **argv)
{
    signal(SIGIO, SIG_IGN);
    for (int i = 2; i < argc; i++)
        map_and_lease_file(argv[i]);
    char map_path[64];
    snprintf(map_path, sizeof map_path, "/tmp/perf-%d.map", getpid());
    if (getenv("LEASE"))
        map_and_lease_file(map_path);
    char *copy = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(copy != MAP_FAILED);
    memcpy(copy, (const void *)run_private_loop, 64);
    CHECK(mprotect(copy, 4096, PROT_READ | PROT_EXEC) == 0);
    __builtin___clear_cache(copy, copy + 64);
    wait_for_start(argc, argv);
    while (should_continue()) {
        run_private_loop(1000000);
        ((void (*)(long))copy)(1000000);
    }
}
