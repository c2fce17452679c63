#include "report/analysis/wait_links.h"

#include "common/os/os.h"

constexpr uint64_t MIN_WAIT_NS = 5 * NS_PER_MS;
constexpr size_t MAX_WAIT_COUNT = 2000;

struct wait_collector {
    critical_path_query_array queries;
    critical_path_query_array latest; /* by thread_id: the wait that a later row may continue */
};

static uint64_t get_wait_ns(const struct critical_path_query *query)
{
    return query->to_ns - query->from_ns;
}

static void add_long_wait(struct wait_collector *collector, const struct critical_path_query *wait)
{
    if (get_wait_ns(wait) >= MIN_WAIT_NS)
        array_push(&collector->queries, *wait);
}

/* The recorder splits a wait into contiguous rows at each flush. */
static void collect_waits(void *context, const struct sample *samples, size_t count)
{
    struct wait_collector *collector = context;
    for (const struct sample *sample = samples; sample < samples + count; sample++) {
        if (sample->state != STATE_BLOCKED)
            continue;
        struct critical_path_query *wait = &collector->latest.items[sample->thread];
        if (!wait->thread || sample->time_ns / NS_PER_US > wait->to_ns / NS_PER_US + 1 ||
            sample->time_ns < wait->from_ns) {
            add_long_wait(collector, wait);
            *wait = (struct critical_path_query){
                .thread = sample->thread, .from_ns = sample->time_ns, .state = STATE_BLOCKED};
        }
        wait->to_ns = sample->time_ns + sample->weight_ns;
    }
}

static int compare_by_descending_length(const void *left, const void *right)
{
    return COMPARE(get_wait_ns(right), get_wait_ns(left));
}

static int compare_by_end(const void *left, const void *right)
{
    return COMPARE(((const struct critical_link *)left)->to_ns,
                   ((const struct critical_link *)right)->to_ns);
}

struct link_key {
    uint64_t to_ns;
    thread_id waiter, thread;
};

typedef TABLE(struct link_key, sizeof(struct link_key)) link_key_table;

static void copy_new_links(critical_path *links, link_key_table *keys, const critical_path *path)
{
    array_for_each(link, path) {
        uint32_t index =
            table_intern(keys, &(struct link_key){link->to_ns, link->waiter, link->thread});
        if (index < links->count)
            continue;
        struct critical_link copy = *link;
        copy.stack = (id_array){};
        array_append(&copy.stack, link->stack.items, link->stack.count);
        array_push(links, copy);
    }
}

bool collect_wait_links(const struct model *model, const slow_frame_array *slow_frames,
                        critical_path *links, struct error *error)
{
    struct wait_collector collector = {};
    array_extend_to(&collector.latest, model->profile.threads.count);
    bool succeeded =
        !model->waits.count || model_scan_samples(model, collect_waits, &collector, error);
    array_for_each(wait, &collector.latest)
        add_long_wait(&collector, wait);
    array_sort(&collector.queries, compare_by_descending_length);
    size_t count = collector.queries.count = MIN(collector.queries.count, MAX_WAIT_COUNT);
    AUTO_FREE critical_path *paths = allocate(count, sizeof *paths);
    for (size_t i = 0; i < count; i++)
        collector.queries.items[i].path = &paths[i];
    succeeded = succeeded && (!count || critical_path_find(model, &collector.queries, error));

    link_key_table keys = {};
    array_for_each(slow_frame, slow_frames)
        copy_new_links(links, &keys, &slow_frame->waited_for);
    for (size_t i = 0; i < count; i++) {
        copy_new_links(links, &keys, &paths[i]);
        critical_path_deinit(&paths[i]);
    }
    array_sort(links, compare_by_end);
    table_deinit(&keys);
    free(collector.queries.items);
    free(collector.latest.items);
    return succeeded;
}

char *critical_link_format(const struct model *model, const struct critical_link *link)
{
    struct critical_link only_link = *link;
    return critical_path_format(model, &(critical_path){.items = &only_link, .count = 1});
}
