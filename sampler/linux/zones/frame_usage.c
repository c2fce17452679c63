#include "sampler/linux/zones/frame_usage.h"

#include "common/base/search.h"

#include <unistd.h>

/* Readings share the wake-ups of other observers, at intervals between these multiples of the
 * base interval. That grows with the thread count, which bounds the cost. */
constexpr uint64_t MIN_BASE_INTERVAL_NS = NS_PER_MS / 2;
constexpr uint64_t INTERVAL_PER_THREAD_NS = 200 * NS_PER_US;
constexpr uint64_t MAX_INTERVAL_FACTOR = 12;
/* A frame that is reported after a flush has ended no earlier than this before the flush. */
constexpr uint64_t MAX_REPORT_DELAY_NS = 100 * NS_PER_MS;

/* The cumulative counters of a thread. */
struct usage_reading {
    uint64_t time_ns, cpu_ns, kernel_ns, page_faults;
};

struct usage_history {
    pid_t tid;
    struct target_thread *thread; /* pinned */
    uint64_t frame_end_ns;        /* of its latest frame */
    ARRAY(struct usage_reading) readings;
};

struct usage_observer {
    struct observer observer;
    struct target *target;
    struct profile_builder *builder;
    TABLE(struct usage_history, sizeof(pid_t)) histories;
    size_t visited_frame_count; /* in builder->events.frames */
    uint64_t read_ns;
};

static pid_t get_frame_tid(const struct usage_observer *usage, const struct frame *frame)
{
    return (pid_t)usage->builder->profile.threads.items[frame->thread].tid;
}

static void add_frame_threads(struct usage_observer *usage)
{
    const struct events *events = &usage->builder->events;
    for (; usage->visited_frame_count < events->frames.count; usage->visited_frame_count++) {
        pid_t tid = get_frame_tid(usage, &events->frames.items[usage->visited_frame_count]);
        struct target_thread *thread = table_find(&usage->histories, &tid) == NOT_FOUND
                                           ? target_find_thread(usage->target, tid)
                                           : nullptr;
        if (thread) {
            thread->pin_count++;
            table_intern(&usage->histories, &(struct usage_history){.tid = tid, .thread = thread});
        }
    }
}

static void read_counters(struct usage_observer *usage)
{
    array_for_each(history, &usage->histories) {
        struct schedstat schedstat;
        struct task_stat stat;
        if (!thread_read_schedstat(history->thread, &schedstat) ||
            !thread_read_stat(history->thread, &stat))
            continue;
        uint64_t kernel_ns = stat.system_ticks * (NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
        array_push(&history->readings, (struct usage_reading){get_monotonic_ns(), schedstat.run_ns,
                                                              kernel_ns, stat.page_faults});
    }
}

static uint64_t poll_usage(struct observer *observer, uint64_t now_ns, bool)
{
    struct usage_observer *usage = (struct usage_observer *)observer;
    add_frame_threads(usage);
    if (!usage->histories.count)
        return NEVER;
    uint64_t interval_ns =
        MAX(MIN_BASE_INTERVAL_NS, usage->histories.count * INTERVAL_PER_THREAD_NS);
    if (now_ns >= usage->read_ns + interval_ns) {
        usage->read_ns = now_ns;
        read_counters(usage);
    }
    return usage->read_ns + MAX_INTERVAL_FACTOR * interval_ns;
}

/* A counter decreases if an exec gives the thread's ID to another thread. */
static uint64_t get_increase(uint64_t before, uint64_t after)
{
    return subtract_saturating(after, before);
}

static uint64_t interpolate_counter(uint64_t before, uint64_t after, double fraction)
{
    return before + (uint64_t)((double)get_increase(before, after) * fraction);
}

/* `history` must have a reading at or before `time_ns`. */
static struct usage_reading interpolate_reading(const struct usage_history *history,
                                                uint64_t time_ns)
{
    const struct usage_reading *readings = history->readings.items;
    size_t index = find_partition_point(i, history->readings.count, readings[i].time_ns <= time_ns);
    const struct usage_reading *before = &readings[index - 1], *after = &readings[index];
    if (index == history->readings.count)
        return *before;
    double fraction =
        (double)(time_ns - before->time_ns) / (double)(after->time_ns - before->time_ns);
    return (struct usage_reading){
        time_ns, interpolate_counter(before->cpu_ns, after->cpu_ns, fraction),
        interpolate_counter(before->kernel_ns, after->kernel_ns, fraction),
        interpolate_counter(before->page_faults, after->page_faults, fraction)};
}

static bool has_reading_before(const struct usage_history *history, uint64_t time_ns)
{
    return history->readings.count && history->readings.items[0].time_ns <= time_ns;
}

static void measure_frame(struct usage_history *history, struct frame *frame)
{
    history->frame_end_ns = frame->time_ns + frame->duration_ns;
    if (!frame->duration_ns || !has_reading_before(history, frame->time_ns))
        return;
    struct usage_reading start = interpolate_reading(history, frame->time_ns),
                         end = interpolate_reading(history, history->frame_end_ns);
    frame->usage =
        (struct frame_usage){.cpu_ns = get_increase(start.cpu_ns, end.cpu_ns),
                             .kernel_ns = get_increase(start.kernel_ns, end.kernel_ns),
                             .page_faults = get_increase(start.page_faults, end.page_faults),
                             .is_measured = true};
}

/* Keeps the readings around the start of the open frame, and the recent ones. */
static void trim_history(struct usage_history *history, uint64_t now_ns)
{
    struct usage_reading *readings = history->readings.items;
    size_t kept_count = 0, count = history->readings.count;
    for (size_t i = 0; i < count; i++) {
        uint64_t time_ns = readings[i].time_ns;
        bool is_near_frame_start = time_ns + MAX_REPORT_DELAY_NS > history->frame_end_ns &&
                                   time_ns < history->frame_end_ns + MAX_REPORT_DELAY_NS;
        bool precedes_frame_start = time_ns <= history->frame_end_ns && i + 1 < count &&
                                    readings[i + 1].time_ns > history->frame_end_ns;
        if (is_near_frame_start || precedes_frame_start || time_ns + MAX_REPORT_DELAY_NS > now_ns)
            readings[kept_count++] = readings[i];
    }
    history->readings.count = kept_count;
}

static void remove_history(struct usage_observer *usage, uint32_t index)
{
    usage->histories.items[index].thread->pin_count--;
    free(usage->histories.items[index].readings.items);
    table_remove(&usage->histories, index);
}

static void flush_usage(struct observer *observer, uint64_t now_ns)
{
    struct usage_observer *usage = (struct usage_observer *)observer;
    add_frame_threads(usage);
    read_counters(usage);
    array_for_each(frame, &usage->builder->events.frames) {
        pid_t tid = get_frame_tid(usage, frame);
        uint32_t index = table_find(&usage->histories, &tid);
        if (index != NOT_FOUND)
            measure_frame(&usage->histories.items[index], frame);
    }
    usage->visited_frame_count = 0;
    for (uint32_t i = (uint32_t)usage->histories.count; i--;)
        if (usage->histories.items[i].thread->is_gone)
            remove_history(usage, i);
        else
            trim_history(&usage->histories.items[i], now_ns);
}

static void destroy_usage(struct observer *observer)
{
    struct usage_observer *usage = (struct usage_observer *)observer;
    while (usage->histories.count)
        remove_history(usage, (uint32_t)usage->histories.count - 1);
    table_deinit(&usage->histories);
    free(usage);
}

struct observer *frame_usage_create(struct target *target, struct profile_builder *builder)
{
    static const struct observer_ops ops = {
        .poll = poll_usage, .before_flush = flush_usage, .destroy = destroy_usage};
    struct usage_observer *usage = allocate(1, sizeof *usage);
    *usage = (struct usage_observer){.observer = {&ops}, .target = target, .builder = builder};
    return &usage->observer;
}
