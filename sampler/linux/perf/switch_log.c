#include "sampler/linux/perf/switch_log.h"

#include "sampler/linux/perf/events.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

/* A PERF_RECORD_SWITCH with RECORD_FIELDS. Its size divides a page, so no record wraps. */
struct switch_record {
    struct perf_event_header header;
    uint32_t pid, tid;
    uint64_t time_ns, event_id;
};

struct switch_log {
    struct target *target;
    int *ring_fds; /* -1 for an offline CPU */
    const struct perf_event_mmap_page **rings;
    size_t ring_bytes;
    id_array event_fds;
    int64_t clock_offset_ns;
};

/* The control page and the ring. */
static size_t get_mapping_bytes(const struct switch_log *log)
{
    return (size_t)getpagesize() + log->ring_bytes;
}

static struct perf_event_attr make_backward_attributes(void)
{
    struct perf_event_attr attributes = perf_make_dummy_attributes();
    attributes.write_backward = true;
    return attributes;
}

/* The ring belongs to an event on the calling thread, so it outlives the target's threads. */
static bool open_ring(struct switch_log *log, int cpu)
{
    struct perf_event_attr attributes = make_backward_attributes();
    attributes.disabled = true;
    int fd = log->ring_fds[cpu] = perf_open_event(&attributes, 0, cpu);
    if (fd < 0)
        return errno == ENODEV;
    /* A read-only mapping selects overwrite mode. */
    void *ring = mmap(nullptr, get_mapping_bytes(log), PROT_READ, MAP_SHARED, fd, 0);
    log->rings[cpu] = ring == MAP_FAILED ? nullptr : ring;
    return log->rings[cpu];
}

static struct switch_log *create_log(struct target *target, size_t ring_bytes)
{
    struct switch_log *log = allocate(1, sizeof *log);
    *log = (struct switch_log){.target = target,
                               .ring_bytes = ring_bytes,
                               .ring_fds = allocate(target->cpu_count, sizeof *log->ring_fds),
                               .rings = allocate(target->cpu_count, sizeof *log->rings),
                               .clock_offset_ns = proc_read_monotonic_offset_ns()};
    for (int cpu = 0; cpu < target->cpu_count; cpu++)
        if (!open_ring(log, cpu)) {
            switch_log_destroy(log);
            return nullptr;
        }
    return log;
}

struct switch_log *switch_log_create(struct target *target)
{
    size_t page_bytes = (size_t)getpagesize();
    size_t full_bytes = MAX(MAX_LOGGED_SWITCHES * sizeof(struct switch_record), page_bytes);
    struct switch_log *log = create_log(target, full_bytes);
    /* The rings count as locked memory. */
    return log ? log : create_log(target, page_bytes);
}

size_t switch_log_get_capacity(const struct switch_log *log)
{
    return MIN(log->ring_bytes / sizeof(struct switch_record), MAX_LOGGED_SWITCHES);
}

void switch_log_destroy(struct switch_log *log)
{
    perf_close_events(log->target, &log->event_fds);
    for (int cpu = 0; cpu < log->target->cpu_count; cpu++) {
        if (log->rings[cpu])
            munmap((void *)log->rings[cpu], get_mapping_bytes(log));
        if (log->ring_fds[cpu] > 0)
            close(log->ring_fds[cpu]);
    }
    free(log->rings);
    free(log->ring_fds);
    free(log);
}

bool switch_log_attach(struct switch_log *log, pid_t tid)
{
    /* Half of the budget stays available for the threads' /proc files. */
    if (log->target->spare_fds < (long)log->event_fds.count + 2L * log->target->cpu_count)
        return false;
    struct perf_event_attr attributes = make_backward_attributes();
    attributes.inherit = attributes.context_switch = true;
    AUTO_ARRAY id_array fds = {};
    if (!perf_open_events(log->target, &attributes, tid, log->ring_fds, &fds))
        return false;
    array_append(&log->event_fds, fds.items, fds.count);
    return true;
}

size_t switch_log_read_since(const struct switch_log *log, int cpu, uint64_t since_ns,
                             struct context_switch *switches, size_t capacity)
{
    const struct perf_event_mmap_page *ring = log->rings[cpu];
    if (!ring)
        return 0;
    const uint8_t *data = (const uint8_t *)ring + ring->data_offset;
    /* The head decreases from 0, and points to the newest record. */
    uint64_t position = __atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE);
    size_t count = 0;
    uint64_t end = position + ring->data_size;
    for (struct switch_record record; count < capacity && position && position != end;
         position += sizeof record) {
        memcpy(&record, data + (position & (ring->data_size - 1)), sizeof record);
        uint64_t time_ns = record.time_ns + (uint64_t)log->clock_offset_ns;
        /* A later time means that the kernel has overwritten the record during this call. */
        if (record.header.type != PERF_RECORD_SWITCH ||
            (count && time_ns > switches[count - 1].time_ns))
            break;
        struct context_switch current = {.tid = (pid_t)record.tid,
                                         .time_ns = time_ns,
                                         .is_out = record.header.misc & PERF_RECORD_MISC_SWITCH_OUT,
                                         .is_preemption = record.header.misc &
                                                          PERF_RECORD_MISC_SWITCH_OUT_PREEMPT};
        /* A thread that has both inherited events and its own writes each record twice. */
        if (!count || current.tid != switches[count - 1].tid ||
            current.is_out != switches[count - 1].is_out)
            switches[count++] = current;
        if (time_ns < since_ns)
            break;
    }
    return count;
}

size_t switch_log_read(const struct switch_log *log, int cpu, struct context_switch *switches,
                       size_t capacity)
{
    return switch_log_read_since(log, cpu, 0, switches, capacity);
}
