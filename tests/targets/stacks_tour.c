/* Executes each kind of frame once, for a tracer that unwinds it at every instruction. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

static volatile int sink = 3;

NOINLINE static void write_buffer(volatile char *bytes)
{
    bytes[0] = (char)sink;
    clock_gettime(CLOCK_MONOTONIC, &(struct timespec){0});
}

NOINLINE static void use_large_frame(void)
{
    char bytes[100000];
    write_buffer(bytes);
    sink++;
}

NOINLINE static void use_aligned_frame(void)
{
    _Alignas(64) char bytes[64];
    write_buffer(bytes);
    sink++;
}

NOINLINE static void use_variable_frame(void)
{
    _Alignas(64) char bytes[64];
    write_buffer(__builtin_alloca(16 + sink % 64));
    write_buffer(bytes);
    sink++;
}

NOINLINE int sum_stack_arguments(int a, int b, int c, int d, int e, int f, int g, int h, int i,
                                 int j);
int sum_stack_arguments(int a, int b, int c, int d, int e, int f, int g, int h, int i, int j)
{
    use_large_frame();
    return a + b + c + d + e + f + g + h + i + j;
}

NOINLINE static int call_recursively(int depth)
{
    if (depth == 0)
        return sum_stack_arguments(sink, sink, sink, sink, sink, sink, sink, sink, sink, sink) +
               sink;
    int result = call_recursively(depth - 1);
    return result + sink;
}

static int compare_chars(const void *a, const void *b)
{
    return *(const char *)a - *(const char *)b;
}

static void handle_signal(int number)
{
    if (number == SIGUSR1)
        raise(SIGUSR2);
    use_large_frame();
}

static void *run_thread(void *argument)
{
    return argument;
}

static void raise_nested_signals(void)
{
    static char large_stack[1 << 18];
    sigaltstack(&(stack_t){.ss_sp = large_stack, .ss_size = sizeof large_stack}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handle_signal}, NULL);
    sigaction(SIGUSR2,
              &(struct sigaction){.sa_handler = handle_signal, .sa_flags = SA_ONSTACK | SA_SIGINFO},
              NULL);
    raise(SIGUSR1);
}

NOINLINE static void start_thread_and_child(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, run_thread, NULL);
    pthread_join(thread, NULL);
    pid_t child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
    if (child == 0)
        _exit(0);
    waitpid(child, NULL, 0);
}

NOINLINE static void run_generated_code(void)
{
#ifdef __x86_64__
    static const unsigned char code[] = {
        0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0xe8, 2, 0, 0, 0, 0x5d, 0xc3, /* a frame, two calls */
        0x53, 0x5b, 0xc3,                                                 /* a leaf with none */
    };
    void *page =
        mmap(NULL, sizeof code, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, sizeof code);
    mprotect(page, sizeof code, PROT_READ | PROT_EXEC);
    ((void (*)(void (*)(void)))page)(use_aligned_frame);
#endif
    sink++;
}

/* With an argument, skips the frames whose size is known only at run time. */
int main(int argc, char **argv)
{
    char text[64];
    (void)argv;
    call_recursively(sink);
    use_aligned_frame();
    if (argc > 1)
        _exit(0);
    use_variable_frame();
    snprintf(text, sizeof text, "%.30g", sink * 1e200);
    qsort(text, 8, 1, compare_chars);
    run_generated_code();
    raise_nested_signals();
    start_thread_and_child();
    return strlen(text) < 8;
}
