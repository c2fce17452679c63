/* Attributes the CPU time that the kernel charged to each thread to that thread's samples.
 *
 * The process scan supplies the readings, and the engines the time that they know no sample
 * represents. The module makes no system call, runs on the main thread, and is the only writer of
 * the three account structs. */
#ifndef CSAMP_SAMPLER_LINUX_PROCESS_CPU_ACCOUNTING_H
#define CSAMP_SAMPLER_LINUX_PROCESS_CPU_ACCOUNTING_H

#include "sampler/record/profile_builder.h"

struct target;
struct target_process;
struct target_thread;

/* How an engine's samples relate to CPU time. The engine that samples a process sets it. */
struct accounting_policy {
    /* Ticks follow the wall clock, so even the shortest thread is sampled in proportion to its CPU
     * time, and any sample of a thread can represent its next few periods. Otherwise each thread is
     * sampled on its own CPU clock, and the engine finalizes the time of exited threads. */
    bool ticks_on_wall_clock;
};

constexpr size_t MAX_SAMPLE_GROUPS = 32;

struct thread_account {
    uint64_t run_ns;        /* the latest reading */
    uint64_t attributed_ns; /* the part of run_ns that has been written to the profile */
    uint64_t kernel_ns;     /* the part of the rest that belongs to [kernel] */
    uint64_t missed_ns;     /* the part of the rest during which no sample was possible */
    uint64_t sample_ns;     /* the weight of its latest samples */
    /* The thread's CPU time at the end of each group of its unattributed samples. */
    uint64_t group_end_ns[MAX_SAMPLE_GROUPS];
    uint64_t exec_run_ns; /* what an exec has subtracted from the readings since the first group */
    uint8_t group_count;
    uint8_t flush_count; /* saturates; a preexisting thread starts at the maximum */
    bool is_thinned;     /* see accounting_set_thinned */
    bool is_unsampled;   /* no engine is able to sample it */
};

struct process_account {
    struct accounting_policy policy;
    uint64_t clock_ns;      /* the process's CPU clock, which includes exited threads */
    uint64_t children_ns;   /* of the children that it has reaped */
    int64_t unexplained_ns; /* the lead of clock_ns over the readings of its threads */
};

struct target_account {
    int64_t reaped_ns;               /* unattributed CPU time of exited processes */
    uint64_t ambiguous_ns;           /* the part of reaped_ns that may be counted twice */
    uint64_t ticks_due, ticks_taken; /* since the last flush, over all CPUs */
};

void accounting_set_policy(struct target_process *process, struct accounting_policy policy);

/* Each excludes the CPU time that a task used before the recording. */
void accounting_skip_thread_history(struct target_thread *thread, uint64_t run_ns);
void accounting_skip_process_history(struct target_process *process, uint64_t clock_ns,
                                     uint64_t children_ns);

/* Each stores a reading and returns its growth since the previous one. */
uint64_t accounting_update_thread(struct target_thread *thread, uint64_t run_ns);
uint64_t accounting_update_process(struct target_process *process, uint64_t clock_ns);

void accounting_update_children(struct target_process *process, uint64_t children_ns);

/* Call it after adding a sample that was taken when the thread's CPU time was `run_ns`. If the rate
 * varies, this lets each group of samples represent its own part of the time. */
void accounting_count_sample(struct target_thread *thread, uint64_t run_ns, uint64_t period_ns);

/* Declares that the process was reaped while the readings for a flush were taken. */
void accounting_add_ambiguous_process(const struct target_process *process);

/* An exec from a secondary thread gives that thread's past CPU time to the main thread's ID. This
 * removes the double count. `clock_ns` is the process clock, read after all threads. */
void accounting_correct_exec(struct target_process *process, uint64_t clock_ns);

/* Raises the last reading of an exited thread to the time that its samples represent. */
void accounting_finalize_thread(struct target_thread *thread, uint64_t period_ns);

/* Each declares a part of the thread's unattributed time, which its samples do not represent. */
void accounting_add_kernel_time(struct target_thread *thread, uint64_t time_ns);
void accounting_add_missed_time(struct target_thread *thread, uint64_t time_ns);

/* An unsampled thread does not keep its CPU time for a later sample. */
void accounting_set_unsampled(struct target_thread *thread, bool is_unsampled);

/* Thinned threads all have the same, reduced chance of being sampled at a tick. If they get too few
 * samples to scale each thread separately, their samples share their total time equally. */
void accounting_set_thinned(struct target_thread *thread, bool is_thinned);

void accounting_add_ticks(struct target *target, uint64_t due_count, uint64_t taken_count);

uint64_t accounting_get_run_ns(const struct target_thread *thread);
uint64_t accounting_get_unattributed_ns(const struct target_thread *thread);
uint64_t accounting_get_clock_ns(const struct target_process *process);

struct attribution_options {
    bool is_final; /* no thread keeps its time for a later sample */
    /* No process exited while the readings were taken. Otherwise its time may be counted both in
     * its own clock and in its parent's children. */
    bool has_consistent_readings;
};

/* Writes each thread's CPU time for the span that is about to be flushed. */
void accounting_attribute_cpu_time(struct target *target, struct profile_builder *builder,
                                   struct attribution_options options);

#endif
