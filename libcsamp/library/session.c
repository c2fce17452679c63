/* Starts and ends sessions, assigns thread slots, and handles fork and exit. */
#include "libcsamp/library/library.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

constexpr uint32_t CHECK_INTERVAL_MS = 50;
constexpr uint32_t MAX_IGNORED_ENDS = 64;

/* Not LIBRARY_OFF, because a zone may be entered before the library's constructor runs. */
uint32_t csamp_state_ = LIBRARY_NEEDS_REFRESH;

static struct thread_state without_session, within_library;
FAST_TLS struct thread_state *this_thread = &without_session;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_key_t exit_key;
static struct session *current;
static uint32_t last_state = LIBRARY_NEEDS_REFRESH;
static bool is_initialized, stats_enabled;
/* Whether zones may have begun that no session of this process saw. */
static bool missed_zones;

bool critical_section_enter(struct critical_section *section)
{
    if (this_thread == &within_library)
        return false;
    *section = (struct critical_section){.thread = this_thread, .caller = caller_state_save()};
    this_thread = &within_library;
    pthread_mutex_lock(&lock);
    return true;
}

void critical_section_leave(struct critical_section *section)
{
    pthread_mutex_unlock(&lock);
    caller_state_restore(&section->caller);
    this_thread = section->thread;
}

static void *map_private_memory(size_t size)
{
    void *memory = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return nullptr;
    madvise(memory, size, MADV_DONTDUMP);
    madvise(memory, size, MADV_NOHUGEPAGE);
    return memory;
}

static void session_release(struct session *session)
{
    if (--session->reference_count)
        return;
    if (session->region)
        munmap(session->region, sizeof *session->region);
    munmap(session, sizeof *session);
}

static void session_end(void)
{
    if (!current)
        return;
    connection_close_offered_fd();
    session_release(current);
    current = nullptr;
}

static void session_begin(uint32_t server_id)
{
    session_end();
    if (!(current = map_private_memory(sizeof *current)))
        return;
    current->reference_count = 1;
    current->state = ++last_state;
    current->began_late = missed_zones;
    missed_zones = true;
    current->region = server_id ? connection_create_region(&current->connection, server_id)
                                : map_private_memory(sizeof *current->region);
    if (!current->region)
        session_end();
}

static void thread_unbind(struct critical_section *section)
{
    if (section->thread->session)
        session_release(section->thread->session);
    section->thread = &without_session;
}

static void handle_thread_exit(void *)
{
    struct critical_section section;
    if (!this_thread->session || !critical_section_enter(&section))
        return;
    struct thread_state *thread = section.thread;
    close_nested_zones(thread, thread->root);
    prctl(PR_GET_NAME, thread->shared->name);
    STORE_RELEASE(thread->shared->state,
                  thread->session->connection.server_id ? SLOT_ENDED : SLOT_FREE);
    thread->state = LIBRARY_OFF;
    thread_unbind(&section);
    critical_section_leave(&section);
}

/* The child inherits its parent's shared region, and must unmap it before its first zone. */
static void reset_child_state(void)
{
    int saved_errno = errno;
    uint32_t server_id = current ? current->connection.server_id : 0;
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    rendezvous.rejection_reason = REJECTION_NONE;
    this_thread = &without_session;
    if (current) {
        current->reference_count = 1;
        session_end();
        missed_zones = true;
    }
    if (server_id)
        rendezvous.requester_pid = server_id;
    STORE(csamp_state_,
          rendezvous.requester_pid || stats_enabled ? LIBRARY_NEEDS_REFRESH : LIBRARY_OFF);
    errno = saved_errno;
}

static FAST_TLS struct critical_section *fork_section;

static void handle_fork_prepare(void)
{
    static struct critical_section saved_section;
    struct critical_section section;
    fork_section = critical_section_enter(&section) ? &saved_section : nullptr;
    if (fork_section)
        saved_section = section;
}

static void handle_fork_parent(void)
{
    if (fork_section) {
        struct critical_section section = *fork_section;
        section.caller.error_number = errno;
        critical_section_leave(&section);
    }
}

static void handle_fork_child(void)
{
    handle_fork_parent();
    reset_child_state();
}

static void init_library_once(void)
{
    if (is_initialized)
        return;
    is_initialized = true;
    pthread_key_create(&exit_key, handle_thread_exit);
    pthread_atfork(handle_fork_prepare, handle_fork_parent, handle_fork_child);
    connection_find_recorder();
}

struct session *session_get_current(void)
{
    init_library_once();
    if (current && current->connection.server_id &&
        !connection_is_alive(&current->connection, current->region))
        session_end();
    bool recorded = current && current->connection.server_id;
    uint32_t server_id = LOAD_AND_CLEAR(rendezvous.requester_pid);
    if (!recorded && server_id)
        session_begin(server_id);
    else if (!recorded && !stats_enabled)
        session_end();
    if (server_id)
        STORE(rendezvous.rejection_reason, recorded  ? REJECTION_BUSY
                                           : current ? REJECTION_NONE
                                                     : REJECTION_NO_RESOURCES);
    if (!current && stats_enabled)
        session_begin(0);
    missed_zones = true;
    uint32_t state = current ? current->state : LIBRARY_OFF;
    if (LOAD(csamp_state_) != state)
        STORE(csamp_state_, state);
    return current;
}

void session_set_stats_enabled(bool is_enabled)
{
    stats_enabled = is_enabled;
    STORE(csamp_state_, LIBRARY_NEEDS_REFRESH);
}

static struct thread_state *acquire_thread_slot(struct session *session)
{
    for (uint32_t i = 0; i < session->thread_count; i++)
        if (session->threads[i].state == LIBRARY_OFF &&
            LOAD_ACQUIRE(session->threads[i].shared->state) == SLOT_FREE)
            return &session->threads[i];
    if (session->thread_count == MAX_ZONE_THREADS)
        return nullptr;
    struct thread_state *thread = &session->threads[session->thread_count];
    thread->session = session;
    thread->shared = &session->region->threads[session->thread_count];
    thread->intervals = &session->region->intervals[session->thread_count % INTERVAL_RING_COUNT];
    STORE_RELEASE(session->region->thread_count, session->thread_count + 1);
    if (!(thread->root = node_add_root(thread)))
        return nullptr;
    session->thread_count++;
    return thread;
}

static void thread_bind(struct critical_section *section, struct session *session)
{
    struct thread_state *thread = acquire_thread_slot(session);
    if (!thread) {
        FETCH_ADD(session->region->errors[ZONE_ERROR_UNCOUNTED].count, 1);
        return;
    }
    session->reference_count++;
    thread->state = session->state;
    thread->open = thread->root;
    thread->frame_start_ticks = 0;
    thread->ignorable_end_count = session->began_late ? MAX_IGNORED_ENDS : 0;
    thread->shared->tid = (uint32_t)syscall(SYS_gettid);
    thread->shared->acquired_ticks = thread->shared->interval_start_ticks = read_ticks();
    thread->shared->open_zone = thread->root->index;
    prctl(PR_GET_NAME, thread->shared->name);
    STORE_RELEASE(thread->shared->state, SLOT_LIVE);
    pthread_setspecific(exit_key, thread);
    section->thread = thread;
}

struct thread_state *thread_refresh(void)
{
    struct critical_section section;
    if (LOAD(csamp_state_) == LIBRARY_OFF || !critical_section_enter(&section))
        return nullptr;
    struct session *session = session_get_current();
    if (section.thread->session != session) {
        thread_unbind(&section);
        if (session)
            thread_bind(&section, session);
    }
    struct thread_state *thread = section.thread->session ? section.thread : nullptr;
    if (thread)
        thread->next_check_ticks = read_ticks() + CHECK_INTERVAL_MS * APPROXIMATE_TICKS_PER_MS;
    critical_section_leave(&section);
    return thread;
}

/* Searches for a recorder before the program can enter a sandbox. The region is created at the
 * first zone or frame, which most programs under the frame hook never reach. */
[[gnu::constructor]] static void load_library(void)
{
    struct critical_section section;
    if (!critical_section_enter(&section))
        return;
    init_library_once();
    if (!current && !stats_enabled && !LOAD(rendezvous.requester_pid)) {
        missed_zones = true;
        STORE(csamp_state_, LIBRARY_OFF);
    }
    critical_section_leave(&section);
}

[[gnu::destructor]] static void unload_library(void)
{
    struct thread_state *thread = this_thread;
    if (!thread->session)
        return;
    close_nested_zones(thread, thread->root);
    /* The recorder can map an address to a file only while the process is alive. */
    if (LOAD(thread->session->has_functions))
        sync_with_recorder();
}
