/* The shared-memory protocol between libcsamp and the recorder. libcsamp/library/abi.c pins its
 * layout.
 *
 * A recorded process creates a region of sealed shared memory and updates counters in it. The
 * recorder reads the region every few milliseconds, and once more after the process exits. The
 * process never blocks on a full ring and follows no pointer in the region. The recorder treats the
 * region as untrusted input.
 *
 * There are two ways to connect. At load time, the library tries the socket named after its own PID
 * or an ancestor's. A recorder that attaches later finds the library's rendezvous block and writes
 * a request to it. The library then sends the region's descriptor over the socket or, if the socket
 * is unreachable, stores the descriptor number in the rendezvous block.
 *
 * Every layout is the same for 32-bit and 64-bit processes. */
#ifndef CSAMP_COMMON_PROTOCOL_ZONES_H
#define CSAMP_COMMON_PROTOCOL_ZONES_H

#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/un.h>

constexpr uint32_t PROTOCOL_VERSION = 2;
constexpr uint64_t RENDEZVOUS_MAGIC = 0x6362706d61736389;
constexpr uint64_t REGION_MAGIC = 0x6772706d61736389;

constexpr uint32_t MAX_ZONE_THREADS = 4096;
constexpr uint32_t MAX_ZONES = 1U << 20;
constexpr uint32_t MAX_ZONE_DEPTH = 16384;
constexpr uint32_t MAX_ZONE_NAME_BYTES = 255;
constexpr uint32_t NAME_POOL_BYTES = 1U << 24;
constexpr uint32_t FRAME_RING_SPANS = 1U << 16;
constexpr uint32_t CALL_RING_SPANS = 1U << 19;
/* Leaves ring capacity for the calls that are open when the quota is reached. */
constexpr uint32_t CALL_QUOTA = 250000;
constexpr uint32_t INTERVAL_RING_COUNT = 16;
constexpr uint32_t INTERVAL_RING_SPANS = 1U << 17;

#define LOAD(object) __atomic_load_n(&(object), __ATOMIC_RELAXED)
#define STORE(object, value) __atomic_store_n(&(object), value, __ATOMIC_RELAXED)
#define LOAD_ACQUIRE(object) __atomic_load_n(&(object), __ATOMIC_ACQUIRE)
#define STORE_RELEASE(object, value) __atomic_store_n(&(object), value, __ATOMIC_RELEASE)
#define LOAD_AND_CLEAR(object) __atomic_exchange_n(&(object), 0, __ATOMIC_ACQ_REL)
#define FETCH_ADD(object, value) __atomic_fetch_add(&(object), value, __ATOMIC_RELAXED)
#define CACHE_ALIGNED __attribute__((aligned(64)))

/* Values of csamp_state_. Each greater value identifies one region. */
enum : uint32_t { LIBRARY_OFF, LIBRARY_NEEDS_REFRESH };

enum rejection_reason : uint32_t { REJECTION_NONE, REJECTION_BUSY, REJECTION_NO_RESOURCES };

union wide_pointer {
    void *pointer;
    uint64_t runtime_addr;
};

/* In the library's data segment. */
struct CACHE_ALIGNED rendezvous_block {
    uint64_t magic;
    uint32_t version;
    uint32_t requester_pid;   /* PID in the recorder's socket name; the library clears it */
    union wide_pointer self;  /* valid after relocation */
    union wide_pointer state; /* csamp_state_, which the recorder sets to LIBRARY_NEEDS_REFRESH */
    enum rejection_reason rejection_reason; /* why the last request produced no region */
    int32_t offered_fd;                     /* -1 if there is none */
};

/* One node of a thread's tree. A thread's root is its own parent. */
struct CACHE_ALIGNED shared_zone {
    uint64_t calls; /* begun */
    uint64_t clock; /* see zone_clock_get_ticks */
    /* Durations of the calls that ended since the recorder last cleared these; 0 if none. */
    uint64_t first_ticks, inverted_min_ticks, max_ticks;
    uint64_t function_addr; /* 0 for a named zone */
    uint32_t name_offset;
    uint32_t parent;
    uint32_t thread_plus_one; /* written last */
};

/* Returns the total ticks in `clock` at `now_ticks`. A clock is one word, so that updates are
 * atomic. It holds 2 * (ticks of ended calls), plus 1 - 2 * (start tick) while a call is open. */
static inline uint64_t zone_clock_get_ticks(uint64_t clock, uint64_t now_ticks)
{
    int64_t doubled = (int64_t)(clock & 1 ? clock - 1 + 2 * now_ticks : clock);
    return doubled < 0 ? 0 : (uint64_t)doubled / 2;
}

/* The recorder changes SLOT_ENDED to SLOT_FREE. The next thread in the slot reuses its tree. */
enum slot_state : uint32_t { SLOT_FREE, SLOT_LIVE, SLOT_ENDED };

struct CACHE_ALIGNED shared_thread {
    enum slot_state state;
    uint32_t tid; /* in the program's own PID namespace */
    uint32_t open_zone;
    char name[16];
    uint64_t acquired_ticks;       /* when this thread acquired the slot */
    uint64_t interval_start_ticks; /* when open_zone last changed; written before it */
};

/* A frame, a call or a zone interval. */
struct shared_span {
    uint64_t start_ticks, end_ticks;
    uint32_t zone;     /* for a frame, its thread's root */
    uint32_t sequence; /* 1 + the number of spans appended before it; written last */
};

/* A zone interval is a period in which a thread's open zone did not change. The recorder receives a
 * perf_event sample milliseconds late, and looks up its zone by timestamp. Only intervals long
 * enough to contain a sampling interrupt are stored, which bounds their rate. Slots are assigned to
 * the rings round-robin. */
struct CACHE_ALIGNED interval_ring {
    uint32_t count;
    struct shared_span spans[INTERVAL_RING_SPANS] __attribute__((aligned(8)));
};

enum zone_error {
    ZONE_ERROR_UNMATCHED_END,   /* an end with no begin */
    ZONE_ERROR_UNMATCHED_BEGIN, /* a begin with no end */
    ZONE_ERROR_OVERFLOW,        /* a call past the depth or node limit */
    ZONE_ERROR_UNCOUNTED,       /* a call for which no overflow node or thread slot was available */
    ZONE_ERROR_COUNT,
};

struct shared_zone_error {
    uint32_t count;
    uint32_t zone; /* of the latest occurrence */
};

struct shared_region {
    uint64_t magic;
    uint32_t version;
    uint32_t pid; /* in the program's own PID namespace */

    /* Written by the recorder: */
    uint32_t heartbeat; /* changes at each poll */
    uint32_t recorder_detached;
    uint32_t call_limit; /* a call that begins once call_count has reached this is not listed */
    uint32_t syncs_completed;
    uint32_t needs_intervals;

    /* Written by the program: */
    uint32_t abandoned; /* the library considers the recorder dead */
    uint32_t thread_count;
    uint32_t zone_count;      /* initialized zones; uninitialized ones may lie between them */
    uint32_t syncs_requested; /* number of requests to poll the region now */
    struct shared_zone_error errors[ZONE_ERROR_COUNT];
    uint32_t frame_count, call_count;

    struct shared_thread threads[MAX_ZONE_THREADS];
    struct shared_zone zones[MAX_ZONES];
    struct shared_span frames[FRAME_RING_SPANS], calls[CALL_RING_SPANS];
    struct interval_ring intervals[INTERVAL_RING_COUNT];
    char names[NAME_POOL_BYTES];
};

/* Copies the name at `offset`. Safe for any region contents and under concurrent writes. */
static inline void region_copy_name(const struct shared_region *region, uint32_t offset,
                                    char name[MAX_ZONE_NAME_BYTES + 1])
{
    size_t length = 0;
    while (length < MAX_ZONE_NAME_BYTES &&
           (name[length] = LOAD(region->names[(offset + length) % NAME_POOL_BYTES])))
        length++;
    name[length] = 0;
}

/* Fills in the abstract `address` of the recorder of `pid` and its descendants, and returns its
 * size. */
static inline socklen_t zone_server_get_address(uint32_t pid, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){AF_UNIX, "\0csamp-zones-"};
    char *next = address->sun_path + sizeof "csamp-zones-";
    for (int shift = 28; shift >= 0; shift -= 4)
        *next++ = "0123456789abcdef"[pid >> shift & 15];
    return (socklen_t)(next - (char *)address);
}

/* A message of one byte and one descriptor. */
struct descriptor_message {
    struct msghdr header;
    struct iovec vector;
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    char byte;
};

static inline void descriptor_message_init(struct descriptor_message *message)
{
    *message = (struct descriptor_message){.vector = {&message->byte, 1}};
    message->header = (struct msghdr){.msg_iov = &message->vector,
                                      .msg_iovlen = 1,
                                      .msg_control = message->control,
                                      .msg_controllen = CMSG_LEN(sizeof(int))};
}

#endif
