/* reference_tracer HZ COMMAND...: the baseline for pause measurements. It stays attached to one
 * thread, runs as SCHED_FIFO on that thread's CPU, and at each tick interrupts, waits, reads the
 * registers and continues. With -DWALK, it also unwinds the stack with libunwind-ptrace. */
#include "target.h"

#include <elf.h>
#include <sys/ptrace.h>

#ifdef WALK
#include <libunwind-ptrace.h>

static void take_sample(pid_t target)
{
    static unw_addr_space_t space;
    static void *context;
    if (!space) {
        space = unw_create_addr_space(&_UPT_accessors, 0);
        unw_set_caching_policy(space, UNW_CACHE_GLOBAL);
        context = _UPT_create(target);
    }
    unw_cursor_t cursor;
    CHECK(unw_init_remote(&cursor, space, context) == 0);
    while (unw_step(&cursor) > 0)
        continue;
}
#else
static void take_sample(pid_t target)
{
    uint64_t registers[64];
    struct iovec vector = {registers, sizeof registers};
    CHECK(ptrace(PTRACE_GETREGSET, target, NT_PRSTATUS, &vector) == 0);
}
#endif

int main(int argc, char **argv)
{
    CHECK(argc > 2);
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(sched_getcpu(), &cpus);
    CHECK(sched_setaffinity(0, sizeof cpus, &cpus) == 0);
    pid_t target = fork();
    if (target == 0)
        CHECK(execvp(argv[2], argv + 2) == 0);
    sleep_ns(10 * MS);
    CHECK(sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1}) == 0);
    CHECK(ptrace(PTRACE_SEIZE, target, 0, 0) == 0);

    int64_t period_ns = SECOND / strtol(argv[1], NULL, 10);
    int samples = 0, status = 0;
    for (;; samples++) {
        struct timespec next = make_timespec((get_monotonic_ns() / period_ns + 1) * period_ns);
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &next, NULL);
        ptrace(PTRACE_INTERRUPT, target, 0, 0);
        CHECK(waitpid(target, &status, 0) == target);
        if (!WIFSTOPPED(status))
            break;
        take_sample(target);
        CHECK(ptrace(PTRACE_CONT, target, 0, 0) == 0);
    }
    print_metric("samples", samples);
    return status != 0;
}
