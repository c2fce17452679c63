#include "sampler/linux/perf/events.h"

#include "common/base/search.h"
#include "sampler/linux/arch/perf_registers.h"
#include "sampler/linux/perf/thread_state.h"

#include <errno.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel stops copying at the top of the stack, so a wide copy mostly costs ring space. */
constexpr uint32_t WIDE_BYTES = 65528;
constexpr uint32_t NARROW_BYTES = 8192;
constexpr uint32_t SHALLOW_BYTES = NARROW_BYTES * 3 / 4;
constexpr uint64_t INITIAL_NARROWING_THRESHOLD = 250;
constexpr uint64_t NARROWING_THRESHOLD_GROWTH = 8;
/* Narrow events are an optimization, so they are opened only with this many spare descriptors. */
constexpr long MIN_SPARE_FDS_FOR_NARROW = 4096;
constexpr int RESERVED_FDS = 128; /* for binaries and the output */

/* An inherited event cannot have a jittered period. Shortening it by a tenth of the golden section
 * makes the samples drift evenly through any round period of the target. */
constexpr double PERIOD_FACTOR = 0.96180340;
/* Near the system's maximum rate, the kernel would throttle the event. */
constexpr double RATE_HEADROOM = 0.8;

struct perf_event_attr perf_make_dummy_attributes(void)
{
    return (struct perf_event_attr){.size = sizeof(struct perf_event_attr),
                                    .type = PERF_TYPE_SOFTWARE,
                                    .config = PERF_COUNT_SW_DUMMY,
                                    .sample_type = RECORD_FIELDS,
                                    .sample_id_all = true,
                                    .exclude_kernel = true,
                                    .exclude_hv = true,
                                    .use_clockid = true,
                                    .clockid = CLOCK_MONOTONIC};
}

int perf_open_event(struct perf_event_attr *attributes, pid_t tid, int cpu)
{
    return (int)syscall(SYS_perf_event_open, attributes, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

static bool can_open_event(pid_t tid, bool with_kernel)
{
    struct perf_event_attr attributes = perf_make_dummy_attributes();
    attributes.disabled = true;
    attributes.exclude_kernel = !with_kernel;
    int fd = perf_open_event(&attributes, tid, -1);
    if (fd >= 0)
        close(fd);
    return fd >= 0;
}

bool perf_can_open_thread(pid_t tid)
{
    return can_open_event(tid, false);
}

static uint64_t choose_period_ns(uint64_t requested_ns)
{
    double period_ns = (double)requested_ns;
    double limit_hz =
        (double)proc_read_kernel_setting("perf_event_max_sample_rate") * RATE_HEADROOM;
    if (limit_hz > 0)
        period_ns = MAX(period_ns, (double)NS_PER_SECOND / limit_hz);
    return (uint64_t)(period_ns * PERIOD_FACTOR);
}

bool perf_events_init(struct perf_events *events, struct target *target, struct error *error)
{
    *events = (struct perf_events){.target = target,
                                   .period_ns = choose_period_ns(target->options->period_ns),
                                   .samples_kernel = can_open_event(0, true)};
    events->rings = perf_rings_create(events->period_ns, error);
    return events->rings;
}

bool perf_events_init_faults(struct perf_events *events, struct target *target,
                             uint64_t fault_period, struct error *error)
{
    constexpr uint64_t MIN_FAULT_NS = 500;
    *events = (struct perf_events){
        .target = target, .fault_period = fault_period, .samples_kernel = can_open_event(0, true)};
    events->rings = perf_rings_create(fault_period * MIN_FAULT_NS, error);
    return events->rings;
}

void perf_close_events(struct target *target, id_array *fds)
{
    int reason = errno;
    array_for_each(fd, fds)
        close((int)*fd);
    target->spare_fds += (long)fds->count;
    array_deinit(fds);
    errno = reason;
}

static void close_event_set(struct perf_events *events, struct event_set *set)
{
    for (int width = 0; width < WIDTH_COUNT; width++)
        perf_close_events(events->target, &set->fds[width]);
}

void perf_events_deinit(struct perf_events *events)
{
    array_for_each(set, &events->sets)
        close_event_set(events, set);
    array_deinit(&events->sets);
    if (events->rings)
        perf_rings_destroy(events->rings);
}

static struct perf_event_attr make_sampling_attributes(const struct perf_events *events,
                                                       const struct target_thread *thread)
{
    struct perf_event_attr attributes = perf_make_dummy_attributes();
    attributes.inherit = attributes.task = true;
    attributes.mmap = attributes.mmap2 = attributes.comm = attributes.comm_exec = true;
    /* A thread that --tid leaves out may still load a library. */
    if (!thread->is_selected)
        return attributes;
    attributes.config = events->fault_period ? PERF_COUNT_SW_PAGE_FAULTS : PERF_COUNT_SW_TASK_CLOCK;
    attributes.sample_period = events->fault_period ? events->fault_period : events->period_ns;
    attributes.sample_type |= SAMPLE_FIELDS;
    attributes.sample_regs_user = arch_perf_register_mask;
    attributes.sample_stack_user = events->target->options->flat ? 0 : WIDE_BYTES;
    attributes.exclude_kernel = !events->samples_kernel;
    /* inherit_stat is not used: a thread's exit would write to every CPU's ring, and a ring does
     * not support writers on other CPUs. */
    return attributes;
}

bool perf_open_events(struct target *target, struct perf_event_attr *attributes, pid_t tid,
                      const int *ring_fds, id_array *fds)
{
    for (int cpu = 0; cpu < target->cpu_count; cpu++) {
        if (ring_fds[cpu] < 0)
            continue;
        int fd = perf_open_event(attributes, tid, cpu);
        if (fd >= 0) {
            array_push(fds, (uint32_t)fd);
            target->spare_fds--;
        }
        bool exceeds_limit = fd >= getdtablesize() - MIN(RESERVED_FDS, getdtablesize() / 2);
        if (exceeds_limit)
            errno = EMFILE;
        if (fd < 0 || exceeds_limit || ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring_fds[cpu]) != 0) {
            perf_close_events(target, fds);
            return false;
        }
    }
    return fds->count;
}

static bool open_events(struct perf_events *events, struct perf_event_attr *attributes, pid_t tid,
                        id_array *fds)
{
    AUTO_FREE int *ring_fds = allocate(events->target->cpu_count, sizeof *ring_fds);
    for (int cpu = 0; cpu < events->target->cpu_count; cpu++)
        ring_fds[cpu] = perf_rings_get_fd(events->rings, cpu);
    return perf_open_events(events->target, attributes, tid, ring_fds, fds);
}

bool perf_events_attach(struct perf_events *events, const struct target_thread *thread)
{
    struct event_set set = {.narrowing_threshold = INITIAL_NARROWING_THRESHOLD};
    struct perf_event_attr attributes = make_sampling_attributes(events, thread),
                           narrow_attributes = attributes;
    narrow_attributes.sample_stack_user = NARROW_BYTES;
    narrow_attributes.disabled = true;
    /* The narrow events are opened first: a thread created in between would otherwise get no
     * samples once they are selected. */
    if (attributes.sample_stack_user && events->target->spare_fds > MIN_SPARE_FDS_FOR_NARROW)
        open_events(events, &narrow_attributes, thread->tid, &set.fds[COPY_NARROW]);
    if (!open_events(events, &attributes, thread->tid, &set.fds[COPY_WIDE])) {
        close_event_set(events, &set);
        return false;
    }
    const id_array *first = &set.fds[set.fds[COPY_NARROW].count ? COPY_NARROW : COPY_WIDE];
    ioctl((int)first->items[0], PERF_EVENT_IOC_ID, &set.first_id);
    array_push(&events->sets, set);
    return true;
}

void perf_events_add_private_event(struct perf_events *events, struct target_thread *thread)
{
    struct perf_thread_state *state = get_perf_state(thread);
    if (state->private_event_fd || thread->is_gone || events->target->spare_fds <= 0)
        return;
    struct perf_event_attr attributes = perf_make_dummy_attributes();
    attributes.disabled = true;
    state->private_event_fd = perf_open_event(&attributes, thread->tid, -1);
    events->target->spare_fds -= state->private_event_fd > 0;
}

struct event_set *perf_events_find_set(const struct perf_events *events, uint64_t event_id)
{
    size_t index =
        find_partition_point(i, events->sets.count, events->sets.items[i].first_id <= event_id);
    return index ? &events->sets.items[index - 1] : nullptr;
}

bool event_set_claim_sample(const struct event_set *set, uint64_t *newest_id)
{
    if (!set || set->first_id < *newest_id)
        return false;
    *newest_id = set->first_id;
    return true;
}

static void send_event_ioctl(const struct event_set *set, enum copy_width width, unsigned request)
{
    array_for_each(fd, &set->fds[width])
        ioctl((int)*fd, request, 0);
}

/* Both are enabled for a moment, since a gap could lose a mapping record. Duplicate records are
 * harmless. */
static void select_copy_width(struct event_set *set, enum copy_width width)
{
    if (width == set->width || !set->fds[width].count)
        return;
    send_event_ioctl(set, width, PERF_EVENT_IOC_ENABLE);
    send_event_ioctl(set, set->width, PERF_EVENT_IOC_DISABLE);
    set->width = width;
}

void event_set_widen_copy(struct event_set *set)
{
    set->shallow_samples = 0;
    select_copy_width(set, COPY_WIDE);
}

void event_set_adjust_copy_size(struct event_set *set, uint64_t required_bytes)
{
    if (required_bytes > SHALLOW_BYTES && required_bytes < WIDE_BYTES) {
        if (set->width == COPY_NARROW)
            set->narrowing_threshold *= NARROWING_THRESHOLD_GROWTH;
        event_set_widen_copy(set);
    } else if (++set->shallow_samples > set->narrowing_threshold) {
        select_copy_width(set, COPY_NARROW);
    }
}

void perf_events_prune(struct perf_events *events)
{
    size_t kept = 0;
    array_for_each(set, &events->sets) {
        struct pollfd end = {.fd = (int)set->fds[COPY_WIDE].items[0]};
        if (poll(&end, 1, 0) > 0 && end.revents & POLLHUP)
            close_event_set(events, set);
        else
            events->sets.items[kept++] = *set;
    }
    events->sets.count = kept;
}

void perf_events_stop(struct perf_events *events)
{
    array_for_each(set, &events->sets) {
        send_event_ioctl(set, set->width, PERF_EVENT_IOC_DISABLE);
        perf_close_events(events->target, &set->fds[COPY_NARROW]);
        set->width = COPY_WIDE;
    }
}
