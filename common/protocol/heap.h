/* The protocol between the heap hook and csamp.
 *
 * After each exec and fork, the hook connects to the abstract socket that HEAP_SOCKET_VARIABLE
 * names, and receives two sealed memfds: the control block, which all processes share, and a ring
 * of its own. Any thread of the process appends records to the ring, and csamp consumes them. */
#ifndef CSAMP_COMMON_PROTOCOL_HEAP_H
#define CSAMP_COMMON_PROTOCOL_HEAP_H

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>

/* Its value is UID:NAME, where UID is the user of the listener. */
#define HEAP_SOCKET_VARIABLE "CSAMP_HEAP_SOCKET"
#define HEAP_HOOK_FILE_NAME "libcsamp-heap.so"

constexpr uint8_t HEAP_PROTOCOL_VERSION = 1;
constexpr uint64_t HEAP_RING_BYTES = UINT64_C(2) << 20;
constexpr uint32_t HEAP_MAX_STACK_BYTES = 64U << 10;
constexpr uint32_t HEAP_REGISTER_COUNT = 32;
/* Makes it unlikely that stale bytes of a stack look like a committed record. */
constexpr uint64_t HEAP_COMMIT_MASK = 0xc5a3'9e37'79b9'7f4b;

enum heap_descriptor { HEAP_CONTROL_FD, HEAP_RING_FD, HEAP_FD_COUNT };

struct heap_control {
    /* A robust futex with the ID of the reader thread. Its FUTEX_TID_MASK bits are 0 while csamp is
     * not sampling, and the kernel clears them if csamp is killed. */
    _Atomic uint32_t reader_tid;
    _Atomic uint32_t wake_count; /* the futex on which the reader sleeps */
};

enum heap_record_kind : uint8_t {
    HEAP_BLOCK,    /* a sample of malloc or a relative */
    HEAP_MAPPING,  /* a sample of mmap or mremap */
    HEAP_FREE,     /* of the sampled block `key` */
    HEAP_UNMAP,    /* of any range; it applies to the mappings that were sampled before time_ns */
    HEAP_DEFERRED, /* csamp makes it from a struct deferred_block */
    HEAP_SKIPPED,  /* csamp makes it from heap_ring.skipped_bytes[key] */
    HEAP_SYNC,     /* the thread waits until the earlier records have been unwound */
    HEAP_KIND_COUNT,
};

enum heap_record_flags : uint8_t {
    HEAP_THREAD_WAITS = 1,  /* until the record is consumed, or heap_ring.timeout_count changes */
    HEAP_MAY_BE_FILE = 2,   /* from mremap, which does not tell whether a mapping is anonymous */
    HEAP_CODE_UNLOADED = 4, /* dlclose has returned */
};

/* A sample is followed by a struct heap_registers and stack_bytes of stack. That payload may wrap
 * around the end of the ring. */
struct heap_record {
    uint64_t commit; /* the record's position ^ HEAP_COMMIT_MASK; it is written last */
    uint64_t time_ns;
    uint64_t key; /* a number that identifies the block, or the start address of the range */
    uint64_t size, weight_bytes;
    uint64_t skipped_bytes; /* weight of the earlier samples of this call site that were skipped */
    uint32_t tid;           /* in the process's PID namespace */
    uint32_t stack_bytes;
    uint32_t timeout_count; /* of the ring, when the record was written */
    enum heap_record_kind kind;
    uint8_t flags; /* enum heap_record_flags */
};

static_assert(sizeof(struct heap_record) == 64 && HEAP_RING_BYTES % 64 == 0);

/* Of a frame in the hook. */
struct heap_registers {
    uint64_t pc, sp;
    uint64_t known; /* bit n is set if value[n] is valid */
    uint64_t padding;
    uint64_t value[HEAP_REGISTER_COUNT]; /* by DWARF number */
};

/* A block's key is a serial number, then these flags, then the index of its call site. */
constexpr uint32_t HEAP_SITE_BITS = 10;
constexpr uint32_t HEAP_SITE_COUNT = 1U << HEAP_SITE_BITS;
constexpr uint64_t HEAP_KEY_OWNS_SITE = HEAP_SITE_COUNT;
constexpr uint64_t HEAP_KEY_IS_DEFERRED = HEAP_KEY_OWNS_SITE << 1;
constexpr uint64_t HEAP_KEY_SERIAL_UNIT = HEAP_KEY_IS_DEFERRED << 1;
constexpr uint32_t HEAP_DEFERRED_COUNT = 64;
constexpr uint64_t HEAP_KEY_BUSY = 1;

static inline uint32_t heap_key_get_site(uint64_t key)
{
    return (uint32_t)(key % HEAP_SITE_COUNT);
}

/* A live block whose sample was skipped. Whoever first exchanges `key` for 0 removes it: the hook
 * when the block is freed, or csamp, which then records it with the latest stack of its call site.
 * `key` is HEAP_KEY_BUSY while the other members are written. */
struct deferred_block {
    _Atomic uint64_t key, time_ns, size, weight_bytes;
};

/* Positions count bytes, and only increase. */
struct heap_ring {
    /* Written by the hook: */
    _Atomic uint64_t head; /* the end of the reserved records */
    _Atomic uint64_t lost_sample_count, lost_free_count;
    _Atomic uint32_t waiter_count, timeout_count;
    _Atomic uint32_t has_private_allocator; /* the executable defines malloc */
    /* Written by csamp: */
    _Atomic uint64_t tail;       /* its low half is the futex on which threads wait */
    _Atomic uint32_t needs_wait; /* every sample must have HEAP_THREAD_WAITS */
    /* Written by both: */
    _Atomic uint32_t has_skipped_bytes;
    alignas(64) struct deferred_block deferred[HEAP_DEFERRED_COUNT];
    /* The weight of each call site's skipped samples, until its next sample or csamp takes it. */
    _Atomic uint64_t skipped_bytes[HEAP_SITE_COUNT];
    union {
        alignas(64) uint8_t bytes[HEAP_RING_BYTES];
        _Atomic uint64_t words[HEAP_RING_BYTES / 8]; /* for heap_record.commit */
    };
};

static inline bool heap_record_is_sample(const struct heap_record *record)
{
    return record->kind == HEAP_BLOCK || record->kind == HEAP_MAPPING;
}

/* Returns the bytes that `record` occupies in the ring, with its payload. */
static inline uint64_t heap_record_get_size(const struct heap_record *record)
{
    uint64_t payload_bytes =
        heap_record_is_sample(record) ? sizeof(struct heap_registers) + record->stack_bytes : 0;
    return (payload_bytes + 2 * sizeof *record - 1) / sizeof *record * sizeof *record;
}

/* The only message on the socket: the protocol version and the descriptors. */
struct heap_message {
    struct msghdr header;
    struct iovec data;
    uint8_t version;
    alignas(struct cmsghdr) char rights[CMSG_SPACE(HEAP_FD_COUNT * sizeof(int))];
};

static inline void heap_message_init(struct heap_message *message)
{
    *message = (struct heap_message){.header = {.msg_iov = &message->data,
                                                .msg_iovlen = 1,
                                                .msg_control = message->rights,
                                                .msg_controllen = sizeof message->rights},
                                     .data = {&message->version, sizeof message->version}};
}

#endif
