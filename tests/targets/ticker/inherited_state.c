/* Prints the process state that it inherited, and checks repeatedly that the state does not change,
 * in the main thread or in new threads. */
#include "target.h"

#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

static cpu_set_t initial_cpus;

static char *describe_state(void)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    sigset_t blocked;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action = {0};
        sigaction(number, NULL, &action);
        fprintf(out, "signal %d: blocked %d, ignored %d\n", number, sigismember(&blocked, number),
                action.sa_handler == SIG_IGN);
    }
    for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
        struct rlimit64 limit;
        getrlimit64(resource, &limit);
        fprintf(out, "limit %d: %llu %llu\n", resource, (unsigned long long)limit.rlim_cur,
                (unsigned long long)limit.rlim_max);
    }
    for (int fd = 0; fd < 256; fd++)
        if (fcntl(fd, F_GETFD) >= 0)
            fprintf(out, "descriptor %d: flags %x\n", fd, fcntl(fd, F_GETFL));
    int death_signal, subreaper;
    prctl(PR_GET_PDEATHSIG, &death_signal);
    prctl(PR_GET_CHILD_SUBREAPER, &subreaper);
    uint32_t scheduling[12] = {0}; /* struct sched_attr: policy, nice value and slice */
    syscall(SYS_sched_getattr, 0, scheduling, sizeof scheduling, 0);
    for (size_t i = 0; i < COUNT_OF(scheduling); i++)
        fprintf(out, "scheduling word %zu: %u\n", i, scheduling[i]);
    mode_t mask = umask(0);
    umask(mask);
    fprintf(out, "group %d\nsession %d\nCPUs %d\numask %o\npersonality %x\n", getpgrp(), getsid(0),
            CPU_COUNT(&initial_cpus), mask, personality(0xffffffff));
    fprintf(out, "death signal %d\nsubreaper %d\nslack %d\nno new privileges %d\ndumpable %d\n",
            death_signal, subreaper, prctl(PR_GET_TIMERSLACK),
            prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0), prctl(PR_GET_DUMPABLE));
    for (char **variable = environ; *variable; variable++)
        fprintf(out, "variable %s\n", *variable);
    fclose(out);
    return text;
}

static void *check_affinity(void *unused)
{
    for (int i = 0; i < 500; i++) {
        cpu_set_t cpus;
        CHECK(sched_getaffinity(0, sizeof cpus, &cpus) == 0 && CPU_EQUAL(&cpus, &initial_cpus));
    }
    return unused;
}

int main(int argc, char **argv)
{
    CHECK(sched_getaffinity(0, sizeof initial_cpus, &initial_cpus) == 0);
    char *initial_state = describe_state();
    for (wait_for_start(argc, argv); should_continue();) {
        check_affinity(NULL);
        join_thread(start_thread(check_affinity, NULL));
        char *current_state = describe_state();
        CHECK(strcmp(current_state, initial_state) == 0);
        free(current_state);
    }
    fputs(initial_state, stdout);
}
