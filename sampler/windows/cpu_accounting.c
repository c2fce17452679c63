#include "sampler/windows/cpu_accounting.h"

#include "common/os/os.h"
#include "sampler/windows/activity.h"

/* For a thread that exits after fewer clock steps than this, the sample count is more accurate than
 * the clock. */
constexpr unsigned MIN_CLOCK_STEPS = 4;
/* A smaller difference is only the delay between reading the clocks of a process and of its
 * threads. */
constexpr uint64_t MIN_UNTRACKED_NS = 8 * NS_PER_MS;

typedef HRESULT WINAPI get_description_function(HANDLE thread, wchar_t **description);

static void update_thread_name(struct target_thread *thread, struct profile_builder *builder)
{
    get_description_function *get_description =
        SYSTEM_FUNCTION(get_description_function, L"kernel32", "GetThreadDescription");
    const char *process_name = thread->process->name;
    wchar_t *description = nullptr;
    bool has_description =
        get_description && SUCCEEDED(get_description(thread->handle, &description)) && *description;
    const char *existing = *thread->recorded.name ? thread->recorded.name : process_name;
    AUTO_FREE char *name = has_description ? convert_to_utf8(description) : string_copy(existing);
    LocalFree(description);
    builder_rename_thread(builder, &thread->recorded, name, process_name);
}

static void attribute_thread_time(struct target_thread *thread, struct profile_builder *builder,
                                  uint64_t ns_per_tick)
{
    uint64_t samples = thread->recorded.unattributed_samples;
    uint64_t unattributed = thread->clock - thread->attributed_clock,
             cpu_ns = convert_clock_to_ns(unattributed);
    if (thread->has_exited && samples &&
        convert_clock_to_ns(thread->clock) < MIN_CLOCK_STEPS * get_clock_step_ns())
        cpu_ns = samples * ns_per_tick;
    thread->attributed_clock = thread->clock;
    thread->process->attributed_clock += unattributed;
    if (!samples && !cpu_ns)
        return;
    update_thread_name(thread, builder);
    builder_attribute_cpu_time(builder, &thread->recorded, samples ? cpu_ns : 0,
                               samples ? 0 : cpu_ns, MARKER_UNSAMPLED);
}

/* Threads that started and exited between two scans appear only in the process clock. */
static void attribute_untracked_time(struct target_process *process,
                                     struct profile_builder *builder)
{
    uint64_t clock = process_read_clock(process->handle);
    uint64_t cpu_ns =
        convert_clock_to_ns(MAX(clock, process->attributed_clock) - process->attributed_clock);
    struct recorded_thread untracked = {.pid = process->pid};
    if (cpu_ns < MIN_UNTRACKED_NS)
        return;
    builder_rename_thread(builder, &untracked, process->name, process->name);
    builder_attribute_cpu_time(builder, &untracked, 0, cpu_ns, MARKER_UNSAMPLED);
}

void attribute_cpu_time(struct target *target, uint64_t ns_per_tick, bool is_final)
{
    uint64_t now_ns = get_monotonic_ns();
    array_for_each(each, &target->processes) {
        struct target_process *process = *each;
        bool is_last_flush = is_final || (process->has_exited && each != target->processes.items);
        array_for_each(entry, &process->threads) {
            struct target_thread *thread = entry->thread;
            if (!thread->recorded.unattributed_samples && !thread->has_exited && !is_last_flush)
                continue;
            thread_read_clock(thread, now_ns);
            attribute_thread_time(thread, target->builder, ns_per_tick);
        }
        if (is_last_flush && process->sampled && !target->options->tids.count)
            attribute_untracked_time(process, target->builder);
    }
}
