#include "sampler/windows/backend.h"

#include "common/os/os.h"
#include "sampler/windows/activity.h"
#include "sampler/windows/cpu_accounting.h"
#include "sampler/windows/launch.h"

/* The limit on the time that threads are left to run after a pause. A longer pause means that csamp
 * itself was preempted. */
constexpr uint64_t MAX_RUN_GAP_NS = 2 * NS_PER_MS;

static void set_classic_range(struct target *target, uint64_t now_ns)
{
    struct profile_builder *builder = target->builder;
    struct image *image = images_find_executable(&target->processes.items[0]->images, now_ns);
    if (!image)
        return;
    struct recorded_module *module = &image->recorded;
    module->code_start = image->link_base + image->headers.code.rva;
    module->code_end = module->code_start + image->headers.code.size;
    classic_selector_set_root(&builder->classic_selector, builder->classic, 0, module);
}

static void sample_thread(struct windows_backend *backend, struct target_thread *thread,
                          uint64_t now_ns)
{
    struct profile_builder *builder = backend->target.builder;
    struct snapshot *snapshot = &backend->snapshot;
    bool with_stack = !backend->target.options->flat;
    if (thread->has_exited || !thread_is_possibly_running(thread, now_ns) ||
        !snapshot_capture_thread(snapshot, thread, with_stack) ||
        !thread_was_running(thread, snapshot->registers.Rip, now_ns))
        return;
    backend->longest_pause_ns = MAX(backend->longest_pause_ns, snapshot->pause_ns);
    builder->span.pause_ns += snapshot->pause_ns;
    builder_add_sample(builder, &thread->recorded, snapshot->time_ns,
                       snapshot_unwind_stack(snapshot, &thread->process->images, with_stack), 0);
}

static void sample_all_threads(struct windows_backend *backend, uint64_t now_ns)
{
    struct target *target = &backend->target;
    if (target->builder->classic && !target->builder->classic_selector.executed)
        set_classic_range(target, now_ns);
    backend->longest_pause_ns = 0;
    array_for_each(process, &target->processes)
        array_for_each(entry, &(*process)->threads)
            sample_thread(backend, entry->thread, now_ns);
    backend->ticks_since_flush++;
}

static struct windows_backend *get_windows_backend(struct backend *base)
{
    static_assert(offsetof(struct windows_backend, base) == 0);
    return (struct windows_backend *)base;
}

static void start_sampling(struct backend *base, int, bool is_preexisting)
{
    struct windows_backend *backend = get_windows_backend(base);
    uint64_t now_ns = get_monotonic_ns();
    backend->clock = (struct tick_clock){
        .period_ns = backend->options->period_ns, .seed = now_ns, .block_ticks = MAX_BLOCK_TICKS};
    backend->next_tick = tick_clock_find_next(&backend->clock, now_ns);
    backend->builder->span_start_ns = now_ns;
    target_init(&backend->target, backend->options, backend->builder, backend->root_process,
                is_preexisting);
    target_scan_processes(&backend->target, now_ns);
}

static uint64_t poll_sampling(struct backend *base, uint64_t now_ns)
{
    struct windows_backend *backend = get_windows_backend(base);
    struct tick_clock *clock = &backend->clock;
    if (now_ns < backend->due_ns)
        return backend->due_ns;
    sample_all_threads(backend, now_ns);
    now_ns = get_monotonic_ns();
    target_scan_processes(&backend->target, now_ns);
    /* The timer cannot resolve closely spaced ticks, so allow a tick to be one period late. */
    uint64_t earliest = tick_clock_find_next(clock, now_ns - clock->period_ns);
    backend->next_tick = MAX(backend->next_tick + 1, earliest);
    /* Let a thread run between its pauses, however high the requested rate. */
    uint64_t gap_end_ns = now_ns + MIN(backend->longest_pause_ns, MAX_RUN_GAP_NS);
    uint64_t due_ns = tick_clock_get_due_ns(clock, backend->next_tick);
    return backend->due_ns = MAX(due_ns, gap_end_ns);
}

static void flush_sampling(struct backend *base, bool is_final)
{
    struct windows_backend *backend = get_windows_backend(base);
    uint64_t span_ns = get_monotonic_ns() - backend->builder->span_start_ns;
    attribute_cpu_time(&backend->target, span_ns / MAX(backend->ticks_since_flush, 1), is_final);
    backend->ticks_since_flush = 0;
    builder_flush(backend->builder, get_monotonic_ns());
    target_remove_exited(&backend->target);
}

static void begin_epoch(struct backend *base)
{
    builder_begin_epoch(get_windows_backend(base)->builder);
}

static void stop_sampling(struct backend *base)
{
    flush_sampling(base, true);
    target_deinit(&get_windows_backend(base)->target);
}

static void symbolize_profile(struct backend *base, const char *path)
{
    const struct health *total = &get_windows_backend(base)->builder->total;
    if (total->cpu_ns || total->samples)
        run_symbolizer(path);
}

static const struct backend_ops windows_ops = {
    .start = start_sampling,
    .poll = poll_sampling,
    .flush = flush_sampling,
    .begin_epoch = begin_epoch,
    .stop = stop_sampling,
    .symbolize = symbolize_profile,
};

void windows_backend_init(struct windows_backend *backend, const struct options *options,
                          struct profile_builder *builder)
{
    *backend =
        (struct windows_backend){.base.ops = &windows_ops, .options = options, .builder = builder};
}

void windows_backend_deinit(struct windows_backend *backend)
{
    snapshot_deinit(&backend->snapshot);
}
