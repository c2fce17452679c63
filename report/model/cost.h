/* A weight and a sample count: the type of every total in a report. */
#ifndef CSAMP_REPORT_MODEL_COST_H
#define CSAMP_REPORT_MODEL_COST_H

#include "common/profile/profile.h"

struct cost {
    uint64_t weight;  /* in the unit of the metric; includes blocked_ns and runqueue_ns */
    uint64_t samples; /* 0 for waits and unattributed time */
    uint64_t blocked_ns, runqueue_ns; /* 0 unless wall time is selected */
};

static inline void cost_add(struct cost *sum, const struct cost *addend)
{
    sum->weight += addend->weight;
    sum->samples += addend->samples;
    sum->blocked_ns += addend->blocked_ns;
    sum->runqueue_ns += addend->runqueue_ns;
}

static inline void cost_add_sample(struct cost *sum, const struct sample *sample)
{
    sum->weight += sample->weight;
    sum->samples += sample->count;
    if (sample->state != STATE_RUNNING)
        *(sample->state == STATE_BLOCKED ? &sum->blocked_ns : &sum->runqueue_ns) +=
            sample->weight_ns;
}

static inline uint64_t cost_get_cpu_ns(const struct cost *cost)
{
    return cost->weight - cost->blocked_ns - cost->runqueue_ns;
}

static inline double compute_percent(uint64_t part, uint64_t total)
{
    return total ? 100.0 * (double)part / (double)total : 0;
}

static inline double convert_ns_to_ms(uint64_t duration_ns)
{
    return (double)duration_ns / 1e6;
}

/* Returns "running", "blocked" or "runqueue". */
static inline const char *get_state_name(enum sample_state state)
{
    return state == STATE_RUNNING ? "running" : state == STATE_BLOCKED ? "blocked" : "runqueue";
}

static inline bool cost_is_zero(const struct cost *cost)
{
    return !cost->weight && !cost->samples;
}

#endif
