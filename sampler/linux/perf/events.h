/* The perf events that sample the target. Threads and children inherit their creator's events, so
 * only preexisting threads are attached.
 *
 * An event's stack copy has a fixed size. Each thread therefore gets a narrow and a wide event, of
 * which one is enabled, according to the stack sizes of its recent samples. */
#ifndef CSAMP_SAMPLER_LINUX_PERF_EVENTS_H
#define CSAMP_SAMPLER_LINUX_PERF_EVENTS_H

#include "sampler/linux/perf/ring_buffer.h"
#include "sampler/linux/process/registry.h"

/* A fork copies the parent's events up to this long before it writes its record. */
constexpr uint64_t MAX_FORK_NS = 5 * NS_PER_MS;

enum copy_width { COPY_WIDE, COPY_NARROW, WIDTH_COUNT };

/* The events of one thread and of all tasks that inherit them. */
struct event_set {
    uint64_t first_id;         /* IDs increase, so this orders sets by age */
    id_array fds[WIDTH_COUNT]; /* one for each CPU; no narrow ones if descriptors are scarce */
    enum copy_width width;
    uint64_t shallow_samples,
        narrowing_threshold; /* consecutive; and the count that selects COPY_NARROW */
};

struct perf_events {
    struct target *target;
    struct perf_rings *rings;
    uint64_t period_ns;
    uint64_t fault_period; /* if not 0, the events sample page faults instead of CPU time */
    bool samples_kernel;   /* otherwise the kernel drops samples in kernel mode */
    ARRAY(struct event_set) sets;
};

/* Returns the attributes of an event that needs no privilege and takes no samples. */
struct perf_event_attr perf_make_dummy_attributes(void);

/* Returns a descriptor, or -1 with errno set. */
int perf_open_event(struct perf_event_attr *attributes, pid_t tid, int cpu);

/* Opens an event on thread `tid` for each CPU whose entry of `ring_fds` is not negative, and
 * directs it to that ring. `fds` must be empty, and stays so on failure, which sets errno. */
[[nodiscard]] bool perf_open_events(struct target *target, struct perf_event_attr *attributes,
                                    pid_t tid, const int *ring_fds, id_array *fds);
void perf_close_events(struct target *target, id_array *fds);

/* `tid` is 0 for the calling thread. Sets errno if it returns false. */
bool perf_can_open_thread(pid_t tid);

[[nodiscard]] bool perf_events_init(struct perf_events *events, struct target *target,
                                    struct error *error);
[[nodiscard]] bool perf_events_init_faults(struct perf_events *events, struct target *target,
                                           uint64_t fault_period, struct error *error);
void perf_events_deinit(struct perf_events *events);

/* Sets errno if it returns false. */
bool perf_events_attach(struct perf_events *events, const struct target_thread *thread);

/* For a thread that creates others. perf swaps identical inherited contexts at a context switch, so
 * a short-lived thread can exit with its parent's partly elapsed period. One event that is not
 * inherited makes the contexts differ. */
void perf_events_add_private_event(struct perf_events *events, struct target_thread *thread);

/* Returns the set of a record's event, or nullptr. It is valid until the next attach or prune. */
struct event_set *perf_events_find_set(const struct perf_events *events, uint64_t event_id);

/* A thread that is created while its parent is being attached may have both inherited events and
 * its own. Returns true if `set` is the newest that has sampled the thread; *newest_id tracks that.
 * `set` may be nullptr. */
bool event_set_claim_sample(const struct event_set *set, uint64_t *newest_id);

/* Adapts the copy width to a walk that read `required_bytes` of the stack. */
void event_set_adjust_copy_size(struct event_set *set, uint64_t required_bytes);

/* Selects the wide copy, as after an exec. */
void event_set_widen_copy(struct event_set *set);

/* Closes the sets that have no thread left. */
void perf_events_prune(struct perf_events *events);

/* Disables sampling. Records that have been written remain readable. */
void perf_events_stop(struct perf_events *events);

#endif
