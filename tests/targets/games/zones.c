/* Runs the steps that its arguments name, in order. Without arguments, reads one step per line from
 * standard input, and prints after each whether the library is "on" or "off". */
#include "busy.h"

#include <csamp.h>
#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static char *own_path;

__attribute__((constructor)) static void enter_zone_before_main(void)
{
    CSAMP_ZONE("before main");
}

static void enter_counted_zones(void)
{
    for (int i = 0; i < 1000; i++) {
        CSAMP_ZONE("outer");
        for (int j = 0; j < 7; j++) {
            CSAMP_ZONE_BEGIN("inner");
            CSAMP_ZONE_END();
        }
    }
}

NOINLINE static void solve_contacts(double ms)
{
    compute_ms(ms);
}

NOINLINE static void draw_sprites(void)
{
    compute_ms(30);
}

/* Prints each call of "physics" as timed from just inside and just outside. */
static void enter_timed_zones(void)
{
    static const double lengths_ms[] = {40, 10, 80, 30};
    for (int i = 0; i < 4; i++) {
        CSAMP_ZONE("step");
        double outside_ms = get_monotonic_ms();
        CSAMP_ZONE_BEGIN("physics");
        double inside_ms = get_monotonic_ms();
        solve_contacts(lengths_ms[i]);
        inside_ms = get_monotonic_ms() - inside_ms;
        CSAMP_ZONE_END();
        printf("%f %f\n", inside_ms, get_monotonic_ms() - outside_ms);
        draw_sprites();
    }
}

/* Each is called only within the zone of its own name. */
#define DEFINE_SPIN_FUNCTION(name)                                                                 \
    NOINLINE static void name(int steps)                                                           \
    {                                                                                              \
        while (steps--)                                                                            \
            __asm__ volatile("" : "+r"(steps) : "r"(#name));                                       \
    }
DEFINE_SPIN_FUNCTION(spin_tiny)
DEFINE_SPIN_FUNCTION(spin_short)
DEFINE_SPIN_FUNCTION(spin_long)

static void *enter_short_zones_for_ms(void *ms)
{
    while (1e3 * read_clock_seconds(CLOCK_THREAD_CPUTIME_ID) < (double)(long)ms) {
        CSAMP_ZONE("spin_long");
        spin_long(50000 + (int)(long)ms);
        for (int i = 0; i < 20; i++) {
            CSAMP_ZONE("spin_short");
            spin_short(2500 + i);
            for (int j = 0; j < 20; j++) {
                CSAMP_ZONE("spin_tiny");
                spin_tiny(120 + j);
            }
        }
    }
    return NULL;
}

/* Zones of about 50 ns, 1 us and 20 us: in one thread, then in batches of short-lived threads. */
static void enter_short_zones(void)
{
    pthread_t ids[20];
    enter_short_zones_for_ms((void *)200);
    for (int batch = 0; batch < 3; batch++) {
        for (int i = 0; i < 20; i++)
            pthread_create(&ids[i], NULL, enter_short_zones_for_ms, (void *)5);
        for (int i = 0; i < 20; i++)
            pthread_join(ids[i], NULL);
    }
}

static void enter_ping(int depth);

static void enter_pong(int depth)
{
    CSAMP_ZONE("pong");
    enter_ping(depth);
}

static void enter_ping(int depth)
{
    CSAMP_ZONE("ping");
    if (depth)
        enter_pong(depth - 1);
    else
        sleep_ms(20);
}

static void enter_nested_zones(int depth)
{
    CSAMP_ZONE("descend");
    if (depth > 1)
        enter_nested_zones(depth - 1);
    else
        sleep_ms(20);
}

static void enter_recursive_zones(void)
{
    CSAMP_ZONE("recursion");
    enter_ping(5);
    enter_nested_zones(50);
}

static void exceed_depth_limit(void)
{
    enter_nested_zones(20000);
    CSAMP_ZONE("after deep");
}

static void *run_job(void *unused)
{
    CSAMP_ZONE("job");
    return unused;
}

static void *run_worker(void *unused)
{
    pthread_setname_np(pthread_self(), "worker");
    enter_counted_zones();
    return unused;
}

static void run_threads(void *(*function)(void *), int rounds)
{
    pthread_t ids[4];
    while (rounds--) {
        for (int i = 0; i < 4; i++)
            pthread_create(&ids[i], NULL, function, NULL);
        for (int i = 0; i < 4; i++)
            pthread_join(ids[i], NULL);
    }
}

static void run_worker_threads(void)
{
    run_threads(run_worker, 1);
}

static void run_short_lived_threads(void)
{
    run_threads(run_job, 1500);
}

static inline void enter_named_zone(const char *name)
{
    CSAMP_ZONE(name);
}

static void enter_dynamic_names(void)
{
    char name[1000];
    for (int i = 0; i < 30; i++) {
        snprintf(name, sizeof name, "level %d", i % 3);
        enter_named_zone(name);
    }
    memset(name, 'x', sizeof name - 1);
    name[sizeof name - 1] = 0;
    enter_named_zone(name);
    enter_named_zone("one");
    enter_named_zone("two");
    enter_named_zone("=\033[2J\"\n\xff");
    enter_named_zone(NULL);
}

static void enter_unbalanced_zones(void)
{
    CSAMP_ZONE_END();
    for (int i = 0; i < 3; i++) {
        CSAMP_ZONE("guard");
        CSAMP_ZONE_END();
        CSAMP_ZONE_BEGIN("forgotten");
    }
}

static void leave_zone_by_longjmp(void)
{
    static jmp_buf jump_buffer;
    CSAMP_ZONE("catcher");
    if (setjmp(jump_buffer))
        return;
    {
        CSAMP_ZONE("thrower");
        longjmp(jump_buffer, 1);
    }
}

static void count_in_child(void)
{
    CSAMP_ZONE("forking");
    if (fork() == 0) {
        enter_counted_zones();
        _exit(0);
    }
    wait(NULL);
}

static void exec_self(void)
{
    CSAMP_ZONE("execing");
    execl(own_path, own_path, "count", "sleep", NULL);
}

static void sleep_900_ms(void)
{
    sleep_ms(900);
}

static void kill_self(void)
{
    CSAMP_ZONE("crashing");
    raise(SIGKILL);
}

static void handle_alarm(int signal)
{
    (void)signal;
    CSAMP_ZONE("alarm");
}

static void count_under_signals(void)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = handle_alarm}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 50}, {0, 50}}, NULL);
    for (int i = 0; i < 300; i++)
        enter_counted_zones();
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
}

static void mark_frames(void)
{
    for (int i = 0; i < 20; i++) {
        sleep_ms(2);
        CSAMP_FRAME();
    }
}

static void corrupt_region(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[512];
    while (fgets(line, sizeof line, maps)) {
        if (!strstr(line, "/memfd:csamp"))
            continue;
        char *rest;
        unsigned *words = (unsigned *)strtoul(line, &rest, 16);
        size_t count = (unsigned *)strtoul(rest + 1, NULL, 16) - words;
        /* Skips the first words, which would only signal to the library that the recorder has
         * detached. */
        for (size_t i = 6; i < count / 50; i++)
            words[i] = (unsigned)random() >> (random() % 32);
        puts("corrupted");
    }
    fclose(maps);
}

/* Prints the process state that the library must not change: errno, descriptors and environment. */
static void print_process_state(void)
{
    errno = EDOM;
    enter_counted_zones();
    CSAMP_FRAME();
    printf("errno %d\n", errno);
    DIR *fds = opendir("/proc/self/fd");
    for (const struct dirent *entry; (entry = readdir(fds));)
        puts(entry->d_name);
    closedir(fds);
    for (char **variable = environ; *variable; variable++)
        puts(*variable);
}

static void run_step(const char *name)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } steps[] = {{"count", enter_counted_zones},
                 {"timed", enter_timed_zones},
                 {"recursion", enter_recursive_zones},
                 {"deep", exceed_depth_limit},
                 {"threads", run_worker_threads},
                 {"churn", run_short_lived_threads},
                 {"names", enter_dynamic_names},
                 {"unbalanced", enter_unbalanced_zones},
                 {"jump", leave_zone_by_longjmp},
                 {"forked", count_in_child},
                 {"exec", exec_self},
                 {"sleep", sleep_900_ms},
                 {"crash", kill_self},
                 {"signals", count_under_signals},
                 {"frames", mark_frames},
                 {"corrupt", corrupt_region},
                 {"print_state", print_process_state},
                 {"short_zones", enter_short_zones}};
    for (size_t i = 0; i < sizeof steps / sizeof *steps; i++)
        if (strcmp(name, steps[i].name) == 0)
            steps[i].run();
    if (strcmp(name, "begin") == 0)
        CSAMP_ZONE_BEGIN("begun");
    if (strcmp(name, "end") == 0)
        CSAMP_ZONE_END();
    if (strcmp(name, "start") == 0)
        printf("start %d\n", csamp_start());
    if (strcmp(name, "stop") == 0)
        printf("stop %d\n", csamp_stop());
    if (strcmp(name, "dump") == 0)
        printf("dump %d\n", csamp_dump());
    if (strncmp(name, "dump=", 5) == 0)
        printf("dump %d\n", csamp_dump_to(name + 5));
}

int main(int argc, char **argv)
{
    own_path = argv[0];
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (int i = 1; i < argc; i++)
        run_step(argv[i]);
#ifndef CSAMP_DISABLE
    for (char line[256]; argc == 1 && fgets(line, sizeof line, stdin);) {
        /* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): strcspn stays within the string */
        line[strcspn(line, "\n")] = 0;
        run_step(line);
        puts(CSAMP_IS_ON_() ? "on" : "off");
    }
#endif
    return 0;
}
