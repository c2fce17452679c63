#include "report/analysis/thread_spans.h"

/* Ticks occur at random times, so a sample is extended across a gap of up to this many times its
 * weight. */
constexpr uint64_t MAX_GAP_IN_WEIGHTS = 4;

struct span_collector {
    const struct model *model;
    thread_span_array *by_thread;
};

static void collect_spans(void *context, const struct sample *samples, size_t count)
{
    const struct span_collector *collector = context;
    for (const struct sample *sample = samples; sample < samples + count; sample++)
        array_push(&collector->by_thread[sample->thread],
                   (struct thread_span){sample->time_ns,
                                        sample->time_ns +
                                            MIN(sample->weight_ns, UINT64_MAX - sample->time_ns),
                                        collector->model->node_of_stack[sample->stack],
                                        sample->zone, sample->state, sample->system_call});
}

static int compare_by_start(const void *left_span, const void *right_span)
{
    const struct thread_span *left = left_span, *right = right_span;
    return left->from_ns != right->from_ns ? COMPARE(left->from_ns, right->from_ns)
                                           : COMPARE(left->state, right->state);
}

static bool is_within_reach(uint64_t from_ns, uint64_t to_ns, uint64_t weight_ns)
{
    return to_ns <= from_ns || (to_ns - from_ns - 1) / MAX_GAP_IN_WEIGHTS < weight_ns;
}

/* Appends the part of `wait` that is after the last of `aligned` and before `end_ns`. */
static void resume_wait(thread_span_array *aligned, struct thread_span wait, uint64_t end_ns)
{
    wait.from_ns = aligned->count ? array_get_last(aligned).to_ns : 0;
    wait.to_ns = MIN(wait.to_ns, end_ns);
    if (wait.from_ns < wait.to_ns)
        array_push(aligned, wait);
}

/* Moves the boundaries of samples so that the spans neither overlap nor have short gaps. A sample
 * during a blocked wait is dropped. It interrupts a run-queue wait, whose position may be
 * approximate. */
static void align_spans(thread_span_array *spans)
{
    thread_span_array aligned = {};
    struct thread_span interrupted_wait = {};
    uint64_t previous_weight_ns = 0;
    array_for_each(original, spans) {
        struct thread_span span = *original;
        uint64_t weight_ns = span.to_ns - span.from_ns;
        bool is_sample = span.state == STATE_RUNNING;
        resume_wait(&aligned, interrupted_wait, span.from_ns);
        if (aligned.count) {
            struct thread_span *last = &array_get_last(&aligned);
            bool overlaps = span.from_ns < last->to_ns;
            if (overlaps && is_sample && last->state == STATE_RUNQUEUE) {
                interrupted_wait = *last;
                last->to_ns = span.from_ns = MAX(span.from_ns, last->from_ns);
            } else if (last->state == STATE_RUNNING) {
                if (overlaps || is_within_reach(last->from_ns, span.from_ns, previous_weight_ns))
                    last->to_ns = span.from_ns = MAX(span.from_ns, last->from_ns);
            } else if (is_within_reach(last->to_ns, span.from_ns, is_sample ? weight_ns : 0)) {
                span.from_ns = last->to_ns;
            }
        }
        if (span.from_ns < span.to_ns) {
            array_push(&aligned, span);
            previous_weight_ns = weight_ns;
        }
    }
    resume_wait(&aligned, interrupted_wait, UINT64_MAX);
    free(spans->items);
    *spans = aligned;
}

thread_span_array *thread_spans_create(const struct model *model, struct error *error)
{
    struct span_collector collector = {
        model, allocate(model->profile.threads.count, sizeof *collector.by_thread)};
    if (!model_scan_samples(model, collect_spans, &collector, error)) {
        thread_spans_destroy(collector.by_thread, model);
        return nullptr;
    }
    for (size_t thread = 0; thread < model->profile.threads.count; thread++) {
        array_sort(&collector.by_thread[thread], compare_by_start);
        align_spans(&collector.by_thread[thread]);
    }
    return collector.by_thread;
}

void thread_spans_destroy(thread_span_array *spans, const struct model *model)
{
    for (size_t thread = 0; thread < model->profile.threads.count; thread++)
        free(spans[thread].items);
    free(spans);
}
