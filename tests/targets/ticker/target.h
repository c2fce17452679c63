/* Support code for the sampler's test targets. Each target runs as `NAME SECONDS [ARGUMENTS]`,
 * prints its metrics as "key number" lines, and exits with status 1 and a message if a CHECK
 * fails. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define US INT64_C(1000)
#define MS (1000 * US)
#define SECOND (1000 * MS)
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
/* Inlined even at -O0, so that its time counts as the caller's self time. */
#define INLINE static inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))

#define CHECK(condition)                                                                           \
    ((condition) ? (void)0 : report_check_failure(__FILE__, __LINE__, #condition))

static inline _Noreturn void report_check_failure(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: check failed: %s (errno: %m)\n", file, line, condition);
    _exit(1);
}

/* Like syscall(), but also checks that the argument registers are preserved, as the kernel ABI
 * requires. */
INLINE long invoke_syscall(long number, long a, long b, long c, long d)
{
#if defined(__x86_64__)
    long result = number, a_after = a, b_after = b, c_after = c;
    register long d_after __asm__("r10") = d;
    __asm__ volatile("syscall"
                     : "+a"(result), "+D"(a_after), "+S"(b_after), "+d"(c_after), "+r"(d_after)
                     :
                     : "rcx", "r11", "memory");
#elif defined(__i386__)
    long result = number, a_after = a, b_after = b, c_after = c, d_after = d;
    __asm__ volatile("int $0x80"
                     : "+a"(result), "+b"(a_after), "+c"(b_after), "+d"(c_after), "+S"(d_after)
                     :
                     : "memory");
#elif defined(__aarch64__)
    long a_after = a;
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, b_after __asm__("x1") = b,
                     c_after __asm__("x2") = c, d_after __asm__("x3") = d;
    __asm__ volatile("svc 0"
                     : "+r"(x0), "+r"(b_after), "+r"(c_after), "+r"(d_after), "+r"(x8)
                     :
                     : "memory");
    long result = x0;
#endif
    CHECK(a_after == a && b_after == b && c_after == c && d_after == d);
    if (result >= 0)
        return result;
    errno = (int)-result;
    return -1;
}

static inline int64_t get_monotonic_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

INLINE int64_t get_thread_cpu_ns(void)
{
    long now[2] = {0};
    invoke_syscall(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID, (long)now, 0, 0);
    return now[0] * SECOND + now[1];
}

static inline int64_t get_process_cpu_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

static inline struct timespec make_timespec(int64_t ns)
{
    return (struct timespec){.tv_sec = ns / SECOND, .tv_nsec = ns % SECOND};
}

static inline void sleep_ns(int64_t ns)
{
    struct timespec remaining = make_timespec(ns);
    while (nanosleep(&remaining, &remaining) != 0)
        CHECK(errno == EINTR);
}

/* Returns a pseudo-random number below `limit`. The sequence is the same in every run. */
static inline uint32_t get_random_below(uint32_t limit)
{
    static _Thread_local uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(state >> 33) % limit;
}

static int64_t steps_per_ms, deadline_ns, cpu_deadline_ns;

INLINE void run_steps(int64_t steps)
{
    for (unsigned long value = 1; steps > 0; steps--) {
        value = value * value + 1;
        __asm__ volatile("" : "+r"(value));
    }
}

/* Computes for about `ns` nanoseconds without a system call. */
INLINE void spin_for_ns(int64_t ns)
{
    run_steps(ns * steps_per_ms / MS);
}

static inline void calibrate_steps(void)
{
    int64_t steps = 200000, start = get_thread_cpu_ns();
    run_steps(steps);
    steps_per_ms = steps * MS / (get_thread_cpu_ns() - start + 1);
}

static inline void print_metric(const char *key, double number)
{
    dprintf(STDOUT_FILENO, "%s %.9g\n", key, number);
}

/* Prints the PID, then blocks until standard input has a byte or is closed, so that a profiler can
 * attach first. argv[1] is the duration in seconds; with 0, the target runs until standard input is
 * closed.
 * With the suffix "cpu", as in "2cpu", it also runs until it has used that much CPU time, so that
 * the sample count does not depend on the load. */
static inline void wait_for_start(int argc, char **argv)
{
    CHECK(argc > 1);
    calibrate_steps();
    print_metric("pid", getpid());
    char start_byte;
    CHECK(read(STDIN_FILENO, &start_byte, 1) >= 0);
    char *suffix;
    double seconds = strtod(argv[1], &suffix);
    if (strcmp(suffix, "cpu") == 0)
        cpu_deadline_ns = get_process_cpu_ns() + (int64_t)(seconds * SECOND);
    deadline_ns = seconds > 0 ? get_monotonic_ns() + (int64_t)(seconds * SECOND) : 0;
}

static inline bool should_continue(void)
{
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    if (!deadline_ns)
        return poll(&input, 1, 0) <= 0;
    return get_monotonic_ns() < deadline_ns ||
           (cpu_deadline_ns && get_process_cpu_ns() < cpu_deadline_ns);
}

/* Defines NAME(ns), which computes for about `ns` and adds the measured CPU time to NAME_ns. */
#define TIMED_FUNCTION(name)                                                                       \
    static _Atomic int64_t name##_ns;                                                              \
    NOINLINE void name(int64_t ns)                                                                 \
    {                                                                                              \
        int64_t start = get_thread_cpu_ns();                                                       \
        spin_for_ns(ns);                                                                           \
        name##_ns += get_thread_cpu_ns() - start;                                                  \
    }
#define PRINT_SECONDS(name) print_metric(#name, (double)name##_ns / SECOND)

static inline pthread_t start_thread(void *(*function)(void *), void *argument)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 256 * 1024);
    CHECK(pthread_create(&thread, &attributes, function, argument) == 0);
    pthread_attr_destroy(&attributes);
    return thread;
}

static inline void join_thread(pthread_t thread)
{
    CHECK(pthread_join(thread, NULL) == 0);
}

static inline void *sleep_forever(void *unused)
{
    for (;;)
        pause();
    return unused;
}

static inline void expect_exit(pid_t child, int code)
{
    int status;
    CHECK(waitpid(child, &status, WUNTRACED) == child);
    CHECK(WIFEXITED(status) && WEXITSTATUS(status) == code);
}

static inline void *map_shared_memory(size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}
