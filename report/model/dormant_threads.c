#include "report/model/dormant_threads.h"

#include "common/os/os.h"

/* The last poll of a blocked thread precedes its exit by up to this much. */
static constexpr uint64_t END_TOLERANCE_NS = 100 * NS_PER_MS;

struct thread_history {
    uint64_t blocked_ns, start_ns, end_ns;
    stack_id blocked_stack;
    bool has_sample, has_several_stacks;
};

struct thread_history *thread_histories_create(const struct profile *profile)
{
    struct thread_history *histories = allocate(profile->threads.count, sizeof *histories);
    for (thread_id id = 0; id < profile->threads.count; id++)
        histories[id].start_ns = UINT64_MAX;
    return histories;
}

void thread_histories_add_samples(void *context, const struct sample *samples, size_t count)
{
    for (const struct sample *sample = samples; sample < samples + count; sample++) {
        struct thread_history *history = &((struct thread_history *)context)[sample->thread];
        history->has_sample |= sample->count != 0;
        history->start_ns = MIN(history->start_ns, sample->time_ns);
        if (sample->count || sample->state != STATE_RUNNING)
            history->end_ns = MAX(history->end_ns, sample->time_ns + sample->weight_ns);
        if (sample->state != STATE_BLOCKED)
            continue;
        history->has_several_stacks |=
            history->blocked_ns && history->blocked_stack != sample->stack;
        history->blocked_stack = sample->stack;
        history->blocked_ns += sample->weight_ns;
    }
}

void find_dormant_threads(const struct profile *profile, const struct thread_history *histories,
                          id_array *threads)
{
    bool has_sample = false;
    AUTO_FREE struct time_range *spans = allocate(profile->recordings.count, sizeof *spans);
    for (size_t i = 0; i < profile->recordings.count; i++)
        spans[i].from_ns = UINT64_MAX;
    for (thread_id id = 1; id < profile->threads.count; id++) {
        struct time_range *span = &spans[profile->threads.items[id].recording];
        span->from_ns = MIN(span->from_ns, histories[id].start_ns);
        span->to_ns = MAX(span->to_ns, histories[id].end_ns);
        has_sample |= histories[id].has_sample;
    }
    for (thread_id id = 1; has_sample && id < profile->threads.count; id++) {
        const struct thread_history *history = &histories[id];
        struct time_range span = spans[profile->threads.items[id].recording];
        uint64_t span_ns = subtract_saturating(span.to_ns, span.from_ns);
        if (!history->has_sample && !history->has_several_stacks &&
            history->blocked_ns > span_ns / 2 &&
            history->end_ns + MIN(END_TOLERANCE_NS, history->blocked_ns / 8) >= span.to_ns)
            array_push(threads, id);
    }
}
