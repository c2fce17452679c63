/* Appends records to the ring. A sample normally has a copy of the stack, and the thread continues
 * at once. It waits for csamp only if csamp has to read the process itself, or the ring is full. */
#include "libcsamp/heap_hook/hook.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>

/* The rest of the ring is reserved for frees, since a lost one would look like a leak. */
constexpr uint64_t SAMPLE_CAPACITY_BYTES = HEAP_RING_BYTES / 4 * 3;
constexpr uint64_t WAKE_THRESHOLD_BYTES = HEAP_RING_BYTES / 4;
constexpr uint64_t READER_TIMEOUT_NS = 1'000'000'000;
constexpr long LIVENESS_CHECK_NS = 10'000'000;
constexpr uintptr_t MIN_PAGE_BYTES = 4096;

typedef uint64_t copy_unit __attribute__((vector_size(16), aligned(8), may_alias));

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): glibc's name */
extern __attribute__((weak)) void *__libc_stack_end;

static THREAD_LOCAL uint32_t announced_tid;

static void wake_reader(const struct process_state *state)
{
    state->control->wake_count++;
    call_kernel(SYS_futex, (long)&state->control->wake_count, FUTEX_WAKE, 1, 0, 0, 0);
}

static bool is_reader_stalled(const struct process_state *state)
{
    return state->stalled_tail == state->ring->tail + 1;
}

/* Waits until the tail is at least `position`. After a timeout, no thread waits again until the
 * tail has moved. */
static bool wait_for_tail(struct process_state *state, uint64_t position)
{
    struct heap_ring *ring = state->ring;
    if (is_reader_stalled(state))
        return false;
    uint64_t deadline_ns = read_clock_ns() + READER_TIMEOUT_NS, tail;
    ring->waiter_count++;
    wake_reader(state);
    while ((tail = ring->tail) < position && is_reader_running(state)) {
        if (read_clock_ns() > deadline_ns) {
            state->stalled_tail = tail + 1;
            break;
        }
        struct timespec timeout = {.tv_nsec = LIVENESS_CHECK_NS};
        call_kernel(SYS_futex, (long)&ring->tail, FUTEX_WAIT, (uint32_t)tail, (long)&timeout, 0, 0);
    }
    ring->waiter_count--;
    ring->timeout_count += tail < position;
    return tail >= position;
}

static bool reserve_bytes(struct process_state *state, uint64_t size, uint64_t capacity,
                          uint64_t *position)
{
    struct heap_ring *ring = state->ring;
    for (;;) {
        uint64_t tail = ring->tail;
        *position = ring->head;
        if (*position + size - tail > capacity) {
            if (!wait_for_tail(state, *position + size - capacity))
                return false;
        } else if (atomic_compare_exchange_weak(&ring->head, position, *position + size)) {
            return true;
        }
    }
}

/* This requeues no waiter, but it reads the word. */
static bool is_readable(uintptr_t address)
{
    long result = call_kernel(SYS_futex, (long)address, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0,
                              (long)&announced_tid, 0);
    return result >= 0 || result == -EAGAIN;
}

/* Returns the size of the thread's stack above `sp`. Returns 0 if that is too large to copy, or if
 * `sp` is on another stack, such as a coroutine's. */
static uint32_t measure_stack(uintptr_t sp)
{
    uintptr_t end = &__libc_stack_end ? (uintptr_t)__libc_stack_end : 0;
    if (end - sp > HEAP_MAX_STACK_BYTES) {
        /* The descriptor of any other thread is above its stack. A coroutine's stack may be just
         * below that, and the pages in between may be unmapped between two samples. */
        end = (uintptr_t)pthread_self();
        if (end - sp > HEAP_MAX_STACK_BYTES)
            return 0;
        for (uintptr_t page = (sp | (MIN_PAGE_BYTES - 1)) + 1; page < end; page += MIN_PAGE_BYTES)
            if (!is_readable(page))
                return 0;
    }
    return (uint32_t)((end - sp) & ~(sizeof(copy_unit) - 1));
}

/* Does not call memcpy, since a sanitizer's would reject the red zones on the stack. */
static void copy_to_ring(struct heap_ring *ring, uint64_t position, const void *bytes, size_t size)
{
    for (size_t offset = 0; offset < size; offset += sizeof(copy_unit))
        *(volatile copy_unit *)(ring->bytes + (position + offset) % HEAP_RING_BYTES) =
            *(const copy_unit *)((const char *)bytes + offset);
}

/* Saves the callee-saved registers of the calling frame. */
static inline __attribute__((always_inline)) void save_registers(struct heap_registers *registers)
{
#ifdef __x86_64__
    __asm__ volatile("mov %%rbx, 24(%2); mov %%rbp, 48(%2); mov %%r12, 96(%2); mov %%r13, 104(%2);"
                     "mov %%r14, 112(%2); mov %%r15, 120(%2); mov %%rsp, %1; lea 0(%%rip), %0; nop"
                     : "=&a"(registers->pc), "=&d"(registers->sp)
                     : "c"(registers->value)
                     : "memory");
    registers->known = 0xf048;
#else
    __asm__ volatile("stp x19, x20, [%2, 152]; stp x21, x22, [%2, 168]; stp x23, x24, [%2, 184];"
                     "stp x25, x26, [%2, 200]; stp x27, x28, [%2, 216]; stp x29, x30, [%2, 232];"
                     "mov %1, sp; adr %0, ."
                     : "=&r"(registers->pc), "=&r"(registers->sp)
                     : "r"(registers->value)
                     : "memory");
    registers->known = 0x7ff80000;
#endif
}

/* csamp must see a thread while it is alive, and read what cannot be copied while it is still. */
static bool must_wait(const struct process_state *state, const struct heap_record *sample)
{
    return sample->tid != announced_tid || !sample->stack_bytes || state->ring->needs_wait ||
           sample->flags & HEAP_MAY_BE_FILE;
}

static __attribute__((noinline)) bool append_record(struct process_state *state,
                                                    struct heap_record *record)
{
    struct heap_ring *ring = state->ring;
    struct heap_registers registers = {};
    bool is_sample = heap_record_is_sample(record);
    if (is_sample) {
        record->tid = (uint32_t)call_kernel(SYS_gettid, 0, 0, 0, 0, 0, 0);
        save_registers(&registers);
        record->stack_bytes = measure_stack(registers.sp);
        record->flags |= must_wait(state, record) ? HEAP_THREAD_WAITS : 0;
    }
    uint64_t size = heap_record_get_size(record), position;
    if (!reserve_bytes(state, size, is_sample ? SAMPLE_CAPACITY_BYTES : HEAP_RING_BYTES,
                       &position)) {
        ring->lost_sample_count += is_sample;
        ring->lost_free_count += !is_sample && record->kind != HEAP_SYNC;
        return false;
    }
    record->timeout_count = ring->timeout_count;
    if (is_reader_stalled(state))
        record->flags &= (uint8_t)~HEAP_THREAD_WAITS;
    copy_to_ring(ring, position, record, sizeof *record);
    if (is_sample) {
        uint64_t payload = position + sizeof *record;
        copy_to_ring(ring, payload, &registers, sizeof registers);
        copy_to_ring(ring, payload + sizeof registers, (const void *)registers.sp,
                     record->stack_bytes);
        state->has_samples = true;
        announced_tid = record->tid;
    }
    ring->words[position % HEAP_RING_BYTES / 8] = position ^ HEAP_COMMIT_MASK;
    if (record->flags & HEAP_THREAD_WAITS)
        wait_for_tail(state, position + size);
    else if (position / WAKE_THRESHOLD_BYTES != (position + size) / WAKE_THRESHOLD_BYTES)
        wake_reader(state);
    /* Prevents a tail call, which would remove the frame that the registers describe. */
    __asm__ volatile("" ::: "memory");
    return true;
}

bool write_record(struct process_state *state, struct heap_record record)
{
    /* A handler that blocks or calls longjmp would leave a reserved record uncommitted. */
    uint64_t saved_mask = block_signals();
    bool is_written = append_record(state, &record);
    restore_signals(saved_mask);
    return is_written;
}
