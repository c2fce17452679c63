/* Passes samples from a ticker to the main thread. */
#ifndef CSAMP_SAMPLER_LINUX_PTRACE_SAMPLE_QUEUE_H
#define CSAMP_SAMPLER_LINUX_PTRACE_SAMPLE_QUEUE_H

#include "sampler/linux/process/observer.h"

constexpr size_t TASK_NAME_BYTES = 16;

struct queued_sample {
    struct target_thread *thread;
    uint64_t time_ns, zone_token, pause_ns;
    uint64_t run_ns; /* the thread's CPU time */
    struct recorded_stack stack;
    char name[TASK_NAME_BYTES]; /* of the thread at the tick */
};

struct sample_batch {
    ARRAY(struct queued_sample) samples;
    ARRAY(struct recorded_frame) frames;
};

struct sample_queue {
    pthread_mutex_t lock;
    struct sample_batch filling, draining;
};

void sample_queue_init(struct sample_queue *queue);
void sample_queue_deinit(struct sample_queue *queue);

/* Copies the frames. Call it under reclaim_read_lock. A full queue drops the sample. */
void sample_queue_push(struct sample_queue *queue, struct queued_sample sample);

/* `zones` resolves the zone tokens. */
void sample_queue_drain(struct sample_queue *queue, struct profile_builder *builder,
                        struct observer *zones);

#endif
