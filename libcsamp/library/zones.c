/* Enters and leaves zones and instrumented functions. These are the hot paths. */
#include "libcsamp/library/library.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* About 0.33 us, which is shorter than any sampling interrupt. */
#define MIN_INTERVAL_TICKS ((int64_t)(APPROXIMATE_TICKS_PER_MS / 3000))

/* Its address is the handle of every zone past the limits. */
static const char overflow_handle;

ALWAYS_INLINE void set_open_node(struct thread_state *thread, struct node *node, uint64_t now_ticks)
{
    struct shared_thread *shared = thread->shared;
    uint64_t since_ticks = LOAD(shared->interval_start_ticks);
    if (UNLIKELY((int64_t)(now_ticks - since_ticks) > MIN_INTERVAL_TICKS) &&
        LOAD(thread->session->region->needs_intervals))
        span_append(thread->intervals->spans, INTERVAL_RING_SPANS, &thread->intervals->count,
                    (struct shared_span){since_ticks, now_ticks, LOAD(shared->open_zone), 0});
    thread->open = node;
    STORE_RELEASE(shared->interval_start_ticks, now_ticks);
    STORE_RELEASE(shared->open_zone, node->index);
}

ALWAYS_INLINE void open_node(struct thread_state *thread, struct node *node, uint64_t now_ticks)
{
    struct shared_zone *shared = node->shared;
    node->start_ticks = now_ticks;
    STORE(shared->calls, shared->calls + 1);
    STORE(shared->clock, shared->clock + 1 - 2 * now_ticks);
    set_open_node(thread, node, now_ticks);
}

ALWAYS_INLINE void close_node(struct thread_state *thread, struct node *node, uint64_t now_ticks)
{
    struct shared_zone *shared = node->shared;
    /* The cycle counters of two CPUs may differ slightly. */
    if (UNLIKELY(now_ticks <= node->start_ticks))
        now_ticks = node->start_ticks + 1;
    uint64_t ticks = now_ticks - node->start_ticks;
    STORE(shared->clock, shared->clock - 1 + 2 * now_ticks);
    if (UNLIKELY(ticks > LOAD(shared->max_ticks)))
        STORE(shared->max_ticks, ticks);
    if (UNLIKELY(~ticks > LOAD(shared->inverted_min_ticks))) {
        if (!LOAD(shared->first_ticks))
            STORE(shared->first_ticks, ticks);
        STORE(shared->inverted_min_ticks, ~ticks);
    }
    set_open_node(thread, node->parent, now_ticks);
}

ALWAYS_INLINE void check_call_quota(const struct thread_state *thread, struct node *node)
{
    const struct shared_region *region = thread->session->region;
    node->is_call_logged = (int32_t)(LOAD(region->call_limit) - LOAD(region->call_count)) > 0;
}

ALWAYS_INLINE void close_function(struct thread_state *thread, struct node *node,
                                  uint64_t now_ticks)
{
    if (UNLIKELY(node->is_call_logged)) {
        struct shared_region *region = thread->session->region;
        span_append(region->calls, CALL_RING_SPANS, &region->call_count,
                    (struct shared_span){node->start_ticks, now_ticks, node->index, 0});
    }
    close_node(thread, node, now_ticks);
}

static uint64_t hash_name(const char *name)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; name[i] && i < MAX_ZONE_NAME_BYTES; i++)
        hash = (hash ^ (uint8_t)name[i]) * UINT64_C(0x100000001b3);
    return hash & ~KEY_KIND_MASK;
}

static void enter_overflow(struct thread_state *thread, uint64_t key, const char *name)
{
    if (!thread->overflow_depth++) {
        thread->open_before_overflow = thread->open;
        thread->overflow.key = KEY_INTERNAL;
        thread->open = &thread->overflow;
    }
    struct node *node = node_get_overflow_child(thread, key, name);
    if (node)
        STORE(node->shared->calls, node->shared->calls + 1);
    record_zone_error(thread->session, node ? ZONE_ERROR_OVERFLOW : ZONE_ERROR_UNCOUNTED,
                      thread->open_before_overflow);
}

/* Returns false if the innermost zone is not an overflow zone. */
static bool leave_overflow(struct thread_state *thread)
{
    if (!thread->overflow_depth)
        return false;
    if (!--thread->overflow_depth)
        thread->open = thread->open_before_overflow;
    return true;
}

static COLD const void *enter_zone_slow_path(uint64_t key, const char *name)
{
    struct thread_state *thread = this_thread;
    if (!thread_is_up_to_date(thread, read_ticks()) || !thread->open)
        thread = thread_refresh();
    if (thread && !name && !LOAD(thread->session->has_functions)) {
        /* The recorder must see the mappings, even of a program that crashes at once. */
        STORE(thread->session->has_functions, true);
        sync_with_recorder();
        thread = thread_refresh();
    }
    if (!thread)
        return nullptr;
    struct node *node = node_find(thread->session, thread->open, key);
    if (!node && !(node = node_add(thread, key, name))) {
        enter_overflow(thread, key, name);
        return &overflow_handle;
    }
    if (!name)
        check_call_quota(thread, node);
    open_node(thread, node, read_ticks());
    return node;
}

/* Returns nullptr if the slow path is required. */
ALWAYS_INLINE struct node *enter_zone_fast_path(struct thread_state *thread, uint64_t key)
{
    uint64_t now_ticks = read_ticks();
    if (UNLIKELY(!thread_is_up_to_date(thread, now_ticks)))
        return nullptr;
    struct node *node = node_find(thread->session, thread->open, key);
    if (!UNLIKELY(!node))
        open_node(thread, node, now_ticks);
    return node;
}

static __attribute__((noinline)) const void *enter_zone_by_name(const char *name, uint64_t *site,
                                                                uint64_t kind)
{
    if (!name || !*name)
        name = "[unnamed]";
    uint64_t key = hash_name(name) | kind;
    if (site)
        STORE(*site, key);
    const void *zone = enter_zone_fast_path(this_thread, key);
    return zone ? zone : enter_zone_slow_path(key, name);
}

ALWAYS_INLINE const void *enter_zone(const char *name, uint64_t *site, uint64_t kind)
{
    uint64_t key = site ? LOAD(*site) : 0;
    if (UNLIKELY(!key))
        return enter_zone_by_name(name, site, kind);
    const void *zone = enter_zone_fast_path(this_thread, key);
    return zone ? zone : enter_zone_slow_path(key, name && *name ? name : "[unnamed]");
}

const void *csamp_enter_(const char *name, uint64_t *site)
{
    return enter_zone(name, site, KEY_SCOPED);
}

void csamp_begin_(const char *name, uint64_t *site)
{
    enter_zone(name, site, KEY_EXPLICIT);
}

static bool is_explicit_zone(const struct node *node)
{
    return (node->key & KEY_KIND_MASK) == KEY_EXPLICIT;
}

void close_nested_zones(struct thread_state *thread, const struct node *outer)
{
    uint64_t now_ticks = read_ticks();
    if (thread->overflow_depth)
        thread->open = thread->open_before_overflow;
    thread->overflow_depth = 0;
    /* Only explicit zones are errors: longjmp and exit legitimately skip the ends of the other
     * kinds. */
    while (thread->open != outer) {
        if (is_explicit_zone(thread->open))
            record_zone_error(thread->session, ZONE_ERROR_UNMATCHED_BEGIN, thread->open);
        close_function(thread, thread->open, now_ticks);
    }
}

/* Leaves the innermost open zone that is `zone` or has `key`. `zone` may belong to an earlier
 * session, so it is never dereferenced. */
static COLD void leave_outer_zone(const void *zone, uint64_t key)
{
    struct thread_state *thread = this_thread;
    if (!thread->open || ((zone == &overflow_handle || !zone) && leave_overflow(thread)))
        return;
    struct node *node = thread->overflow_depth ? thread->open_before_overflow : thread->open;
    while (node->parent && node != zone && node->key != key)
        node = node->parent;
    if (node->parent)
        close_nested_zones(thread, node->parent);
}

void csamp_leave_(const void *zone)
{
    uint64_t now_ticks = read_ticks();
    struct thread_state *thread = this_thread;
    if (UNLIKELY(thread->open != zone || !thread->open->parent))
        leave_outer_zone(zone, KEY_INTERNAL);
    else
        close_node(thread, thread->open, now_ticks);
}

static COLD void handle_unmatched_end(void)
{
    struct thread_state *thread = thread_refresh();
    if (!thread || leave_overflow(thread))
        return;
    if (thread->open == thread->root && thread->ignorable_end_count)
        thread->ignorable_end_count--;
    else
        record_zone_error(thread->session, ZONE_ERROR_UNMATCHED_END, thread->open);
}

void csamp_end_(void)
{
    uint64_t now_ticks = read_ticks();
    struct thread_state *thread = this_thread;
    if (UNLIKELY(!thread->open || !is_explicit_zone(thread->open)))
        handle_unmatched_end();
    else
        close_node(thread, thread->open, now_ticks);
}

/* The entry and exit hooks of -finstrument-functions. */
EXPORTED void __cyg_profile_func_enter(void *function, [[maybe_unused]] void *call_site)
{
    if (LOAD(csamp_state_) == LIBRARY_OFF)
        return;
    struct thread_state *thread = this_thread;
    struct node *node = enter_zone_fast_path(thread, (uintptr_t)function);
    if (UNLIKELY(!node))
        enter_zone_slow_path((uintptr_t)function, nullptr);
    else
        check_call_quota(thread, node);
}

EXPORTED void __cyg_profile_func_exit(void *function, [[maybe_unused]] void *call_site)
{
    struct thread_state *thread = this_thread;
    if (LOAD(csamp_state_) == LIBRARY_OFF || !thread->open)
        return;
    if (UNLIKELY(thread->open->key != (uintptr_t)function))
        leave_outer_zone(nullptr, (uintptr_t)function);
    else
        close_function(thread, thread->open, read_ticks());
}
