#include "sampler/windows/activity.h"

#include "common/os/os.h"

#include <winternl.h>
#include <x86intrin.h>

constexpr uint64_t COARSE_STEP_NS = 10 * NS_PER_MS;
/* A thread that has been idle this long is polled less often, and is not suspended. */
constexpr uint64_t LONG_IDLE_NS = 250 * NS_PER_MS;
constexpr uint64_t LONG_IDLE_POLL_NS = 10 * NS_PER_MS;
constexpr size_t SYSTEM_CALL_STUB_BYTES = 32;

/* ThreadSystemThreadInformation, its SYSTEM_THREAD_INFORMATION, and the kernel's KTHREAD_STATE. */
#define SYSTEM_THREAD_INFORMATION_CLASS ((THREADINFOCLASS)40)
struct system_thread_information {
    LARGE_INTEGER times[3];
    ULONG wait_time;
    void *start_address;
    CLIENT_ID ids;
    LONG priority, base_priority;
    ULONG context_switches, state, wait_reason;
};
enum { THREAD_RUNNING = 2, THREAD_WAITING = 5 };

static const char *const waiting_calls[] = {
    "NtDelayExecution",         "NtWaitForSingleObject",  "NtWaitForMultipleObjects",
    "NtWaitForAlertByThreadId", "NtWaitForKeyedEvent",    "NtWaitForWorkViaWorkerFactory",
    "NtRemoveIoCompletion",     "NtRemoveIoCompletionEx", "NtSignalAndWaitForSingleObject",
};

static bool has_thread_state, has_cycle_counts;
static uint64_t first_cycle, first_ns;
static uint64_t waiting_stubs[COUNT_OF(waiting_calls)];

static bool read_state(HANDLE thread, ULONG *state)
{
    struct system_thread_information information = {};
    NTSTATUS status = NtQueryInformationThread(thread, SYSTEM_THREAD_INFORMATION_CLASS,
                                               &information, sizeof information, nullptr);
    *state = information.state;
    return NT_SUCCESS(status);
}

void activity_init(void)
{
    ULONG state;
    ULONG64 cycles = 0;
    has_thread_state = read_state(GetCurrentThread(), &state) && state == THREAD_RUNNING;
    has_cycle_counts = QueryThreadCycleTime(GetCurrentThread(), &cycles) && cycles;
    first_cycle = __rdtsc();
    first_ns = get_monotonic_ns();
    /* ntdll has the same address in every process. */
    for (size_t i = 0; i < COUNT_OF(waiting_calls); i++)
        waiting_stubs[i] = (uint64_t)GetProcAddress(GetModuleHandleW(L"ntdll"), waiting_calls[i]);
}

void thread_read_clock(struct target_thread *thread, uint64_t now_ns)
{
    ULONG64 reading = 0;
    FILETIME created, ended, kernel, user;
    if (has_cycle_counts)
        QueryThreadCycleTime(thread->handle, &reading);
    else if (GetThreadTimes(thread->handle, &created, &ended, &kernel, &user))
        reading = file_time_to_ns(kernel) + file_time_to_ns(user);
    if (reading > thread->clock) {
        thread->clock = reading;
        thread->clock_advanced_ns = now_ns;
    }
}

uint64_t process_read_clock(HANDLE process)
{
    ULONG64 cycles;
    return has_cycle_counts && QueryProcessCycleTime(process, &cycles) ? cycles : 0;
}

/* The units are cycles of the time-stamp counter, whose rate is constant. */
uint64_t convert_clock_to_ns(uint64_t units)
{
    if (!has_cycle_counts)
        return units;
    double elapsed_ns = (double)(get_monotonic_ns() - first_ns);
    return (uint64_t)((double)units * elapsed_ns / (double)(__rdtsc() - first_cycle));
}

uint64_t get_clock_step_ns(void)
{
    return has_cycle_counts ? 0 : COARSE_STEP_NS;
}

static bool is_long_idle(const struct target_thread *thread, uint64_t now_ns)
{
    return now_ns - thread->seen_running_ns > LONG_IDLE_NS;
}

static bool is_running_by_state(struct target_thread *thread, uint64_t now_ns)
{
    ULONG state;
    if (now_ns < thread->next_poll_ns)
        return false;
    if (!read_state(thread->handle, &state) || state == THREAD_WAITING) {
        thread->next_poll_ns = is_long_idle(thread, now_ns) ? now_ns + LONG_IDLE_POLL_NS : 0;
        return false;
    }
    /* A runnable thread whose clock has not advanced has not run since its last sample. */
    thread_read_clock(thread, now_ns);
    return state == THREAD_RUNNING || thread->clock_advanced_ns == now_ns;
}

static bool has_clock_advanced_recently(const struct target_thread *thread, uint64_t now_ns)
{
    return now_ns - thread->clock_advanced_ns < 4 * COARSE_STEP_NS;
}

bool thread_is_possibly_running(struct target_thread *thread, uint64_t now_ns)
{
    if (has_thread_state)
        return is_running_by_state(thread, now_ns);
    if (now_ns >= thread->next_poll_ns) {
        thread_read_clock(thread, now_ns);
        thread->next_poll_ns = now_ns + COARSE_STEP_NS * (is_long_idle(thread, now_ns) ? 3 : 1);
    }
    return !is_long_idle(thread, now_ns) || has_clock_advanced_recently(thread, now_ns);
}

static bool is_after_system_call(struct images *images, uint64_t runtime_pc, uint64_t now_ns)
{
    static const uint8_t syscall_and_ret[] = {0x0f, 0x05, 0xc3};
    uint8_t code[sizeof syscall_and_ret];
    struct image *image = images_find_by_address(images, runtime_pc, now_ns);
    return image &&
           image_read_bytes(images, image, runtime_pc - 2, code, sizeof code) == sizeof code &&
           memcmp(code, syscall_and_ret, sizeof code) == 0;
}

bool thread_was_running(struct target_thread *thread, uint64_t runtime_pc, uint64_t now_ns)
{
    for (size_t i = 0; i < COUNT_OF(waiting_stubs); i++)
        if (runtime_pc - waiting_stubs[i] < SYSTEM_CALL_STUB_BYTES)
            return false;
    /* In any other system call, the thread may be running or blocked. */
    if (!has_thread_state && is_after_system_call(&thread->process->images, runtime_pc, now_ns))
        return has_clock_advanced_recently(thread, now_ns);
    thread->seen_running_ns = now_ns;
    return true;
}
