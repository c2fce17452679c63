/* Allocates known amounts. Each function in a mode prints its name, the bytes that it allocated and
 * the bytes that it never frees.
 *
 *     allocators functions|leak|churn|tree|shared|stacks|child|touch|read */
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)
#define REPORT(allocated, live) print_amounts(__func__, allocated, live)

/* Does not use a stream, which would allocate. */
static NOINLINE void print_amounts(const char *name, size_t allocated, size_t live)
{
    char line[128];
    int length = snprintf(line, sizeof line, "%s %zu %zu\n", name, allocated, live);
    if (write(STDOUT_FILENO, line, (size_t)length) != length)
        abort();
}

/* Hides `block` from the optimizer, and prevents a tail call. */
static void *use_block(void *block)
{
    __asm__ volatile("" : "+r"(block) : : "memory");
    if (!block || block == MAP_FAILED)
        abort();
    return block;
}

static inline __attribute__((always_inline)) char *map_anonymous(size_t size)
{
    return use_block(
        mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

#define DEFINE_LOOP(name, size, expression)                                                        \
    static NOINLINE void name(void)                                                                \
    {                                                                                              \
        for (size_t total = 0; total < 2 * GIB; total += (size))                                   \
            free(use_block(expression));                                                           \
        REPORT(2 * GIB, 0);                                                                        \
    }

static inline __attribute__((always_inline)) void *allocate_aligned(size_t size)
{
    void *block;
    return posix_memalign(&block, 64, size) == 0 ? block : nullptr;
}

DEFINE_LOOP(call_malloc, 256, malloc(256))
DEFINE_LOOP(call_calloc, 4096, calloc(4, 1024))
DEFINE_LOOP(call_realloc, 4096, realloc(use_block(malloc(1024)), 3072))
DEFINE_LOOP(call_reallocarray, 8192, reallocarray(nullptr, 8, 1024))
DEFINE_LOOP(call_aligned_alloc, 16384, aligned_alloc(64, 16384))
DEFINE_LOOP(call_memalign, 256 << 10, memalign(64, 256 << 10))
DEFINE_LOOP(call_posix_memalign, 4096, allocate_aligned(4096))

static NOINLINE void call_mmap(void)
{
    for (size_t total = 0; total < 2 * GIB; total += MIB / 4)
        munmap(map_anonymous(MIB / 4), MIB / 4);
    REPORT(2 * GIB, 0);
}

static NOINLINE void trim_mapping(void)
{
    char *start = map_anonymous(64 * MIB);
    munmap(start, 8 * MIB);
    munmap(start + 24 * MIB, 16 * MIB);
    REPORT(64 * MIB, 40 * MIB);
}

static NOINLINE void call_mremap(void)
{
    use_block(mremap(map_anonymous(16 * MIB), 16 * MIB, 48 * MIB, MREMAP_MAYMOVE));
    REPORT(64 * MIB, 48 * MIB);
}

static NOINLINE void map_without_allocating(void)
{
    int fd = memfd_create("file", 0);
    if (ftruncate(fd, 64 * MIB) != 0)
        abort();
    void *file = use_block(mmap(nullptr, 32 * MIB, PROT_WRITE, MAP_SHARED, fd, 0));
    use_block(mremap(file, 32 * MIB, 64 * MIB, MREMAP_MAYMOVE));
    use_block(mmap(nullptr, GIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    REPORT((size_t)0, 0);
}

static NOINLINE void fail_realloc(void)
{
    volatile size_t impossible_size = (size_t)1 << 62;
    if (realloc(use_block(malloc(32 * MIB)), impossible_size))
        abort();
    REPORT(32 * MIB, 32 * MIB);
}

static NOINLINE void leak_blocks(void)
{
    for (size_t total = 0; total < GIB; total += MIB / 4) {
        use_block(malloc(MIB / 4));
        free(use_block(malloc(MIB / 4)));
    }
    REPORT(2 * GIB, GIB);
}

static NOINLINE void churn_buffer(void)
{
    constexpr size_t COUNT = 200000;
    for (size_t i = 0; i < COUNT; i++)
        free(use_block(malloc(8 * MIB)));
    REPORT(COUNT * 8 * MIB, 0);
}

static NOINLINE void grow_buffer(void)
{
    size_t size = 32 * MIB, total = 0;
    for (void *block = nullptr; size < 40 * MIB; total += size)
        block = use_block(realloc(block, size += 256));
    REPORT(total, size);
}

static NOINLINE void churn_queue(void)
{
    constexpr size_t COUNT = 200000;
    void *queue[8] = {};
    for (size_t i = 0; i < COUNT + 8; i++) {
        free(queue[i % 8]);
        queue[i % 8] = i < COUNT ? use_block(malloc(MIB)) : nullptr;
    }
    REPORT(COUNT * MIB, (size_t)0);
}

static void run_churn(void)
{
    churn_queue();
    churn_buffer();
    grow_buffer();
}

static NOINLINE void *allocate_in_wrapper(size_t size)
{
    return use_block(malloc(size));
}

/* All have frames of one size, so the hook sees the same caller at the same stack depth. */
#define DEFINE_WRAPPER_CALLER(name, size, statement)                                               \
    static NOINLINE void name(void)                                                                \
    {                                                                                              \
        void *block = allocate_in_wrapper(size);                                                   \
        statement;                                                                                 \
        __asm__ volatile("/* " #name " */");                                                       \
    }

DEFINE_WRAPPER_CALLER(churn_through_wrapper, 8 * MIB, free(block))
DEFINE_WRAPPER_CALLER(leak_same_size, 8 * MIB, use_block(block))
DEFINE_WRAPPER_CALLER(leak_other_size, 32 * MIB, use_block(block))

static void run_shared_wrapper(void)
{
    for (size_t i = 0; i < 128; i++) {
        for (size_t j = 0; j < 200; j++)
            churn_through_wrapper();
        if (i == 0)
            leak_other_size();
        leak_same_size();
    }
}

/* A block of this size is sampled with certainty. */
#define DEFINE_LEAK(name)                                                                          \
    static NOINLINE void name(void)                                                                \
    {                                                                                              \
        use_block(malloc(16 * MIB));                                                               \
        REPORT(16 * MIB, 16 * MIB);                                                                \
    }

DEFINE_LEAK(leak_before_fork)
DEFINE_LEAK(leak_in_thread)
DEFINE_LEAK(leak_after_fork)
DEFINE_LEAK(leak_after_raw_fork)
DEFINE_LEAK(leak_before_exec)
DEFINE_LEAK(leak_after_exec)
DEFINE_LEAK(leak_in_coroutine)
DEFINE_LEAK(leak_on_deep_stack)

static NOINLINE void *allocate_for_other_thread(void)
{
    void *block = use_block(malloc(16 * MIB));
    REPORT(16 * MIB, 0);
    return block;
}

static void *run_thread(void *block)
{
    pthread_setname_np(pthread_self(), "worker");
    leak_in_thread();
    free(block);
    return nullptr;
}

static void run_tree(char *program)
{
    leak_before_fork();
    pthread_t thread;
    pthread_create(&thread, nullptr, run_thread, allocate_for_other_thread());
    pthread_join(thread, nullptr);
    if (fork() == 0) {
        leak_after_fork();
        _exit(0);
    }
    if (_Fork() == 0) {
        leak_after_raw_fork();
        _exit(0);
    }
    if (fork() == 0) {
        leak_before_exec();
        execv(program, (char *[]){program, "child", nullptr});
        abort();
    }
    while (wait(nullptr) > 0)
        continue;
}

static NOINLINE void descend(unsigned depth)
{
    char padding[4096];
    use_block(padding);
    if (depth)
        descend(depth - 1);
    else
        leak_on_deep_stack();
    use_block(padding);
}

static NOINLINE void run_coroutine(void)
{
    leak_in_coroutine();
    __asm__ volatile("");
}

static void run_stacks(void)
{
    static ucontext_t caller, coroutine;
    static char stack[256 << 10];
    leak_before_fork();
    descend(100);
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, run_coroutine, 0);
    swapcontext(&caller, &coroutine);
}

/* Prints its name and its page faults. */
#define DEFINE_TOUCH(name, page_count)                                                             \
    static NOINLINE void *name(void *)                                                             \
    {                                                                                              \
        size_t page_bytes = (size_t)getpagesize(), size = (page_count) * page_bytes;               \
        volatile char *start = map_anonymous(size);                                                \
        madvise((void *)start, size, MADV_NOHUGEPAGE);                                             \
        for (size_t offset = 0; offset < size; offset += page_bytes) {                             \
            start[offset] = 1;                                                                     \
            if (offset % (512 * page_bytes) == 0)                                                  \
                usleep(2000);                                                                      \
        }                                                                                          \
        munmap((void *)start, size);                                                               \
        REPORT((size_t)(page_count), 0);                                                           \
        return nullptr;                                                                            \
    }

DEFINE_TOUCH(touch_in_main, 30000)
DEFINE_TOUCH(touch_in_thread, 20000)
DEFINE_TOUCH(touch_in_child, 10000)

static void run_touch(void)
{
    /* A test that attaches sends a byte when it has. */
    getchar();
    touch_in_main(nullptr);
    pthread_t thread;
    pthread_create(&thread, nullptr, touch_in_thread, nullptr);
    pthread_join(thread, nullptr);
    if (fork() == 0)
        touch_in_child(nullptr);
    wait(nullptr);
}

/* The kernel takes these faults, in a child and then in the main process. */
static void run_read(void)
{
    constexpr size_t SIZE = 32 * MIB;
    if (fork() != 0)
        wait(nullptr);
    char *start = map_anonymous(2 * SIZE);
    madvise(start, 2 * SIZE, MADV_NOHUGEPAGE);
    for (size_t offset = 0; offset < SIZE; offset += (size_t)getpagesize())
        if (!getcwd(start + offset, (size_t)getpagesize()))
            abort();
    madvise(start + SIZE, SIZE, MADV_POPULATE_WRITE);
}

static void run_functions(void)
{
    call_malloc();
    call_calloc();
    call_realloc();
    call_reallocarray();
    call_aligned_alloc();
    call_memalign();
    call_posix_memalign();
    call_mmap();
    trim_mapping();
    call_mremap();
    map_without_allocating();
    fail_realloc();
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    if (strcmp(mode, "functions") == 0)
        run_functions();
    else if (strcmp(mode, "leak") == 0)
        leak_blocks();
    else if (strcmp(mode, "churn") == 0)
        run_churn();
    else if (strcmp(mode, "shared") == 0)
        run_shared_wrapper();
    else if (strcmp(mode, "read") == 0)
        run_read();
    else if (strcmp(mode, "tree") == 0)
        run_tree(argv[0]);
    else if (strcmp(mode, "stacks") == 0)
        run_stacks();
    else if (strcmp(mode, "child") == 0)
        leak_after_exec();
    else if (strcmp(mode, "touch") == 0)
        run_touch();
    else
        return EXIT_FAILURE;
    return EXIT_SUCCESS;
}
