/* Adds nodes to a session's trees. Lock-free, and safe in any thread or signal handler. */
#include "libcsamp/library/library.h"

#include <string.h>

/* Reserved so that calls can still be counted by name when the trees are full. */
constexpr uint32_t RESERVED_NODES = MAX_ZONES / 8;
constexpr uint32_t RESERVED_NAME_BYTES = NAME_POOL_BYTES / 8;
constexpr uint64_t OVERFLOW_KEY = KEY_INTERNAL | 1;

/* Atomically adds `amount` to `*count` unless that exceeds `limit`. Stores the previous value in
 * `*first`. */
static bool reserve_range(uint32_t *count, uint32_t amount, uint32_t limit, uint32_t *first)
{
    *first = LOAD(*count);
    do {
        if (*first + amount > limit)
            return false;
    } while (!__atomic_compare_exchange_n(count, first, *first + amount, true, __ATOMIC_RELAXED,
                                          __ATOMIC_RELAXED));
    return true;
}

static void insert_node(struct session *session, struct node *node)
{
    struct node **bucket = get_bucket(session, node->parent, node->key);
    node->next_in_bucket = LOAD_ACQUIRE(*bucket);
    while (!__atomic_compare_exchange_n(bucket, &node->next_in_bucket, node, true, __ATOMIC_ACQ_REL,
                                        __ATOMIC_ACQUIRE))
        continue;
}

static struct node *create_node(struct thread_state *thread, struct node *parent, uint64_t key,
                                const char *name, bool use_reserve)
{
    struct session *session = thread->session;
    struct shared_region *region = session->region;
    uint32_t name_size = name ? (uint32_t)strnlen(name, MAX_ZONE_NAME_BYTES) + 1 : 0;
    uint32_t node_limit = MAX_ZONES - (use_reserve ? 0 : RESERVED_NODES);
    uint32_t name_limit = NAME_POOL_BYTES - (use_reserve ? 0 : RESERVED_NAME_BYTES);
    uint32_t index, name_offset = 0;
    if (LOAD(session->node_count) >= node_limit ||
        (name && !reserve_range(&session->name_bytes, name_size, name_limit, &name_offset)) ||
        !reserve_range(&session->node_count, 1, node_limit, &index))
        return nullptr;
    if (name)
        memcpy(region->names + name_offset, name, name_size - 1);

    struct node *node = &session->nodes[index];
    node->key = key;
    node->parent = parent;
    node->index = index;
    node->depth = parent ? parent->depth + 1 : 0;
    struct shared_zone *shared = &region->zones[index];
    shared->function_addr = name ? 0 : key;
    shared->name_offset = name_offset;
    shared->parent = parent ? parent->index : index;
    STORE_RELEASE(shared->thread_plus_one, (uint32_t)(thread - session->threads) + 1);
    __atomic_fetch_add(&region->zone_count, 1, __ATOMIC_RELEASE);
    STORE_RELEASE(node->shared, shared);
    if (parent)
        insert_node(session, node);
    return node;
}

struct node *node_add_root(struct thread_state *thread)
{
    return create_node(thread, nullptr, KEY_INTERNAL, "", true);
}

struct node *node_add(struct thread_state *thread, uint64_t key, const char *name)
{
    bool is_within_limits = !thread->overflow_depth && thread->open->depth < MAX_ZONE_DEPTH;
    return is_within_limits ? create_node(thread, thread->open, key, name, false) : nullptr;
}

static struct node *find_or_create_node(struct thread_state *thread, struct node *parent,
                                        uint64_t key, const char *name)
{
    struct node *node = node_find(thread->session, parent, key);
    return node ? node : create_node(thread, parent, key, name, true);
}

struct node *node_get_overflow_child(struct thread_state *thread, uint64_t key, const char *name)
{
    struct node *parent = find_or_create_node(thread, thread->root, OVERFLOW_KEY, "[overflow]");
    return parent ? find_or_create_node(thread, parent, key, name) : nullptr;
}

void record_zone_error(struct session *session, enum zone_error zone_error, const struct node *node)
{
    struct shared_zone_error *shared = &session->region->errors[zone_error];
    STORE(shared->zone, node->index);
    if (zone_error != ZONE_ERROR_OVERFLOW || !LOAD(shared->count))
        FETCH_ADD(shared->count, 1);
}
