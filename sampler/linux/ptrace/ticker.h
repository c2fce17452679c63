/* A ticker is a thread that samples at each tick, in the role that the engine assigns to it.
 * strategy.h describes the roles. */
#ifndef CSAMP_SAMPLER_LINUX_PTRACE_TICKER_H
#define CSAMP_SAMPLER_LINUX_PTRACE_TICKER_H

#include "sampler/linux/ptrace/timer.h"
#include "sampler/linux/ptrace/tracer.h"

enum ticker_role : uint8_t { ROLE_PARKED, ROLE_PINNED, ROLE_SERVER };

struct assignment {
    int32_t cpu; /* of its lane, or NO_CPU */
    enum ticker_role role;
    bool is_scout, has_server;
    uint8_t clock_index;
};

enum handoff_state : uint8_t {
    HANDOFF_IDLE,
    HANDOFF_READY,   /* the server is spinning */
    HANDOFF_FILLING, /* the pinned ticker is writing the request */
    HANDOFF_POSTED,
    HANDOFF_CLAIMED, /* the server is interrupting the thread */
    HANDOFF_SERVING, /* it is serving the stop, or unwinding the copied stack */
};

/* What the tickers and the main thread share about one CPU. */
struct lane {
    _Atomic(struct ticker *) pinned_ticker; /* nullptr if the scout covers this CPU */
    _Atomic uint64_t unusable_until_ns, unusable_ns;
    _Atomic uint64_t last_seen_ns; /* when a thread of the target last ran here */
    _Atomic uint32_t hit_count;    /* ticks that found one, since the main thread last took it */
    struct remote_credit credit;
    _Atomic(enum handoff_state) handoff;
    struct sample_request request;
};

struct ticker_context {
    struct active_thread_set threads;
    struct observer *zones;
    struct tick_clock clock;
    struct lane *lanes;             /* one for each CPU */
    _Atomic unsigned tasks_per_cpu; /* the recent average of runnable tasks on a lane, rounded */
    uint64_t max_timer_latency_ns;
    atomic_bool is_stopping;
};

struct ticker {
    struct ticker_context *context;
    pthread_t thread;
    _Atomic pid_t tid;      /* 0 until the thread runs, when it reads its assignment in any case */
    atomic_bool has_failed; /* its thread has exited early */
    _Atomic uint64_t next_due_ns;
    _Atomic struct assignment assignment;
    /* Since the main thread last took them. */
    _Atomic uint64_t ticks_due, ticks_taken;
    atomic_bool has_woken;
    struct thread_finder finder;
    struct tracer tracer;

    /* These belong to the main thread, which detects starvation with them. */
    unsigned silent_poll_count;
    uint64_t responsive_ns;

    /* These belong to the ticker's thread. */
    struct tick_clock clock;
    struct tick_timer timer;
    _Atomic uint32_t is_signaled;
    uint64_t cpu_ns, mean_tick_cpu_ns; /* its own CPU time: in all, and for one tick */
    unsigned recent_tick_count, recent_late_count;
};

/* Starts a parked ticker on the CPUs of the given mask. Returns nullptr and sets errno on failure.
 */
struct ticker *ticker_create(struct ticker_context *context, const cpu_set_t *cpus, size_t size);

/* A pinned ticker sleeps while its server samples the lane remotely. */
bool ticker_needs_ticks(const struct ticker *ticker, struct assignment assignment);

/* Makes it read its assignment and is_stopping again. */
void ticker_wake(const struct ticker *ticker);

/* After its thread has been joined. */
void ticker_destroy(struct ticker *ticker);

/* Leaves the lane's CPU to the scout for at least a few seconds. */
void lane_mark_unusable(struct lane *lane, uint64_t now_ns);

#endif
