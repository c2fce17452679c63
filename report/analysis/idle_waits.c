#include "report/analysis/idle_waits.h"

#include "common/base/text.h"
#include "report/analysis/frame_baseline.h"
#include "report/analysis/responsible_function.h"

#include <ctype.h>

static constexpr int LOCK_FRAME_COUNT = 8; /* the innermost frames that can name a lock */
static constexpr uint64_t MIN_REPETITIONS = 3;
/* A function runs once per loop iteration if it has at least one part in this many of the highest
 * stay count on its path. */
static constexpr uint64_t ITERATION_RATIO = 8;
static constexpr uint64_t MIN_WORK_PERIODS = 5;
/* A call site is rare if it has under one part in this many of the iterations. */
static constexpr uint64_t RARE_VISIT_RATIO = 20;
/* A rare site counts as work if its branch has one part in this many of the loop's CPU time. */
static constexpr uint64_t RARE_WORK_RATIO = 5;

enum call_class : uint8_t {
    CALL_OTHER, /* never waits for work: a write, a page fault, file I/O */
    CALL_INPUT,
    CALL_MULTIPLEXER,
};

/* The waits of one thread at one stack. */
struct wait_site {
    node_id node;
    string_id system_call;
    /* Not part of the key: */
    uint64_t count, ns;
    enum call_class call_class;
    bool is_lock, is_idle;
};

typedef TABLE_KEYED_BEFORE(struct wait_site, count) site_table;

static enum call_class classify_system_call(const char *name)
{
    static const char *const multiplexers[] = {"epoll_",       "poll",          "ppoll",
                                               "select",       "pselect",       "_newselect",
                                               "io_getevents", "io_pgetevents", "io_uring_enter"};
    static const char *const inputs[] = {
        "accept", "read",   "recv",   "futex",      "nanosleep",       "clock_nanosleep",
        "pause",  "rt_sig", "sigsus", "wait",       "msgrcv",          "mq_timedreceive",
        "sem",    "ioctl",  "splice", "socketcall", "restart_syscall", "ipc"};
    if (text_starts_with_any(name, multiplexers, COUNT_OF(multiplexers)))
        return CALL_MULTIPLEXER;
    return text_starts_with_any(name, inputs, COUNT_OF(inputs)) ? CALL_INPUT : CALL_OTHER;
}

/* Matches LockAcquire, take_lock and flock, but not block, unlock, clock or a parameter type. */
static bool has_lock_word(const char *name)
{
    size_t length = strcspn(name, "(<");
    for (const char *word = name; word + 4 <= name + length; word++)
        if (!islower((unsigned char)word[4]) &&
            (text_starts_with(word, "Lock") ||
             (text_starts_with(word, "lock") &&
              (word == name || !isalpha((unsigned char)word[-1])))))
            return true;
    return strcmp(name, "flock") == 0;
}

/* Runtimes build their work queues from futexes in functions named like locks, so for a futex only
 * the C library's own lock functions count. */
node_id find_lock_function(const struct stays *stays, node_id node, string_id system_call)
{
    bool is_futex = text_starts_with(model_get_string(stays->model, system_call), "futex");
    node_id id = node, found = 0;
    for (int i = 0; id && i < LOCK_FRAME_COUNT; i++, id = stays->tree.nodes[id].parent) {
        const char *name = model_get_function_name(stays->model, stays->tree.nodes[id].function);
        if (is_futex ? is_lock_function_name(name) : has_lock_word(name))
            found = id;
    }
    return found;
}

/* Returns the outermost ancestor of `node` that is entered repeatedly, or 0. Its parent is the
 * thread's loop. */
static node_id find_loop_branch(const struct stays *stays, node_id node)
{
    uint64_t max_count = 0;
    node_id branch = 0;
    for (int i = 0; node && i < MAX_WALKED_NODES; i++, node = stays->tree.nodes[node].parent) {
        uint64_t count = stays->statistics[node].count;
        max_count = MAX(max_count, count);
        if (count >= MAX(MIN_REPETITIONS, max_count / ITERATION_RATIO))
            branch = node;
    }
    return branch && stays->tree.nodes[branch].parent ? branch : 0;
}

/* Returns true if `branch`, which contains `site`, has much of the CPU time of its loop. */
static bool is_work_branch(const struct stays *stays, node_id branch, const struct wait_site *site)
{
    const struct stay_statistics *all = stays->statistics;
    uint64_t work_ns = all[branch].cpu_ns - all[site->node].cpu_ns;
    bool is_rare = all[site->node].count <= all[branch].count / RARE_VISIT_RATIO;
    return work_ns >= MIN_WORK_PERIODS * stays->model->period_ns &&
           work_ns >=
               all[stays->tree.nodes[branch].parent].cpu_ns / (is_rare ? RARE_WORK_RATIO : 2);
}

static bool can_be_idle(const struct wait_site *site)
{
    return site->call_class != CALL_OTHER && !site->is_lock;
}

/* Counts the frames below `ancestor`, down to `node`, that are not in the C or C++ runtime. */
static unsigned count_program_frames(const struct stays *stays, node_id ancestor, node_id node)
{
    unsigned count = 0;
    for (int i = 0; node > ancestor && i < MAX_WALKED_NODES; i++) {
        count += !is_runtime_function(stays->model, stays->tree.nodes[node].function);
        node = stays->tree.nodes[node].parent;
    }
    return count;
}

/* `primary` is the site at which the thread waits most often. */
static bool is_idle_site(const struct stays *stays, const struct wait_site *site,
                         const struct wait_site *primary, const site_table *sites)
{
    const struct stay_tree *tree = &stays->tree;
    if (tree->is_truncated[site->node])
        return true;
    node_id branch = find_loop_branch(stays, site->node);
    if (branch && is_work_branch(stays, branch, site)) {
        /* An event loop may poll and dispatch in one function. Then no other site is idle. */
        if (site != primary || site->call_class != CALL_MULTIPLEXER)
            return false;
        array_for_each(other, sites)
            if (can_be_idle(other) && other->count >= MIN_REPETITIONS &&
                stay_tree_find_common_ancestor(tree, other->node, site->node) < branch)
                return false;
        return true;
    }
    if (site->count > primary->count / MIN_REPETITIONS)
        return true;
    node_id loop = stay_tree_find_common_ancestor(tree, site->node, primary->node);
    unsigned depth = count_program_frames(stays, loop, site->node);
    return !depth ||
           (depth <= count_program_frames(stays, loop, primary->node) && site->ns >= primary->ns);
}

static struct wait_site *intern_site(site_table *sites, const struct stay_wait *wait)
{
    return table_intern_row(
        sites, &(struct wait_site){.node = wait->node, .system_call = wait->system_call});
}

static void classify_sites(const struct stays *stays, site_table *sites)
{
    const struct wait_site *primary = nullptr;
    array_for_each(site, sites) {
        site->call_class = classify_system_call(model_get_string(stays->model, site->system_call));
        site->is_lock |=
            site->system_call && find_lock_function(stays, site->node, site->system_call);
        if (can_be_idle(site) && (!primary || site->count > primary->count ||
                                  (site->count == primary->count && site->ns > primary->ns)))
            primary = site;
    }
    array_for_each(site, sites)
        site->is_idle = primary && can_be_idle(site) && is_idle_site(stays, site, primary, sites);
}

static void classify_thread_waits(struct stays *stays, const struct thread_activity *thread)
{
    struct stay_wait *waits = stays->waits.items;
    site_table sites = {};
    for (size_t i = thread->first_wait; i < thread->end_wait; i++) {
        if (waits[i].state != STATE_BLOCKED)
            continue;
        struct wait_site *site = intern_site(&sites, &waits[i]);
        site->count++;
        site->ns += waits[i].to_ns - waits[i].from_ns;
        site->is_lock |= waits[i].has_lock_holder;
    }
    classify_sites(stays, &sites);
    for (size_t i = thread->first_wait; i < thread->end_wait; i++) {
        if (waits[i].state != STATE_BLOCKED)
            continue;
        const struct wait_site *site = intern_site(&sites, &waits[i]);
        waits[i].is_lock = site->is_lock;
        waits[i].is_idle = site->is_idle;
    }
    table_deinit(&sites);
}

void classify_waits(struct stays *stays)
{
    for (thread_id id = 0; id < stays->model->profile.threads.count; id++)
        classify_thread_waits(stays, &stays->threads[id]);
}
