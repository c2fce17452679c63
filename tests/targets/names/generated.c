/* Runs generated code, and writes a perf map with two entries for its address. argv[1] selects a
 * missing map ("none") or an untrusted one ("fifo", "other_owner"). argv[2] replaces the name. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#ifdef __aarch64__
static const uint32_t count_down[] = {0xf1000400, 0x54ffffe1, 0xd65f03c0}; /* subs; b.ne; ret */
#else
static const uint8_t count_down[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3}; /* dec; jnz; ret */
#endif

int main(int argc, char **argv)
{
    char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, count_down, sizeof count_down);
    if (mprotect(code, 4096, PROT_READ | PROT_EXEC) != 0)
        return 1;
    __builtin___clear_cache(code, code + sizeof count_down);
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    puts(path);
    unlink(path);
    const char *mode = argc > 1 ? argv[1] : "";
    if (strcmp(mode, "fifo") == 0) {
        mkfifo(path, 0644);
    } else if (strcmp(mode, "none") != 0) {
        FILE *map = fopen(path, "w");
        if (!map)
            return 1;
        fprintf(map, "%lx 100 replaced\nno entry\r0x%lx 0x40 %s \r\n", (uintptr_t)code,
                (uintptr_t)code, argc > 2 ? argv[2] : "JS:*count down game.js:7");
        if (strcmp(mode, "other_owner") == 0 && fchown(fileno(map), 12345, 12345) != 0)
            return 1;
        fclose(map);
    }
    while (clock() < CLOCKS_PER_SEC / 5)
        ((void (*)(uint64_t))code)(1000000);
}
