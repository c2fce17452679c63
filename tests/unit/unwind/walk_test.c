/* Walks of this process's own stack, compared with backtrace(3) and __builtin_return_address. */
#include "sampler/unwind/core/cpu.h"
#include "sampler/unwind/rule_cache.h"
#include "tests/unit/unwind/process.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/unit/unit.h"

#define NOINLINE __attribute__((noinline))
/* Prevents a tail call before it, and the removal of the object at `pointer`. */
#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")
#define RETURN_ADDRESS ((uint64_t)__builtin_return_address(0))

typedef void (*action)(void);

static struct process *self;
static struct unwind_registers registers;
static enum unwind_result end;

/* The innermost frame is the function that uses this macro. */
#define WALK_HERE()                                                                                \
    do {                                                                                           \
        ucontext_t context;                                                                        \
        getcontext(&context);                                                                      \
        registers = get_context_registers(&context);                                               \
        end = process_unwind_stack(self, &registers);                                              \
        KEEP(&context);                                                                            \
    } while (0)

static uint64_t get_frame_address(size_t index)
{
    assert_true(index < self->frames.count);
    return self->frames.items[index].runtime_addr;
}

static void reload_mappings(void)
{
    process_destroy(self);
    self = process_create(getpid());
}

NOINLINE static void expect_backtrace(void)
{
    static void *expected[20000];
    /* A sanitizer's wrapper of backtrace would add a frame. */
    typeof(backtrace) *libc_backtrace = dlsym(dlopen("libc.so.6", RTLD_LAZY), "backtrace");
    size_t count = (size_t)libc_backtrace(expected, COUNT_OF(expected));
    for (int pass = 0; pass < 2; pass++) { /* the second finds its rules in the cache */
        WALK_HERE();
        assert_int_equal(end, UNWIND_ROOT);
        assert_int_equal(self->frames.count, count);
        assert_int_equal(get_frame_address(1), RETURN_ADDRESS - 1);
        for (size_t i = 1; i < count; i++)
            assert_in_range((uint64_t)expected[i] - get_frame_address(i), 0, 1);
    }
}

NOINLINE static void call_recursively(int depth, action innermost)
{
    if (depth)
        call_recursively(depth - 1, innermost);
    else
        innermost();
    KEEP(depth);
}

NOINLINE static void call_with_large_frame(action inner)
{
    char bytes[1 << 20];
    KEEP(bytes);
    inner();
    KEEP(bytes);
}

TEST(walk_completes_deep_recursion)
{
    call_recursively(10000, expect_backtrace);
    assert_true(self->frames.count > 10000);
}

NOINLINE static void expect_few_pages(void)
{
    expect_backtrace();
    self->pages_copied = 0;
    WALK_HERE();
    assert_in_range(self->pages_copied, 2, 8);
}

TEST(walk_skips_large_frame_contents)
{
    call_with_large_frame(expect_few_pages);
}

static void handle_signal(int number)
{
    if (number == SIGUSR1)
        raise(SIGUSR2);
    else
        expect_backtrace();
    KEEP(number);
}

TEST(walk_crosses_nested_signal_stacks)
{
    char stack[1 << 17];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, nullptr);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handle_signal}, nullptr);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = handle_signal, .sa_flags = SA_ONSTACK},
              nullptr);
    self->frames.count = 0;
    raise(SIGUSR1);
    sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, nullptr);
    assert_true(self->frames.count > 8);
}

static void *walk_in_thread(void *result)
{
    WALK_HERE();
    *(uint64_t *)result = RETURN_ADDRESS;
    return nullptr;
}

TEST(walk_reaches_thread_root)
{
    pthread_t thread;
    uint64_t return_address;
    pthread_create(&thread, nullptr, walk_in_thread, &return_address);
    pthread_join(thread, nullptr);
    assert_int_equal(end, UNWIND_ROOT);
    assert_int_equal(get_frame_address(1), return_address - 1);
    assert_in_range(self->frames.count, 3, 4); /* a sanitizer adds one */
}

static uint64_t coroutine_return_address;

static void walk_in_coroutine(void)
{
    WALK_HERE();
    coroutine_return_address = RETURN_ADDRESS;
}

TEST(walk_reaches_coroutine_root)
{
    static char stack[1 << 18];
    ucontext_t caller_context, coroutine;
    memset(stack, 0x55, sizeof stack);
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    coroutine.uc_link = &caller_context;
    makecontext(&coroutine, walk_in_coroutine, 0);
    swapcontext(&caller_context, &coroutine);
    assert_int_equal(end, UNWIND_ROOT);
    assert_int_equal(self->frames.count, 2);
    assert_int_equal(get_frame_address(1), coroutine_return_address);
}

NOINLINE static void expect_each_failure_reason(void)
{
    WALK_HERE();
    size_t depth = self->frames.count;
    assert_int_equal(unwind_stack(self->unwinder, &registers, &self->target, depth, &self->frames),
                     UNWIND_ROOT);
    assert_int_equal(unwind_stack(self->unwinder, &registers, &self->target, 5, &self->frames),
                     UNWIND_TOO_DEEP);
    assert_int_equal(self->frames.count, 5);

    self->highest_readable = (uint64_t)__builtin_frame_address(0) + (1 << 16);
    end = process_unwind_stack(self, &registers);
    self->highest_readable = UINT64_MAX;
    assert_int_equal(end, UNWIND_NO_MEMORY);
    assert_in_range(self->frames.count, 2, 3); /* ARM64 keeps the return address low in a frame */

    registers.pc = (uint64_t)&registers;
    assert_int_equal(process_unwind_stack(self, &registers), UNWIND_NO_CODE);
    assert_int_equal(self->frames.count, 0);
}

TEST(failed_walk_returns_reason)
{
    call_with_large_frame(expect_each_failure_reason);
}

/* For any stack contents, the walk terminates and every frame is in a code region. */
NOINLINE static void walk_random_stacks(void)
{
    static uint64_t stack[512], returns[64], seed = 4;
    WALK_HERE();
    struct cpu_info cpu = get_cpu_info(registers.cpu);
    for (size_t i = 0; i < COUNT_OF(returns); i++) {
        const struct code_region *region = self->frames.items[i % self->frames.count].region;
        returns[i] = i % 2 ? get_frame_address(i % self->frames.count) + 1
                           : region->start + get_random_below(&seed, region->end - region->start);
    }
    for (int iteration = 0; iteration < 3000; iteration++) {
        for (size_t i = 0; i < COUNT_OF(stack); i++)
            stack[i] = get_random_below(&seed, 2)
                           ? returns[get_random_below(&seed, COUNT_OF(returns))]
                           : (uint64_t)&stack[get_random_below(&seed, COUNT_OF(stack))];
        memcpy(registers.value, stack, sizeof registers.value);
        registers.value[cpu.sp] = (uint64_t)stack;
        registers.pc = returns[iteration % COUNT_OF(returns)] + get_random_below(&seed, 64);
        assert_int_not_equal(process_unwind_stack(self, &registers), UNWIND_TOO_DEEP);
        array_for_each(frame, &self->frames)
            assert_in_range(frame->runtime_addr, frame->region->start, frame->region->end);
    }
}

TEST(walk_terminates_on_random_stacks)
{
    call_recursively(3, walk_random_stacks);
}

/* Generated functions that call their first argument. */
#ifdef __aarch64__
static const uint32_t with_frame_pointer[] = {0xa9be7bfd, 0x910003fd, 0xd63f0000, 0xa8c27bfd,
                                              0xd65f03c0};
static const uint32_t thunk[] = {0xf81f0ffe, 0xd63f0000, 0xf84107fe, 0xd65f03c0};
static const uint32_t large_thunk[] = {0xf81e0ffe, 0xd63f0000, 0xf84207fe, 0xd65f03c0};
static const uint32_t returns_by_jump[] = {0xf81f0ffe, 0xd63f0000, 0xf84107fe, 0xd61f03c0};
#else
static const uint8_t with_frame_pointer[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
static const uint8_t thunk[] = {0x48, 0x83, 0xec, 8, 0xff, 0xd7, 0x48, 0x83, 0xc4, 8, 0xc3};
static const uint8_t large_thunk[] = {0x48, 0x83, 0xec, 24, 0xff, 0xd7, 0x48, 0x83, 0xc4, 24, 0xc3};
static const uint8_t returns_by_jump[] = {0x50, 0xff, 0xd7, 0x58, 0x59, 0xff, 0xe1};
#endif

static uint64_t generated_code, runner_return_address;

NOINLINE static void walk_from_generated_code(void)
{
    WALK_HERE();
}

static char *map_code(const void *code, size_t size)
{
    char *page = mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, size);
    __builtin___clear_cache(page, page + size);
    mprotect(page, 4096, PROT_READ | PROT_EXEC);
    reload_mappings();
    return page;
}

NOINLINE static void run_generated_code(const void *code, size_t size)
{
    char *page = map_code(code, size);
    KEEP(__builtin_frame_address(0)); /* this function has a frame pointer of its own */
    ((void (*)(action))page)(walk_from_generated_code);
    munmap(page, 4096);
    generated_code = (uint64_t)page;
    runner_return_address = RETURN_ADDRESS;
}

TEST(walk_follows_generated_frame_pointer)
{
    run_generated_code(with_frame_pointer, sizeof with_frame_pointer);
    assert_int_equal(end, UNWIND_ROOT);
    assert_in_range(get_frame_address(1), generated_code,
                    generated_code + sizeof with_frame_pointer);
    assert_int_equal(get_frame_address(3), runner_return_address - 1);
}

TEST(walk_crosses_generated_thunk)
{
    run_generated_code(thunk, sizeof thunk);
    assert_int_equal(end, UNWIND_ROOT);
    assert_in_range(get_frame_address(1), generated_code, generated_code + sizeof thunk);
    assert_int_equal(get_frame_address(3), runner_return_address - 1);
}

/* Both thunks have their call at the same address, and differ in their frame size. */
TEST(walk_detects_rewritten_generated_code)
{
    char *page = map_code(thunk, sizeof thunk);
    for (int pass = 0; pass < 4; pass++) {
        assert_int_equal(mprotect(page, 4096, PROT_READ | PROT_WRITE), 0);
        memcpy(page, pass % 2 ? large_thunk : thunk, sizeof thunk);
        __builtin___clear_cache(page, page + sizeof thunk);
        assert_int_equal(mprotect(page, 4096, PROT_READ | PROT_EXEC), 0);
        ((void (*)(action))page)(walk_from_generated_code);
        assert_int_equal(end, UNWIND_ROOT);
        assert_int_equal(get_frame_address(3), RETURN_ADDRESS - 1);
    }
    munmap(page, 4096);
}

NOINLINE static void make_tail_call(action argument, void (*code)(action))
{
    code(argument);
}

/* The call before the return address then targets a function that has an FDE. */
TEST(walk_crosses_thunk_after_tail_call)
{
    char *page = map_code(with_frame_pointer, sizeof with_frame_pointer);
    make_tail_call(walk_from_generated_code, (void (*)(action))page);
    munmap(page, 4096);
    assert_int_equal(end, UNWIND_ROOT);
}

TEST(walk_rejects_inherited_frame_pointer)
{
    run_generated_code(returns_by_jump, sizeof returns_by_jump);
    assert_int_equal(end, UNWIND_NO_RULE);
    assert_int_equal(self->frames.count, 2);
}

/* A cache must not confuse a destroyed table with a new one at the same address, and must evict the
 * entries of destroyed tables. */
TEST(cache_evicts_destroyed_tables)
{
    enum { ITERATION_COUNT = 100 };
    size_t rules_per_walk = 0;
    reload_mappings();
    for (int iteration = 0; iteration < ITERATION_COUNT; iteration++) {
        struct unwinder *unwinder = self->unwinder;
        self->unwinder = nullptr;
        reload_mappings();
        unwinder_destroy(self->unwinder);
        self->unwinder = unwinder;
        raise(SIGUSR2);
        rules_per_walk = iteration ? rules_per_walk : unwinder->rules.count;
    }
    assert_true(self->unwinder->rules.count < ITERATION_COUNT / 2 * rules_per_walk);
}

static void *walk_all_code(void *shared)
{
    const struct process *process = shared;
    struct process own = *process;
    own.target.context = &own;
    own.unwinder = unwinder_create();
    own.frames = (unwind_frames){};
    struct unwind_registers start = registers;
    uint64_t sum = 0;
    array_for_each(region, &process->regions)
        for (start.pc = region->start; start.pc < MIN(region->end, region->start + (1 << 18));
             start.pc += 64)
            sum = 31 * sum + process_unwind_stack(&own, &start) + 8 * own.frames.count;
    unwinder_destroy(own.unwinder);
    array_deinit(&own.frames);
    return (void *)sum;
}

/* This also fills each thread's cache past its limit. */
TEST(threads_share_tables)
{
    static uint64_t zeros[1024];
    pthread_t threads[3];
    void *sums[COUNT_OF(threads)];
    reload_mappings();
    WALK_HERE();
    for (size_t i = 0; i < COUNT_OF(registers.value); i++)
        registers.value[i] = (uint64_t)zeros;
    self->lowest_readable = (uint64_t)zeros;
    self->highest_readable = (uint64_t)zeros + sizeof zeros - 1;
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_create(&threads[i], nullptr, walk_all_code, self);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], &sums[i]);
    reload_mappings();
    assert_ptr_equal(sums[0], sums[1]);
    assert_ptr_equal(sums[0], sums[2]);
}

int main(void)
{

    self = process_create(getpid());
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(walk_completes_deep_recursion),
        cmocka_unit_test(walk_skips_large_frame_contents),
        cmocka_unit_test(walk_crosses_nested_signal_stacks),
        cmocka_unit_test(walk_reaches_thread_root),
        cmocka_unit_test(walk_reaches_coroutine_root),
        cmocka_unit_test(failed_walk_returns_reason),
        cmocka_unit_test(walk_terminates_on_random_stacks),
        cmocka_unit_test(walk_follows_generated_frame_pointer),
        cmocka_unit_test(walk_crosses_generated_thunk),
        cmocka_unit_test(walk_detects_rewritten_generated_code),
        cmocka_unit_test(walk_crosses_thunk_after_tail_call),
        cmocka_unit_test(walk_rejects_inherited_frame_pointer),
        cmocka_unit_test(cache_evicts_destroyed_tables),
        cmocka_unit_test(threads_share_tables),
    };
    int failures = cmocka_run_group_tests(tests, nullptr, nullptr);
    process_destroy(self);
    return failures;
}
