/* The statistics that a game draws itself. A row number is a node index plus 1. */
#include "libcsamp/library/library.h"

constexpr uint32_t SMOOTHING_FRAMES = 16;
constexpr uint32_t WINDOW_FRAMES = 64;
constexpr int FRAME_THREAD_TIMEOUT_MS = 1000;
constexpr uint32_t MAX_INDENT = 32;

static bool enabled;
static enum csamp_time shown_time;

static const struct node *get_row_node(const struct session *session, uint32_t row)
{
    return &session->nodes[row - 1];
}

static uint32_t get_parent_row(const struct session *session, uint32_t row)
{
    const struct node *parent = row ? get_row_node(session, row)->parent : nullptr;
    return parent ? parent->index + 1 : 0;
}

static void add_new_rows(struct session *session)
{
    struct stats *stats = &session->stats;
    while (stats->row_count < MAX_ZONES && LOAD_ACQUIRE(session->nodes[stats->row_count].shared)) {
        uint32_t row = ++stats->row_count;
        struct stats_row *parent = &stats->rows[get_parent_row(session, row)];
        *(parent->last_child ? &stats->rows[parent->last_child].next_sibling
                             : &parent->first_child) = row;
        parent->last_child = row;
    }
}

static void update_moving_average(float *mean, float value, uint32_t frames)
{
    *mean += (value - *mean) / (float)MIN(frames, SMOOTHING_FRAMES);
}

static void add_share(struct share *share, float value, uint32_t frames)
{
    update_moving_average(&share->mean, value, frames);
    if (frames % WINDOW_FRAMES == 1) {
        share->min[1] = frames == 1 ? value : share->min[0];
        share->max[1] = frames == 1 ? value : share->max[0];
        share->min[0] = share->max[0] = value;
    }
    share->min[0] = MIN(share->min[0], value);
    share->max[0] = MAX(share->max[0], value);
}

/* If `frame_ticks` is 0, only saves the counter values. Visits children before parents. */
static void measure_frame(struct session *session, uint64_t now_ticks, uint64_t frame_ticks)
{
    struct stats *stats = &session->stats;
    for (uint32_t number = stats->row_count; number; number--) {
        struct stats_row *row = &stats->rows[number];
        const struct node *node = get_row_node(session, number);
        uint64_t calls = LOAD(node->shared->calls);
        uint64_t ticks = zone_clock_get_ticks(LOAD(node->shared->clock), now_ticks);
        ticks = MAX(ticks, row->previous_ticks);
        if (frame_ticks) {
            float total = (float)(ticks - row->previous_ticks) / (float)frame_ticks;
            total = node->parent ? MIN(total, 1) : 1;
            row->frames++;
            update_moving_average(
                &row->calls, node->parent ? (float)(calls - row->previous_calls) : 1, row->frames);
            add_share(&row->shares[CSAMP_TOTAL_TIME], total, row->frames);
            add_share(&row->shares[CSAMP_SELF_TIME], MAX(total - row->children_share, 0),
                      row->frames);
            stats->rows[get_parent_row(session, number)].children_share += total;
        }
        row->children_share = 0;
        row->previous_calls = calls;
        row->previous_ticks = ticks;
    }
}

void stats_end_frame(const struct thread_state *thread, uint64_t now_ticks)
{
    struct critical_section section;
    if (!LOAD(enabled) || !critical_section_enter(&section))
        return;
    struct stats *stats = &thread->session->stats;
    int64_t frame_ticks = (int64_t)(now_ticks - stats->frame_start_ticks);
    if (stats->frame_thread == thread || !stats->frame_thread ||
        frame_ticks > (int64_t)(FRAME_THREAD_TIMEOUT_MS * APPROXIMATE_TICKS_PER_MS)) {
        add_new_rows(thread->session);
        measure_frame(thread->session, now_ticks,
                      stats->frame_thread == thread && frame_ticks > 0 ? (uint64_t)frame_ticks : 0);
        stats->frame_thread = thread;
        stats->frame_start_ticks = now_ticks;
    }
    critical_section_leave(&section);
}

/* Returns the row after `row` in the view (the subtree of the focus row), or 0 at the end. */
static uint32_t get_next_row(const struct session *session, uint32_t row)
{
    const struct stats *stats = &session->stats;
    if (stats->rows[row].first_child)
        return stats->rows[row].first_child;
    while (row != stats->focus && !stats->rows[row].next_sibling)
        row = get_parent_row(session, row);
    return row == stats->focus ? 0 : stats->rows[row].next_sibling;
}

static uint32_t get_top_row(const struct stats *stats)
{
    return stats->focus ? stats->focus : stats->rows[0].first_child;
}

static void move_cursor(struct session *session, enum csamp_move move)
{
    struct stats *stats = &session->stats;
    uint32_t cursor = stats->cursor ? stats->cursor : get_top_row(stats), next;
    if (!cursor)
        return;
    if (move == CSAMP_DOWN && (next = get_next_row(session, cursor))) {
        cursor = next;
    } else if (move == CSAMP_UP && cursor != get_top_row(stats)) {
        uint32_t above = get_top_row(stats);
        while ((next = get_next_row(session, above)) != cursor)
            above = next;
        cursor = above;
    } else if (move == CSAMP_IN && stats->rows[cursor].first_child) {
        stats->focus = cursor;
        cursor = stats->rows[cursor].first_child;
    } else if (move == CSAMP_OUT && stats->focus) {
        cursor = stats->focus;
        stats->focus = get_parent_row(session, cursor);
    }
    stats->cursor = cursor;
}

static void format_row_name(const struct session *session, const struct node *node,
                            char name[MAX_ZONE_NAME_BYTES + 1])
{
    const struct shared_region *region = session->region;
    if (!node->parent) {
        uint32_t slot = (node->shared->thread_plus_one - 1) % MAX_ZONE_THREADS;
        snprintf(name, MAX_ZONE_NAME_BYTES, "[%.15s]", region->threads[slot].name);
    } else if (node->key & KEY_KIND_MASK) {
        region_copy_name(region, node->shared->name_offset, name);
    } else {
        snprintf(name, MAX_ZONE_NAME_BYTES, "%#llx", (unsigned long long)node->key);
    }
    for (; *name; name++)
        if ((unsigned char)*name < ' ' || *name == 0x7f)
            *name = '?';
}

/* Returns the untruncated length, as snprintf does. */
static size_t format_row(const struct session *session, uint32_t number, char *buffer, size_t size)
{
    const struct stats *stats = &session->stats;
    const struct stats_row *row = &stats->rows[number];
    const struct share *share = &row->shares[shown_time];
    const struct node *node = get_row_node(session, number);
    uint32_t depth = node->depth - (stats->focus ? get_row_node(session, stats->focus)->depth : 0);
    char name[MAX_ZONE_NAME_BYTES + 1];
    format_row_name(session, node, name);
    return (size_t)snprintf(buffer, size, "%c%5.1f %5.1f %5.1f %7.1f  %*s%s\n",
                            number == (stats->cursor ? stats->cursor : get_top_row(stats)) ? '>'
                                                                                           : ' ',
                            100 * share->mean, 100 * MIN(share->min[0], share->min[1]),
                            100 * MAX(share->max[0], share->max[1]), row->calls,
                            2 * (int)MIN(depth, MAX_INDENT), "", name);
}

static int format_rows(const struct session *session, char *buffer, size_t size)
{
    size_t length = (size_t)snprintf(buffer, size, " mean%%  min%%  max%%   calls  %s time\n",
                                     shown_time == CSAMP_SELF_TIME ? "self" : "total");
    int rows = 0;
    for (uint32_t row = get_top_row(&session->stats); length < size;
         row = get_next_row(session, row)) {
        rows++;
        buffer += length;
        size -= length;
        if (!row)
            break;
        length = format_row(session, row, buffer, size);
    }
    *buffer = 0;
    return rows;
}

void csamp_stats_enable(int on)
{
    struct critical_section section;
    if (!critical_section_enter(&section))
        return;
    if (enabled != (on != 0)) {
        STORE(enabled, on != 0);
        session_set_stats_enabled(on);
        struct session *session = session_get_current();
        if (session)
            session->stats.frame_thread = nullptr;
    }
    critical_section_leave(&section);
}

void csamp_stats_show(enum csamp_time time)
{
    STORE(shown_time, time == CSAMP_SELF_TIME ? CSAMP_SELF_TIME : CSAMP_TOTAL_TIME);
}

void csamp_stats_move(enum csamp_move move)
{
    struct critical_section section;
    if (!LOAD(enabled) || !critical_section_enter(&section))
        return;
    struct session *session = session_get_current();
    if (session)
        move_cursor(session, move);
    critical_section_leave(&section);
}

int csamp_stats_text(char *buffer, size_t size)
{
    if (size)
        *buffer = 0;
    struct critical_section section;
    if (!size || !LOAD(enabled) || !critical_section_enter(&section))
        return 0;
    const struct session *session = session_get_current();
    int rows = session ? format_rows(session, buffer, size) : 0;
    critical_section_leave(&section);
    return rows;
}
