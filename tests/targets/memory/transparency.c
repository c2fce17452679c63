/* Allocates where a hook could do harm, and aborts if anything differs from a run without one.
 *
 *     transparency signals|cancel|coroutine|plugin PATH|commands */
#include "common/protocol/heap.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

constexpr size_t SAMPLED_BYTES = (size_t)16 << 20; /* it is sampled with certainty */
constexpr size_t COROUTINE_STACK_BYTES = 16 << 10;
constexpr int HANDLER_CALLS = 500;

static volatile sig_atomic_t handler_count;
/* Distinct stores keep the compiler from merging two functions. */
static void *volatile early_block, *volatile late_block;

static void require(bool condition)
{
    if (!condition)
        abort();
}

static inline __attribute__((always_inline)) void *map_sampled(void)
{
    errno = EDOM;
    void *start =
        mmap(nullptr, SAMPLED_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(start != MAP_FAILED && errno == EDOM);
    return start;
}

static NOINLINE void map_and_unmap(void)
{
    require(munmap(map_sampled(), SAMPLED_BYTES) == 0 && errno == EDOM);
}

/* mmap is safe in a handler, unlike malloc, and takes the same path through the hook. */
static void handle_alarm(int)
{
    int saved_errno = errno;
    if (handler_count < HANDLER_CALLS) {
        map_and_unmap();
        handler_count++;
    }
    errno = saved_errno;
}

static void run_signals(void)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = handle_alarm, .sa_flags = SA_RESTART},
              nullptr);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, nullptr);
    while (handler_count < HANDLER_CALLS)
        map_and_unmap();
    sigset_t mask;
    require(sigprocmask(SIG_BLOCK, nullptr, &mask) == 0 && sigisemptyset(&mask));
    printf("%zu\n", HANDLER_CALLS * SAMPLED_BYTES);
}

static void *allocate_while_cancelled(void *)
{
    pthread_cancel(pthread_self());
    void *volatile block = malloc(SAMPLED_BYTES);
    free(block);
    return nullptr;
}

/* malloc is no cancellation point, and the hook keeps no descriptor. */
static void run_cancel(void)
{
    pthread_t thread;
    void *result;
    pthread_create(&thread, nullptr, allocate_while_cancelled, nullptr);
    require(pthread_join(thread, &result) == 0 && result == nullptr);
    require(dlerror() == nullptr && open("/dev/null", O_RDONLY) == 3 && dup(3) == 4);
}

static void run_on_stack(void *stack)
{
    static ucontext_t caller, coroutine;
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = COROUTINE_STACK_BYTES};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, map_and_unmap, 0);
    swapcontext(&caller, &coroutine);
}

static void *switch_stacks(void *lowest_stack)
{
    run_on_stack(lowest_stack);
    /* This fails only if pages are larger than the stacks. */
    mprotect((char *)lowest_stack + COROUTINE_STACK_BYTES, COROUTINE_STACK_BYTES, PROT_NONE);
    run_on_stack(lowest_stack);
    return nullptr;
}

/* Two coroutine stacks lie just below a thread's small stack, and the upper one is then revoked. */
static void run_coroutine(void)
{
    char *start = map_sampled();
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    size_t stack_bytes = (size_t)PTHREAD_STACK_MIN;
    require(!pthread_attr_setstack(&attributes, start + 2 * COROUTINE_STACK_BYTES, stack_bytes));
    pthread_t thread;
    require(!pthread_create(&thread, &attributes, switch_stacks, start));
    pthread_join(thread, nullptr);
}

static void run_plugin(const char *path)
{
    map_and_unmap();
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    require(library);
    int (*run)(void) = (int (*)(void))dlsym(library, "run_plugin");
    require(run() == 0 && dlclose(library) == 0);
}

static NOINLINE void leak_early(void)
{
    early_block = map_sampled();
}

static NOINLINE void leak_late(void)
{
    late_block = map_sampled();
}

static NOINLINE void *allocate_temporary(void)
{
    return map_sampled();
}

/* Commits a record of an unknown kind. */
static void damage_ring(void)
{
    char line[512];
    FILE *maps = fopen("/proc/self/maps", "r");
    while (maps && fgets(line, sizeof line, maps)) {
        char *rest;
        uintptr_t start = strtoul(line, &rest, 16), end = strtoul(rest + 1, nullptr, 16);
        if (!strstr(line, "csamp-heap (deleted)") || end - start < sizeof(struct heap_ring))
            continue;
        struct heap_ring *ring = (struct heap_ring *)start;
        uint64_t position = atomic_fetch_add(&ring->head, sizeof(struct heap_record));
        struct heap_record *record = (void *)(ring->bytes + position % HEAP_RING_BYTES);
        record->kind = HEAP_KIND_COUNT;
        __atomic_store_n(&record->commit, position ^ HEAP_COMMIT_MASK, __ATOMIC_SEQ_CST);
    }
    require(maps && fclose(maps) == 0);
}

static void overfill_ring(void)
{
    for (int i = 0; i < 5000; i++)
        map_and_unmap();
}

static void allocate_in_child(void)
{
    int status;
    if (fork() == 0) {
        map_and_unmap();
        _exit(0);
    }
    require(wait(&status) > 0 && status == 0);
}

/* Runs a command for each letter of the input, and prints the parent's PID after each. */
static void run_commands(void)
{
    void *temporary = nullptr;
    for (int letter; (letter = getchar()) != EOF;) {
        if (letter == 'e')
            leak_early();
        else if (letter == 'l')
            leak_late();
        else if (letter == 't')
            temporary = allocate_temporary();
        else if (letter == 'u')
            munmap(temporary, SAMPLED_BYTES);
        else if (letter == 'o')
            overfill_ring();
        else if (letter == 'c')
            allocate_in_child();
        else if (letter == 'd')
            damage_ring();
        dprintf(STDOUT_FILENO, "%d %d\n", getpid(), getppid());
    }
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    if (strcmp(mode, "signals") == 0)
        run_signals();
    else if (strcmp(mode, "cancel") == 0)
        run_cancel();
    else if (strcmp(mode, "coroutine") == 0)
        run_coroutine();
    else if (strcmp(mode, "plugin") == 0 && argc > 2)
        run_plugin(argv[2]);
    else if (strcmp(mode, "commands") == 0)
        run_commands();
    else
        return EXIT_FAILURE;
    return EXIT_SUCCESS;
}
