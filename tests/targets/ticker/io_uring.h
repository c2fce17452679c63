/* A minimal io_uring, for targets that wait on one. */
#pragma once

#include "interruptions.h"

#include <linux/io_uring.h>

static int ring_fd;
static struct io_uring_params ring_layout;
static char *ring_memory;
static struct io_uring_sqe *ring_entry;

static inline atomic_uint *ring_get_word(unsigned offset)
{
    return (atomic_uint *)(ring_memory + offset);
}

static inline void ring_init(void)
{
    ring_layout = (struct io_uring_params){.flags = IORING_SETUP_CQSIZE, .cq_entries = 8};
    REQUIRE_OR_SKIP((ring_fd = (int)syscall(SYS_io_uring_setup, 1, &ring_layout)) >= 0);
    REQUIRE_OR_SKIP(ring_layout.features & IORING_FEAT_EXT_ARG);
    int access = PROT_READ | PROT_WRITE;
    ring_memory = mmap(NULL, 4096, access, MAP_SHARED, ring_fd, IORING_OFF_SQ_RING);
    ring_entry = mmap(NULL, sizeof *ring_entry, access, MAP_SHARED, ring_fd, IORING_OFF_SQES);
    CHECK(ring_memory != MAP_FAILED && ring_entry != MAP_FAILED);
}

static inline void ring_queue_request(struct io_uring_sqe request)
{
    *ring_entry = request;
    ++*ring_get_word(ring_layout.sq_off.tail);
}

/* Submits `submit_count` requests and waits for `min_complete` completions. Consumes the available
 * completions and returns their count, or -1. */
static inline long ring_submit_and_wait(unsigned submit_count, unsigned min_complete,
                                        int64_t timeout_ns)
{
    int64_t timeout[2] = {timeout_ns / SECOND, timeout_ns % SECOND};
    struct io_uring_getevents_arg arguments = {.ts = (uintptr_t)timeout};
    unsigned flags = IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG;
    long result = syscall(SYS_io_uring_enter, ring_fd, submit_count, min_complete, flags,
                          &arguments, sizeof arguments);
    if (result < 0)
        return result;
    CHECK(result == (long)submit_count);
    if (!min_complete)
        return 0;
    unsigned ready =
        *ring_get_word(ring_layout.cq_off.tail) - *ring_get_word(ring_layout.cq_off.head);
    *ring_get_word(ring_layout.cq_off.head) += ready;
    return ready;
}
