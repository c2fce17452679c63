/* Busy-loops at the top of the stack shape that argv[1] selects. */
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>

#define NOINLINE __attribute__((noinline))
#define SPIN_SECONDS 0.3

static volatile int sink;

NOINLINE static void repeat_work(void (*work)(void))
{
    for (clock_t start = clock(); clock() - start < SPIN_SECONDS * CLOCKS_PER_SEC;)
        work();
}

NOINLINE static void increment_sink(void)
{
    for (int i = 0; i < 1000000; i++)
        sink++;
}

NOINLINE static void spin_cpu(void)
{
    repeat_work(increment_sink);
    sink++;
}

NOINLINE static void call_recursively(int depth)
{
    if (depth > 1)
        call_recursively(depth - 1);
    else
        spin_cpu();
    sink++;
}

NOINLINE static void spin_in_deep_stack(void)
{
    call_recursively(10000 + sink);
    sink++;
}

NOINLINE static void spin_in_large_frame(void)
{
    volatile char bytes[4 << 20];
    bytes[sink] = 1;
    spin_cpu();
    sink += bytes[0];
}

NOINLINE static void handle_signal(int number)
{
    spin_cpu();
    sink += number;
}

NOINLINE static void raise_signal(void)
{
    static char stack[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handle_signal, .sa_flags = SA_ONSTACK},
              NULL);
    sink += raise(SIGUSR1);
}

NOINLINE static void read_clock(void)
{
    for (int i = 0; i < 10000; i++)
        sink += clock_gettime(CLOCK_MONOTONIC, &(struct timespec){0});
}

NOINLINE static void spin_in_vdso(void)
{
    repeat_work(read_clock);
    sink++;
}

NOINLINE static void spin_in_coroutine(void)
{
    static char stack[1 << 16];
    ucontext_t caller_context, coroutine_context;
    memset(stack, 0x55, sizeof stack);
    getcontext(&coroutine_context);
    coroutine_context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    coroutine_context.uc_link = &caller_context;
    makecontext(&coroutine_context, spin_cpu, 0);
    swapcontext(&caller_context, &coroutine_context);
}

/* Functions that call their first argument. bare_code has no frame pointer and returns by an
 * indirect jump, so its frame cannot be inferred. */
#if defined(__aarch64__)
static const uint32_t framed_code[] = {0xa9be7bfd, 0x910003fd, 0xd63f0000, 0xa8c27bfd, 0xd65f03c0};
static const uint32_t bare_code[] = {0xf81f0ffe, 0xd63f0000, 0xf84107fe, 0xd61f03c0};
#else
static const uint8_t framed_code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
static const uint8_t bare_code[] = {0x50, 0xff, 0xd7, 0x58, 0x59, 0xff, 0xe1};
#endif

NOINLINE static void run_generated(const void *code, size_t size)
{
    char *page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, size);
    __builtin___clear_cache(page, page + size);
    mprotect(page, size, PROT_READ | PROT_EXEC);
    ((void (*)(void (*)(void)))page)(spin_cpu);
    sink++;
}

NOINLINE static void call_framed_code(void)
{
    run_generated(framed_code, sizeof framed_code);
    sink++;
}

NOINLINE static void call_bare_code(void)
{
    run_generated(bare_code, sizeof bare_code);
    sink++;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } shapes[] = {
        {"deep", spin_in_deep_stack},       {"large", spin_in_large_frame},
        {"signalled", raise_signal},        {"in_vdso", spin_in_vdso},
        {"coroutine", spin_in_coroutine},   {"generated", call_framed_code},
        {"generated_bare", call_bare_code},
    };
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++)
        if (argc == 2 && strcmp(argv[1], shapes[i].name) == 0) {
            shapes[i].run();
            return 0;
        }
    return 2;
}
