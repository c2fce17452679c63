#include "sampler/linux/perf/ring_buffer.h"

#include "common/os/os.h"
#include "sampler/linux/perf/events.h"
#include "sampler/linux/process/reclaim.h"
#include "sampler/linux/process/sched_policy.h"
#include "sampler/linux/procfs/resource_limits.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

constexpr uint64_t MAX_RECORD_BYTES = UINT64_C(1) << 16;
constexpr uint64_t MAX_MAPPING_RECORD_BYTES = PATH_MAX + 128;
constexpr uint64_t MIN_RING_BYTES = 2 * MAX_RECORD_BYTES;
constexpr uint64_t MAX_RING_BYTES = UINT64_C(4) << 20;
constexpr uint64_t MAX_ALL_RINGS_BYTES = UINT64_C(128) << 20;
/* A ring should hold this much time of the widest samples. */
constexpr uint64_t RING_DURATION_NS = 50 * NS_PER_MS;
/* Reached only when the main thread is blocked, as on a slow disk. */
constexpr uint64_t MAX_BUFFERED_BYTES = UINT64_C(128) << 20;

struct ring {
    struct perf_event_mmap_page *control;
    uint64_t last_ns; /* when it was last drained, or the time of its last record if later */
    size_t sample_bytes;
};

struct perf_rings {
    int cpu_count;
    uint64_t ring_bytes;
    int64_t clock_offset_ns; /* of csamp's time namespace, which the times in records ignore */
    struct ring *per_cpu;
    struct pollfd *poll_fds; /* one for each CPU, then the eventfd that stops the reader */
    pthread_t reader;
    bool has_reader;

    pthread_mutex_t lock; /* guards the rings and the members below */
    perf_records buffered;
    uint64_t buffered_bytes, lost_ns;
};

static void copy_from_ring(const struct ring *ring, uint64_t position, void *bytes, size_t size)
{
    const uint8_t *data = (const uint8_t *)ring->control + ring->control->data_offset;
    uint64_t offset = position & (ring->control->data_size - 1);
    size_t first = MIN(size, ring->control->data_size - offset);
    memcpy(bytes, data + offset, first);
    memcpy((uint8_t *)bytes + first, data, size - first);
}

/* Returns the record's size in the ring. */
static size_t buffer_record(struct perf_rings *rings, int cpu, uint64_t position)
{
    struct ring *ring = &rings->per_cpu[cpu];
    struct perf_event_header header;
    uint64_t last_word;
    copy_from_ring(ring, position, &header, sizeof header);
    copy_from_ring(ring, position + header.size - sizeof last_word, &last_word, sizeof last_word);
    size_t size = perf_record_get_used_size(header, last_word);
    struct perf_record *record = reallocate(nullptr, 1, sizeof *record + size);
    memset(record, 0, sizeof *record);
    record->cpu = cpu;
    record->size = size;
    copy_from_ring(ring, position, record->bytes, size);
    if (!perf_record_decode(record)) {
        free(record);
        return header.size;
    }
    record->time_ns += (uint64_t)rings->clock_offset_ns;
    if (record->kind == RECORD_SAMPLE) {
        ring->sample_bytes = header.size;
        ring->last_ns = record->time_ns;
    }
    rings->buffered_bytes += sizeof *record + size;
    array_push(&rings->buffered, record);
    return header.size;
}

static void drain_ring(struct perf_rings *rings, int cpu)
{
    struct ring *ring = &rings->per_cpu[cpu];
    struct perf_event_mmap_page *control = ring->control;
    uint64_t tail = control->data_tail;
    uint64_t head = __atomic_load_n(&control->data_head, __ATOMIC_ACQUIRE);
    if (head == tail)
        return;
    for (uint64_t position = tail; position < head;)
        position += buffer_record(rings, cpu, position);
    __atomic_store_n(&control->data_tail, head, __ATOMIC_SEQ_CST);
    /* The kernel reports a loss only with the next record that fits, which may never come. The
     * minimum free space shows a loss at once, and which kinds of record it can include. */
    uint64_t used = __atomic_load_n(&control->data_head, __ATOMIC_SEQ_CST) - tail;
    uint64_t free_bytes = subtract_saturating(rings->ring_bytes, used), now_ns = get_monotonic_ns();
    if (free_bytes <= ring->sample_bytes)
        rings->lost_ns += subtract_saturating(now_ns, ring->last_ns);
    if (free_bytes <= MAX_MAPPING_RECORD_BYTES) {
        struct perf_record *gap = allocate(1, sizeof *gap);
        gap->kind = RECORD_GAP;
        gap->time_ns = ring->last_ns + 1;
        array_push(&rings->buffered, gap);
    }
    ring->last_ns = now_ns;
}

static void drain_rings(struct perf_rings *rings)
{
    for (int cpu = 0; cpu < rings->cpu_count; cpu++)
        if (rings->per_cpu[cpu].control)
            drain_ring(rings, cpu);
}

static void *run_reader(void *argument)
{
    struct perf_rings *rings = argument;
    request_short_slice(MIN_SLICE_NS);
    while (!rings->poll_fds[rings->cpu_count].revents) {
        poll(rings->poll_fds, rings->cpu_count + 1, -1);
        LOCK_SCOPE(&rings->lock);
        if (rings->buffered_bytes < MAX_BUFFERED_BYTES)
            drain_rings(rings);
    }
    return nullptr;
}

static void close_rings(struct perf_rings *rings)
{
    for (int cpu = 0; cpu < rings->cpu_count; cpu++) {
        if (rings->per_cpu[cpu].control)
            munmap(rings->per_cpu[cpu].control, getpagesize() + rings->ring_bytes);
        if (rings->poll_fds[cpu].fd >= 0)
            close(rings->poll_fds[cpu].fd);
        rings->per_cpu[cpu].control = nullptr;
        rings->poll_fds[cpu].fd = -1;
    }
}

/* Each ring belongs to an event on the calling thread, so it outlives every thread of the target.
 */
static bool open_rings(struct perf_rings *rings)
{
    struct perf_event_attr attributes = perf_make_dummy_attributes();
    attributes.disabled = attributes.watermark = true;
    attributes.wakeup_watermark = (uint32_t)(rings->ring_bytes / 4);
    for (int cpu = 0; cpu < rings->cpu_count; cpu++) {
        int fd = rings->poll_fds[cpu].fd = perf_open_event(&attributes, 0, cpu);
        if (fd < 0 && errno == ENODEV)
            continue;
        void *memory = fd < 0 ? MAP_FAILED
                              : mmap(nullptr, getpagesize() + rings->ring_bytes,
                                     PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        if (memory == MAP_FAILED) {
            int reason = errno;
            close_rings(rings);
            errno = reason;
            return false;
        }
        rings->per_cpu[cpu] = (struct ring){.control = memory, .last_ns = get_monotonic_ns()};
    }
    return true;
}

static bool open_largest_rings(struct perf_rings *rings, uint64_t period_ns, struct error *error)
{
    uint64_t requested_bytes = MIN(RING_DURATION_NS / period_ns * MAX_RECORD_BYTES, MAX_RING_BYTES);
    rings->ring_bytes = 4 * MIN_RING_BYTES;
    while (rings->ring_bytes < requested_bytes &&
           rings->ring_bytes * rings->cpu_count < MAX_ALL_RINGS_BYTES)
        rings->ring_bytes *= 2;
    for (; rings->ring_bytes >= MIN_RING_BYTES; rings->ring_bytes /= 2)
        if (open_rings(rings))
            return true;
    return fail(error, "cannot allocate a perf_event ring buffer: %s; %s", strerror(errno),
                errno == EPERM ? "raise `ulimit -l`" : limits_get_advice(errno));
}

static bool start_reader(struct perf_rings *rings, struct error *error)
{
    rings->poll_fds[rings->cpu_count].fd = eventfd(0, EFD_CLOEXEC);
    rings->has_reader = rings->poll_fds[rings->cpu_count].fd >= 0 &&
                        start_helper_thread(&rings->reader, run_reader, rings) == 0;
    return rings->has_reader ||
           fail(error,
                "cannot start the perf_event reader thread; check `ulimit -u` and `ulimit -n`");
}

struct perf_rings *perf_rings_create(uint64_t period_ns, struct error *error)
{
    int cpu_count = get_nprocs_conf();
    struct perf_rings *rings = allocate(1, sizeof *rings);
    *rings = (struct perf_rings){.cpu_count = cpu_count,
                                 .clock_offset_ns = proc_read_monotonic_offset_ns(),
                                 .per_cpu = allocate(cpu_count, sizeof *rings->per_cpu),
                                 .poll_fds = allocate(cpu_count + 1, sizeof *rings->poll_fds),
                                 .lock = PTHREAD_MUTEX_INITIALIZER};
    for (int i = 0; i <= cpu_count; i++)
        rings->poll_fds[i] = (struct pollfd){.fd = -1, .events = POLLIN};
    if (open_largest_rings(rings, period_ns, error) && start_reader(rings, error))
        return rings;
    perf_rings_destroy(rings);
    return nullptr;
}

void perf_rings_destroy(struct perf_rings *rings)
{
    int stop_fd = rings->poll_fds[rings->cpu_count].fd;
    if (rings->has_reader && eventfd_write(stop_fd, 1) == 0)
        pthread_join(rings->reader, nullptr);
    if (stop_fd >= 0)
        close(stop_fd);
    close_rings(rings);
    array_for_each(record, &rings->buffered)
        free(*record);
    free(rings->buffered.items);
    free(rings->per_cpu);
    free(rings->poll_fds);
    free(rings);
}

int perf_rings_get_fd(const struct perf_rings *rings, int cpu)
{
    return rings->poll_fds[cpu].fd;
}

static int compare_by_time(const void *left, const void *right)
{
    const struct perf_record *const *a = left, *const *b = right;
    return COMPARE((*a)->time_ns, (*b)->time_ns);
}

uint64_t perf_rings_take_records(struct perf_rings *rings, perf_records *records)
{
    /* Every record that one before this time depends on, such as the mapping of its code, is
     * already in a ring. Later records wait for the next call. */
    uint64_t cutoff_ns = get_monotonic_ns();
    pthread_mutex_lock(&rings->lock);
    drain_rings(rings);
    for (size_t i = rings->buffered.count; i-- > 0;)
        if (rings->buffered.items[i]->time_ns <= cutoff_ns) {
            array_push(records, rings->buffered.items[i]);
            array_remove(&rings->buffered, i);
        }
    uint64_t lost_ns = rings->lost_ns;
    rings->buffered_bytes = rings->lost_ns = 0;
    pthread_mutex_unlock(&rings->lock);
    array_sort(records, compare_by_time);
    return lost_ns;
}
