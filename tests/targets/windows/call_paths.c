/* Reaches the same loop through each kind of Windows call path. Usage:
 *   paths ROUNDS DLL  a thread, a fiber, a DLL and callbacks
 *   calls ROUNDS      calls into Wine's Unix libraries
 *   frames ROUNDS     short functions with each shape of frame
 *   waits MS          prints a line and waits inside a window procedure, then sleeps */
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <windows.h>

#define NOINLINE __attribute__((noinline))
/* Prevents a tail call. */
#define KEEP_FRAME() __asm__ volatile("" ::: "memory")

enum { SLICE_ITERATIONS = 500000 };

static volatile unsigned sink;
static int wait_ms;
static void *main_fiber;

NOINLINE void spin(int iterations)
{
    unsigned value = sink;
    for (int i = 0; i < iterations; i++)
        value = value * value * value / (value | 1) + 1;
    sink = value;
}

#define DEFINE_SPINNER(name)                                                                       \
    NOINLINE void name(void)                                                                       \
    {                                                                                              \
        spin(SLICE_ITERATIONS);                                                                    \
        sink += __LINE__;                                                                          \
    }

DEFINE_SPINNER(run_in_thread)
DEFINE_SPINNER(run_in_fiber)
DEFINE_SPINNER(run_in_comparator)
DEFINE_SPINNER(run_in_window_procedure)
DEFINE_SPINNER(run_in_apc)
DEFINE_SPINNER(run_in_exception_handler)

static DWORD WINAPI start_thread(void *unused)
{
    (void)unused;
    run_in_thread();
    return 0;
}

static void WINAPI run_fiber_loop(void *unused)
{
    (void)unused;
    for (;;) {
        run_in_fiber();
        SwitchToFiber(main_fiber);
    }
}

static int compare_items(const void *left, const void *right)
{
    run_in_comparator();
    return left != right;
}

static void WINAPI handle_apc(ULONG_PTR unused)
{
    (void)unused;
    run_in_apc();
    KEEP_FRAME();
}

static LONG WINAPI handle_exception(EXCEPTION_POINTERS *exception)
{
    run_in_exception_handler();
    exception->ContextRecord->Rip += 2;
    return EXCEPTION_CONTINUE_EXECUTION;
}

NOINLINE void raise_exception(void)
{
    __asm__ volatile("nop; ud2");
}

NOINLINE void wait_in_window_procedure(void)
{
    puts("waiting");
    fflush(stdout);
    WaitForSingleObject(GetCurrentProcess(), wait_ms);
    KEEP_FRAME();
}

static LRESULT CALLBACK handle_message(HWND window, UINT message, WPARAM word, LPARAM value)
{
    if (message == WM_CREATE && wait_ms)
        wait_in_window_procedure();
    else if (message == WM_CREATE)
        run_in_window_procedure();
    return DefWindowProcW(window, message, word, value);
}

NOINLINE void create_window(void)
{
    RegisterClassW(&(WNDCLASSW){.lpfnWndProc = handle_message, .lpszClassName = L"target"});
    DestroyWindow(CreateWindowW(L"target", L"", 0, 0, 0, 0, 0, HWND_MESSAGE, NULL, NULL, NULL));
    KEEP_FRAME();
}

NOINLINE void make_system_calls(int rounds)
{
    LARGE_INTEGER counter;
    for (int i = 0; i < rounds * 20000; i++)
        QueryPerformanceCounter(&counter);
}

NOINLINE void run_paths(int rounds, const wchar_t *library_path)
{
    void (*run_work)(void) = (void (*)(void))GetProcAddress(LoadLibraryW(library_path), "run_work");
    AddVectoredExceptionHandler(1, handle_exception);
    main_fiber = ConvertThreadToFiber(NULL);
    void *fiber = CreateFiber(0, run_fiber_loop, NULL);
    for (int round = 0; round < rounds; round++) {
        HANDLE thread = CreateThread(NULL, 0, start_thread, NULL, 0, NULL);
        WaitForSingleObject(thread, INFINITE);
        CloseHandle(thread);
        SwitchToFiber(fiber);
        if (round % 2 == 0)
            run_work();
        qsort((int[]){1, 2}, 2, sizeof(int), compare_items);
        create_window();
        QueueUserAPC(handle_apc, GetCurrentThread(), 0);
        SleepEx(0, TRUE);
        raise_exception();
    }
}

NOINLINE void use_buffer(char *buffer)
{
    __asm__ volatile("" : : "r"(buffer) : "memory");
}

NOINLINE void use_large_frame(void)
{
    char buffer[40000];
    use_buffer(buffer);
}

NOINLINE void use_alloca(unsigned size)
{
    use_buffer(alloca(size));
    use_large_frame();
    KEEP_FRAME();
}

NOINLINE void use_aligned_frame(unsigned size)
{
    _Alignas(128) char buffer[128];
    use_buffer(buffer);
    use_alloca(size);
    KEEP_FRAME();
}

NOINLINE void save_registers(unsigned size)
{
    __asm__ volatile("" : : : "rbx", "rsi", "rdi", "r12", "r13", "r14", "r15", "xmm6");
    use_aligned_frame(size);
    KEEP_FRAME();
}

static void (*volatile tail_callee)(unsigned) = save_registers;

NOINLINE void jump_indirectly(unsigned size)
{
    use_buffer(NULL);
    tail_callee(size + sink % 2);
}

NOINLINE void jump_directly(unsigned size)
{
    use_buffer(NULL);
    jump_indirectly(size + sink % 2);
}

NOINLINE void run_frames(int rounds)
{
    for (int i = 0; i < rounds * 10000; i++)
        jump_directly(i % 256 + 1);
}

NOINLINE void sleep_in_main(void)
{
    Sleep(wait_ms);
    KEEP_FRAME();
}

int wmain(int count, wchar_t **arguments)
{
    int amount = count > 2 ? (int)wcstol(arguments[2], NULL, 10) : 0;
    if (wcscmp(arguments[1], L"paths") == 0) {
        run_paths(amount, arguments[3]);
    } else if (wcscmp(arguments[1], L"calls") == 0) {
        make_system_calls(amount);
    } else if (wcscmp(arguments[1], L"frames") == 0) {
        run_frames(amount);
    } else if (wcscmp(arguments[1], L"waits") == 0) {
        wait_ms = amount;
        create_window();
        sleep_in_main();
    }
    return 0;
}
