#include "sampler/linux/ptrace/sample_queue.h"

/* Reached only when the main thread is blocked, as on a slow disk. */
constexpr size_t MAX_QUEUED_FRAMES = 4U << 20;

void sample_queue_init(struct sample_queue *queue)
{
    *queue = (struct sample_queue){.lock = PTHREAD_MUTEX_INITIALIZER};
}

void sample_queue_deinit(struct sample_queue *queue)
{
    free(queue->filling.samples.items);
    free(queue->filling.frames.items);
    free(queue->draining.samples.items);
    free(queue->draining.frames.items);
}

void sample_queue_push(struct sample_queue *queue, struct queued_sample sample)
{
    LOCK_SCOPE(&queue->lock);
    if (queue->filling.frames.count + queue->filling.samples.count > MAX_QUEUED_FRAMES)
        return;
    array_append(&queue->filling.frames, sample.stack.frames, sample.stack.depth);
    array_push(&queue->filling.samples, sample);
}

void sample_queue_drain(struct sample_queue *queue, struct profile_builder *builder,
                        struct observer *zones)
{
    pthread_mutex_lock(&queue->lock);
    struct sample_batch batch = queue->filling;
    queue->filling = queue->draining;
    pthread_mutex_unlock(&queue->lock);

    const struct recorded_frame *frames = batch.frames.items;
    array_for_each(sample, &batch.samples) {
        zone_id zone = sample->zone_token ? zones->ops->resolve_zone_token(zones, sample->thread,
                                                                           sample->zone_token)
                                          : 0;
        if (*sample->name)
            thread_set_name(sample->thread, builder, sample->name, sample->time_ns);
        sample->stack.frames = frames;
        frames += sample->stack.depth;
        builder_add_sample(builder, &sample->thread->recorded, sample->time_ns, sample->stack,
                           zone);
        accounting_count_sample(sample->thread, sample->run_ns, builder->period_ns);
        builder->span.pause_ns += sample->pause_ns;
    }
    batch.samples.count = batch.frames.count = 0;
    queue->draining = batch;
}
