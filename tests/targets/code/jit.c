/* jit MODE: runs the functions phase_0 to phase_3, which it generates at one address, and prints
 * the CPU time of each. MODE selects how it names them:
 *   map       a perf map, with each function in several of V8's tiers
 *   dump      a jitdump with lines; the last function is generated elsewhere, and then moved
 *   buffered  the same, but written at exit
 *   private   a map that is written at exit, in a private /tmp; it has phase_0 only
 *   foreign   a map in the shared /tmp, although the process has a private one
 *   stale     a map that is older than the process */
#include "tests/targets/ticker/target.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#ifdef __aarch64__
static const uint32_t count_down[] = {0xf1000400, 0x54ffffe1, 0xd65f03c0}; /* subs; b.ne; ret */
#else
static const uint8_t count_down[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3}; /* dec; jnz; ret */
#endif

enum { PHASE_COUNT = 4, CODE_BYTES = 64, NAME_BYTES = 8 };

static char map_path[64], *code;
static FILE *dump;

#define WRITE_VALUES(type, ...)                                                                    \
    CHECK(fwrite((type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}), 1, dump) == 1)

static void open_dump(bool is_buffered)
{
    char path[64];
    snprintf(path, sizeof path, "jit-%d.dump", getpid());
    CHECK((dump = fopen(path, "w+")));
    setvbuf(dump, NULL, is_buffered ? _IOFBF : _IONBF, BUFSIZ);
    CHECK(mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0) != MAP_FAILED);
    WRITE_VALUES(uint32_t, 0x4a695444, 1, 40, 0, 0, getpid());
    WRITE_VALUES(uint64_t, get_monotonic_ns(), 0);
}

static void begin_record(uint32_t kind, uint32_t body_bytes)
{
    WRITE_VALUES(uint32_t, kind, 16 + body_bytes);
    WRITE_VALUES(uint64_t, get_monotonic_ns());
}

/* The loop of phase N is line 10 + N of game.js. */
static void log_to_dump(int phase, const char *name)
{
    uintptr_t final_addr = (uintptr_t)code;
    uintptr_t address = final_addr + (phase == PHASE_COUNT - 1 ? CODE_BYTES : 0);
    begin_record(2, 16 + 2 * (16 + sizeof "game.js"));
    WRITE_VALUES(uint64_t, address, 2);
    for (int i = 0; i < 2; i++) {
        WRITE_VALUES(uint64_t, address + i * sizeof count_down);
        WRITE_VALUES(uint32_t, i ? 99 : 10 + phase, 0);
        fwrite("game.js", sizeof "game.js", 1, dump);
    }
    begin_record(0, 40 + NAME_BYTES + CODE_BYTES);
    WRITE_VALUES(uint32_t, getpid(), gettid());
    WRITE_VALUES(uint64_t, address, address, CODE_BYTES, phase);
    fwrite(name, NAME_BYTES, 1, dump);
    fwrite(code, CODE_BYTES, 1, dump);
    if (address == final_addr)
        return;
    begin_record(1, 48);
    WRITE_VALUES(uint32_t, getpid(), gettid());
    WRITE_VALUES(uint64_t, final_addr, address, final_addr, CODE_BYTES, phase);
}

static void log_to_map(const char *prefix, const char *name)
{
    int fd = open(map_path, O_WRONLY | O_CREAT | O_APPEND, 0644);
    CHECK(dprintf(fd, "%lx %x %s%s\n", (uintptr_t)code, CODE_BYTES, prefix, name) > 0);
    close(fd);
}

/* The pause separates the functions by more than the resolution of a file's modification time. */
static int64_t run_code(int64_t duration_ns)
{
    int64_t start_ns = get_thread_cpu_ns(), elapsed_ns;
    while ((elapsed_ns = get_thread_cpu_ns() - start_ns) < duration_ns)
        ((void (*)(uint64_t))code)(1000000);
    sleep_ns(10 * MS);
    return elapsed_ns;
}

static void run_phase(int phase, const char *mode)
{
    static const char *const tiers[] = {"JS:^", "JS:o*'"};
    char name[] = "phase_0";
    name[NAME_BYTES - 2] += (char)phase;
    /* Only a buffered log needs the code to differ. */
    code[CODE_BYTES - 1] = (char)(strcmp(mode, "buffered") == 0 ? phase : 0);
    if (dump)
        log_to_dump(phase, name);
    int64_t cpu_ns = 0;
    for (size_t tier = 0; tier < COUNT_OF(tiers); tier++) {
        if (strcmp(mode, "map") == 0)
            log_to_map(tiers[tier], name);
        cpu_ns += run_code(60 * MS);
    }
    print_metric(name, (double)cpu_ns / SECOND);
}

int main(int, char **argv)
{
    const char *mode = argv[1];
    code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, count_down, sizeof count_down);
    __builtin___clear_cache(code, code + sizeof count_down);
    snprintf(map_path, sizeof map_path, "/tmp/perf-%d.map", getpid());
    unlink(map_path);
    print_metric("pid", getpid());
    bool is_private = strcmp(mode, "private") == 0, is_foreign = strcmp(mode, "foreign") == 0;
    bool is_stale = strcmp(mode, "stale") == 0;
    if (is_foreign || is_stale)
        log_to_map("", "phase_0");
    struct timespec past = {.tv_sec = time(NULL) - 60};
    if (is_stale)
        CHECK(utimensat(AT_FDCWD, map_path, (struct timespec[]){past, past}, 0) == 0);
    if (is_private || is_foreign)
        CHECK(unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
              mount("tmpfs", "/tmp", "tmpfs", 0, NULL) == 0);
    if (strcmp(mode, "dump") == 0 || strcmp(mode, "buffered") == 0)
        open_dump(strcmp(mode, "buffered") == 0);
    for (int phase = 0; phase < (is_private || is_foreign || is_stale ? 1 : PHASE_COUNT); phase++)
        run_phase(phase, mode);
    if (is_private)
        log_to_map("", "phase_0");
    return 0;
}
