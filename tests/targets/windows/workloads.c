/* Workloads to profile, selected by argv[1]. Shares are fixed by iteration counts, so they do not
 * depend on the system load. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <windows.h>

#define NOINLINE __attribute__((noinline))
#define STEPS_PER_ROUND 1000000

static volatile uint64_t sink;

static inline __attribute__((always_inline)) void hash_steps(uint64_t steps)
{
    uint64_t value = sink;
    while (steps--)
        value = (value ^ value >> 7) * 0x9e3779b97f4a7c15U + 1;
    sink = value;
}

static NOINLINE void spin_heavy(void)
{
    hash_steps(3 * STEPS_PER_ROUND);
}

static NOINLINE void spin_light(void)
{
    hash_steps(STEPS_PER_ROUND);
}

static double get_cpu_seconds(void)
{
    FILETIME created, ended, kernel, user;
    GetThreadTimes(GetCurrentThread(), &created, &ended, &kernel, &user);
    return ((double)kernel.dwLowDateTime + user.dwLowDateTime) / 1e7;
}

static NOINLINE void run_split(double seconds)
{
    while (get_cpu_seconds() < seconds) {
        spin_heavy();
        spin_light();
    }
}

/* alloca makes each frame need a frame pointer. */
static NOINLINE void recurse_to_depth(int depth, double seconds) // NOLINT(misc-no-recursion)
{
    volatile char *buffer = __builtin_alloca(depth + 16);
    buffer[0] = 1;
    if (depth)
        recurse_to_depth(depth - 1, seconds);
    else
        run_split(seconds);
    sink += buffer[0];
}

static void set_thread_name(const wchar_t *name)
{
    typedef HRESULT WINAPI set_description_function(HANDLE, const wchar_t *);
    FARPROC found = GetProcAddress(GetModuleHandleW(L"kernel32"), "SetThreadDescription");
    ((set_description_function *)(void (*)(void))found)(GetCurrentThread(), name);
}

static DWORD WINAPI run_steady_thread(void *unused)
{
    set_thread_name(L"stëady");
    while (get_cpu_seconds() < 1.2)
        spin_heavy();
    printf("stëady %f\n", get_cpu_seconds());
    return unused != NULL;
}

static DWORD WINAPI run_intermittent_thread(void *unused)
{
    set_thread_name(L"intermittent");
    for (; get_cpu_seconds() < 0.4; Sleep(4))
        spin_light();
    printf("intermittent %f\n", get_cpu_seconds());
    return unused != NULL;
}

static DWORD WINAPI run_idle_thread(void *unused)
{
    set_thread_name(L"idle");
    Sleep(INFINITE);
    return unused != NULL;
}

static DWORD WINAPI run_blocked_thread(void *unused)
{
    HANDLE reading, writing;
    set_thread_name(L"blocked");
    CreatePipe(&reading, &writing, NULL, 0);
    ReadFile(reading, &(char){0}, 1, &(DWORD){0}, NULL);
    return unused != NULL;
}

static void run_threads(void)
{
    LPTHREAD_START_ROUTINE entry_points[] = {run_steady_thread, run_intermittent_thread,
                                             run_idle_thread, run_idle_thread, run_blocked_thread};
    HANDLE started[ARRAYSIZE(entry_points)];
    for (size_t i = 0; i < ARRAYSIZE(entry_points); i++)
        started[i] = CreateThread(NULL, 0, entry_points[i], NULL, 0, NULL);
    WaitForMultipleObjects(2, started, TRUE, INFINITE);
}

static DWORD WINAPI run_busy_thread(void *unused)
{
    run_split(300);
    return unused != NULL;
}

/* For each input line, prints whether the worker thread is making progress. */
static void report_progress(void)
{
    DWORD tid;
    CreateThread(NULL, 0, run_busy_thread, NULL, 0, &tid);
    printf("%lu %lu\n", GetCurrentProcessId(), tid);
    for (char line[8]; fflush(stdout) == 0 && fgets(line, sizeof line, stdin);) {
        int changes = 0;
        for (int wait = 0; wait < 500 && changes < 3; wait++) {
            uint64_t before = sink;
            Sleep(10);
            changes += sink != before;
        }
        puts(changes == 3 ? "running" : "stuck");
    }
}

static void spawn_child(wchar_t *line)
{
    PROCESS_INFORMATION child;
    if (CreateProcessW(NULL, line, NULL, NULL, TRUE, 0, NULL, NULL,
                       &(STARTUPINFOW){.cb = sizeof(STARTUPINFOW)}, &child))
        WaitForSingleObject(child.hProcess, INFINITE);
}

static NOINLINE void run_generated_code(void)
{
    static const uint8_t count_down[] = {0x48, 0xff, 0xc9, 0x75, 0xfb, 0xc3};
    void *code = VirtualAlloc(NULL, 4096, MEM_COMMIT, PAGE_EXECUTE_READWRITE);
    memcpy(code, count_down, sizeof count_down);
    while (get_cpu_seconds() < 0.5)
        ((void (*)(uint64_t))code)(STEPS_PER_ROUND * UINT64_C(10));
}

/* Runs each DLL for the same CPU time, and prints its load address. */
static void run_plugins(wchar_t **paths)
{
    for (; *paths; paths++) {
        HMODULE library = LoadLibraryW(*paths);
        void (*run_work)(void) = (void (*)(void))GetProcAddress(library, "run_work");
        for (double end = get_cpu_seconds() + 0.5; get_cpu_seconds() < end;)
            run_work();
        printf("%p\n", (void *)library);
        FreeLibrary(library);
    }
}

static void print_arguments(wchar_t **arguments)
{
    for (char text[256]; *arguments; arguments++) {
        WideCharToMultiByte(CP_UTF8, 0, *arguments, -1, text, sizeof text, NULL, NULL);
        printf("[%s]\n", text);
    }
}

int wmain(int argc, wchar_t **argv)
{
    const wchar_t *workload = argc > 1 ? argv[1] : L"";
    if (wcscmp(workload, L"split") == 0)
        recurse_to_depth(_wtoi(argv[3]), _wtof(argv[2]));
    else if (wcscmp(workload, L"threads") == 0)
        run_threads();
    else if (wcscmp(workload, L"serve") == 0)
        report_progress();
    else if (wcscmp(workload, L"spawn") == 0)
        spawn_child(argv[2]);
    else if (wcscmp(workload, L"generated") == 0)
        run_generated_code();
    else if (wcscmp(workload, L"plugin") == 0)
        run_plugins(argv + 2);
    else
        print_arguments(argv + 2);
    printf("main %f\n", get_cpu_seconds());
    return wcscmp(workload, L"echo") == 0 ? 42 : 0;
}
