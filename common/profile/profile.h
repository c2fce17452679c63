/* A profile in memory: the interned tables that its samples refer to. The recorder fills one, the
 * symbolizer adds names to one, and the reader merges any number of files into one.
 *
 * An ID is an index into its table. Row 0 of each table is zeroed and means "none". A row refers
 * only to earlier rows of its own table, so one pass in order visits parents first. */
#ifndef CSAMP_COMMON_PROFILE_PROFILE_H
#define CSAMP_COMMON_PROFILE_PROFILE_H

#include "common/base/string_pool.h"

constexpr int MAX_STACK_DEPTH = 65536; /* also limits zones */
constexpr int MAX_INLINE_DEPTH = 256;

typedef uint32_t module_id, location_id, stack_id, thread_id, function_id, source_location_id,
    zone_id;

/* The values of these enums are stored in files. */
enum module_kind : uint32_t {
    MODULE_MARKER,  /* not code: its path is its name, such as [truncated] */
    MODULE_ELF,     /* addresses are link-time ones; the vDSO's path is [vdso] */
    MODULE_JIT,     /* addresses are run-time ones; the path is that of the perf map */
    MODULE_PE,      /* addresses are link-time ones */
    MODULE_CLASSIC, /* the unnamed executable of a classic file; addresses have 28 bits */
};

enum module_role : uint32_t {
    ROLE_NONE,
    ROLE_SCRIPT,      /* MODULE_JIT: the path is that of a script, and addresses are line numbers */
    ROLE_INTERPRETER, /* it has only an interpreter's code */
    ROLE_INTERPRETER_HOST, /* it has an interpreter's code and a program's */
};

enum name_quality : uint32_t {
    NAMES_UNRESOLVED,
    NAMES_FILE_MISSING, /* deleted, modified or damaged */
    NAMES_EXPORTS_ONLY, /* stripped */
    NAMES_SYMBOLS,
    NAMES_LINES,
};

enum note_kind : uint32_t {
    NOTE_UNCLASSIFIED, /* the file has no kind column; see note_migration.h */
    NOTE_RECORDING,    /* applies to the entire recording */
    NOTE_PROCESS,      /* applies to one process */
    NOTE_CALL_LIMIT,   /* one process exceeded the limit on stored calls; only --calls shows it */
};

enum sample_state : uint32_t { STATE_RUNNING, STATE_BLOCKED, STATE_RUNQUEUE };

#define MARKER_TRUNCATED "[truncated]" /* the root of a stack whose walk failed */
#define MARKER_KERNEL "[kernel]"       /* kernel time that is not attributed to a sample */
#define MARKER_UNSAMPLED "[unsampled]" /* CPU time of a thread that was never sampled */
#define MARKER_OUTSIDE "[outside]"     /* bucket 0 of a classic file */

/* Separates the names in function.name if the linker folded several functions into one. */
#define FOLDED_NAME_SEPARATOR " | "

struct module {
    string_id path;
    string_id build_id; /* lower-case hexadecimal */
    enum module_kind kind;
    uint32_t jit_pid; /* 0 unless MODULE_JIT */
    /* These identify a file that has no build ID. For MODULE_JIT, mtime_ns is when the process
     * started, so an older file is not its own. Otherwise 0. */
    uint64_t file_size, mtime_ns;
    string_id jitdump_path; /* 0 unless MODULE_JIT */
    /* Not part of the key: */
    uint32_t owner_uid; /* of a process that mapped it */
    enum name_quality names;
    enum module_role role;
};

/* A code version tells which generated code was at an address when it was sampled. */
enum code_version_kind : uint8_t {
    CODE_VERSION_TIME,     /* a time on the monotonic clock, to compare with those of a jitdump */
    CODE_VERSION_MAP_SIZE, /* the number of bytes of the perf map that had been written */
};

static inline uint64_t make_code_version(enum code_version_kind kind, uint64_t position)
{
    return position << 1 | kind;
}

static inline enum code_version_kind get_code_version_kind(uint64_t code_version)
{
    return (enum code_version_kind)(code_version & 1);
}

/* One bucket of the histogram, or a call site. A caller's address already points into its call
 * instruction, so every address is symbolized without adjustment. */
struct location {
    uint64_t address;
    uint64_t code_version; /* 0 unless MODULE_JIT, and if it is unknown */
    module_id module;
    source_location_id source_location; /* not part of the key; 0 until it is symbolized */
};

/* A stack is identified by its innermost node. */
struct stack_node {
    stack_id parent; /* the caller */
    location_id location;
    uint32_t depth; /* derived; 1 for a root */
};

struct thread {
    uint32_t pid, tid;
    uint32_t serial;    /* distinguishes threads that had the same IDs */
    uint32_t recording; /* index in profile.recordings; set by the reader */
    /* Not part of the key: */
    string_id name, process_name;
    string_id process_title; /* 0 unless the process has overwritten its arguments */
};

struct function {
    uint64_t start; /* 0 for an inlined function */
    module_id module;
    string_id name;   /* fully qualified and demangled */
    string_id file;   /* where it is declared */
    uint32_t unnamed; /* 1 if the name is only module+0xSTART */
};

/* A source line in a function. */
struct source_location {
    function_id function;
    string_id file;
    uint32_t line;
    source_location_id inlined_at; /* 0 in the binary's real function */
    uint32_t depth;                /* derived; 1 in the real function */
};

/* One node of a thread's tree of zones. It has a name, or the location of a counted function. */
struct zone {
    thread_id thread;
    zone_id parent;
    string_id name;
    location_id location;
    uint32_t depth; /* derived */
};

/* In the rows below, time_ns is the monotonic clock while recording. After reading, it counts
 * from the start of the row's recording. Files store it in microseconds. */

/* A sample of a running thread, or an interval during which a thread waited. */
struct sample {
    uint64_t time_ns; /* the start of a wait */
    union {
        uint64_t weight_ns; /* its share of the thread's CPU time, or the length of a wait */
        uint64_t weight;    /* in a report, where it can also be bytes or faults */
    };
    thread_id thread;
    stack_id stack;
    zone_id zone;
    uint32_t count; /* ticks: 0 for waits and unattributed time; a classic bucket's count */
    enum sample_state state;
    string_id system_call; /* of a blocked thread */
    thread_id lock_holder; /* owner of the mutex that the thread is blocked on */
};

/* What can have ended a wait. The values are stored in files. */
enum wakeup_source : uint32_t {
    WAKEUP_UNKNOWN,     /* a thread of any process, or an external event */
    WAKEUP_TIMER,       /* a sleep or a timeout */
    WAKEUP_DEVICE,      /* file or terminal I/O, or a page fault */
    WAKEUP_OWN_PROCESS, /* a private futex */
    WAKEUP_OWNER,       /* wakers[0], which held the mutex or was joined */
};

enum waker_evidence : uint32_t {
    WAKER_WAS_RUNNING = 1, /* at the wake-up; without this flag, shortly before it */
    WAKER_BLOCKED = 2,     /* it blocked right after the wake-up */
};

constexpr int MAX_WAKERS = 4;

/* The end of a blocked wait. */
struct wakeup {
    uint64_t time_ns;        /* when the thread ran again */
    uint64_t duration_ns;    /* since it blocked */
    uint64_t queued_ns;      /* upper bound of the part of duration_ns after the wake-up */
    uint64_t uncertainty_ns; /* of time_ns; 0 if it is from a context-switch record */
    uint32_t resource;       /* a hash of the futex or descriptor that it waited on, or 0 */
    thread_id thread;
    enum wakeup_source source;
    thread_id wakers[MAX_WAKERS];  /* candidates, followed by zeros */
    uint32_t evidence[MAX_WAKERS]; /* enum waker_evidence */
};

/* The increase of a thread's kernel counters during one frame. */
struct frame_usage {
    uint64_t cpu_ns, kernel_ns; /* cpu_ns includes kernel_ns */
    uint64_t page_faults;       /* minor and major */
    uint32_t is_measured;       /* if 0, the other members are unknown */
};

struct frame {
    uint64_t time_ns, duration_ns;
    thread_id thread;
    struct frame_usage usage;
};

/* The calls of one zone that ended since its previous row. */
struct zone_total {
    uint64_t time_ns;
    uint64_t calls, total_ns, first_ns, min_ns, max_ns;
    zone_id zone;
    uint64_t span_ns; /* of the interval whose midpoint is time_ns; 0 if it was not recorded */
};

/* One call of a counted function. */
struct call {
    uint64_t time_ns, duration_ns;
    zone_id zone;
};

/* Why an allocation stopped being live. The first three values are stored in files. */
enum allocation_ending : uint32_t {
    ALLOCATION_FREED,
    ALLOCATION_PROCESS_EXITED, /* never freed: its process exited or called exec */
    ALLOCATION_NEVER_LIVE,     /* it sums blocks that were not live together: no part of a peak */
    ALLOCATION_LIVE,           /* at the end of its file */
    ALLOCATION_CONTINUED,      /* at the end of its file, and a later file carries it */
};

/* A sampled heap allocation. It is live from time_ns to end_ns. */
struct allocation {
    uint64_t time_ns;
    uint64_t id;           /* the same in every epoch and file that has the allocation */
    uint64_t size;         /* requested bytes */
    uint64_t weight_bytes; /* size divided by the probability of being sampled */
    thread_id thread;
    stack_id stack;
    /* If 1, it was allocated before time_ns, so it adds to live bytes but not to allocated bytes.
     */
    uint32_t is_carried;
    /* Set by the reader: */
    enum allocation_ending ending;
    uint64_t end_ns; /* not less than time_ns; UINT64_MAX if it is live at the end of its file */
};

/* About 512 KiB of small pages. A prime does not resonate with the sizes of a program's buffers. */
constexpr uint64_t FAULTS_PER_SAMPLE = 127;

/* A sample that represents `count` page faults. A row of [unsampled] may have any number. */
struct page_fault {
    uint64_t time_ns, count;
    thread_id thread;
    stack_id stack;
};

/* A message about the recording, which reports display. */
struct note {
    string_id text; /* the complete message */
    enum note_kind kind;
    /* Both 0 for NOTE_RECORDING: */
    string_id subject; /* the name of the process */
    string_id reason;  /* the end of `text`, which is the same for all processes with this cause */
};

/* Sampling statistics for a span of the recording. All members except time_ns are additive. */
struct health {
    uint64_t time_ns; /* when the span ended */
    uint64_t span_ns;
    uint64_t samples;
    uint64_t lost;      /* samples that were due but not taken */
    uint64_t truncated; /* samples whose walk failed */
    uint64_t pause_ns;  /* total time that threads were stopped */
    uint64_t cpu_ns;    /* of the target */
};

enum recording_flags : uint32_t {
    RECORDED_STACKS = 1,
    RECORDED_WALL = 2, /* --wall: the waits of all threads are recorded */
    RECORDED_HEAP = 4,
    RECORDED_PAGE_FAULTS = 8,
};

enum recording_ending { ENDING_COMPLETE, ENDING_LIVE, ENDING_TRUNCATED, ENDING_DAMAGED };

/* One file. */
struct recording {
    uint64_t start_ns; /* on the monotonic clock */
    uint64_t start_unix_ns;
    uint64_t period_ns;
    uint32_t bucket_bytes; /* 0 for exact addresses */
    uint32_t flags;        /* enum recording_flags */
    string_id command, engine;
    /* Set by the reader: */
    string_id path;
    enum recording_ending ending;
    uint64_t duration_ns;
    uint64_t valid_bytes; /* length of the valid prefix of the file */
    bool classic;         /* it has no clock: a sample weighs one nominal period */
    bool named;           /* it has been symbolized */
};

struct profile {
    struct string_pool strings;
    TABLE_KEYED_BEFORE(struct module, owner_uid) modules;
    TABLE_KEYED_BEFORE(struct location, source_location) locations;
    TABLE_KEYED_BEFORE(struct stack_node, depth) stacks;
    TABLE_KEYED_BEFORE(struct thread, name) threads;
    TABLE(struct function, sizeof(struct function)) functions;
    TABLE_KEYED_BEFORE(struct source_location, depth) source_locations;
    TABLE_KEYED_BEFORE(struct zone, depth) zones;
    /* Filled by the reader. Samples, calls and zone totals stay in the files: see reader.h. */
    ARRAY(struct recording) recordings;
    ARRAY(struct frame) frames;
    ARRAY(struct note) notes;
    struct health health;
    ARRAY(struct pr0f_source *) sources;
};

void profile_init(struct profile *profile);
void profile_deinit(struct profile *profile);

static inline string_id profile_add_string(struct profile *profile, const char *text)
{
    return string_pool_add(&profile->strings, text);
}

static inline const char *profile_get_string(const struct profile *profile, string_id id)
{
    return string_pool_get(&profile->strings, id);
}

/* Returns the module of the innermost frame of `stack`. */
static inline module_id profile_get_stack_module(const struct profile *profile, stack_id stack)
{
    return profile->locations.items[profile->stacks.items[stack].location].module;
}

/* Each returns the ID of the row with the given key, and adds the row if it is new. */
module_id profile_add_module(struct profile *profile, struct module module);
location_id profile_add_location(struct profile *profile, module_id module, uint64_t address);
location_id profile_add_versioned_location(struct profile *profile, module_id module,
                                           uint64_t address, uint64_t code_version);
location_id profile_add_marker(struct profile *profile, const char *name);
stack_id profile_add_stack(struct profile *profile, stack_id parent, location_id location);
thread_id profile_add_thread(struct profile *profile, struct thread thread);
function_id profile_add_function(struct profile *profile, struct function function);
source_location_id profile_add_source_location(struct profile *profile,
                                               struct source_location source_location);
zone_id profile_add_zone(struct profile *profile, struct zone zone);

void health_add(struct health *sum, const struct health *span);

#endif
