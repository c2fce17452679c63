/* Ends frames, for CSAMP_FRAME and for the hook, so that each is counted once. */
#include "libcsamp/library/library.h"

constexpr uint32_t DUPLICATE_PRESENT_WINDOW_MS = 1000;

static FAST_TLS unsigned present_depth;
static bool marked_by_program;
/* A driver that implements OpenGL on Vulkan presents each swap again from its own thread. */
static uint64_t last_swap_ticks;
/* Process-wide, because an engine may present from any of its worker threads. */
static uint64_t last_present_ticks;
static uint32_t last_present_state;

static struct thread_state *get_thread_state(uint64_t now_ticks)
{
    struct thread_state *thread = this_thread;
    return thread_is_up_to_date(thread, now_ticks) ? thread : thread_refresh();
}

/* The first frame has no known start, and is stored with no length. */
static void end_frame(struct thread_state *thread, uint64_t start_ticks, uint64_t now_ticks)
{
    struct shared_region *region = thread->session->region;
    struct shared_span frame = {start_ticks ? start_ticks : now_ticks, now_ticks,
                                thread->root->index, 0};
    span_append(region->frames, FRAME_RING_SPANS, &region->frame_count, frame);
    stats_end_frame(thread, now_ticks);
}

void csamp_frame_(void)
{
    uint64_t now_ticks = read_ticks();
    struct thread_state *thread = get_thread_state(now_ticks);
    if (!thread)
        return;
    bool is_counted_by_hook = !LOAD(marked_by_program) && LOAD(last_present_state) == thread->state;
    STORE(marked_by_program, true);
    if (!is_counted_by_hook)
        end_frame(thread, thread->frame_start_ticks, now_ticks);
    thread->frame_start_ticks = now_ticks;
}

void csamp_present_begin_(bool is_vulkan)
{
    present_depth++;
    if (!is_vulkan)
        STORE(last_swap_ticks, read_ticks());
}

void csamp_present_end_(bool is_vulkan)
{
    uint64_t now_ticks = read_ticks();
    bool repeats_swap =
        is_vulkan &&
        now_ticks < LOAD(last_swap_ticks) + DUPLICATE_PRESENT_WINDOW_MS * APPROXIMATE_TICKS_PER_MS;
    if (--present_depth || repeats_swap || LOAD(marked_by_program))
        return;
    struct thread_state *thread = get_thread_state(now_ticks);
    if (!thread)
        return;
    uint64_t start_ticks = __atomic_exchange_n(&last_present_ticks, now_ticks, __ATOMIC_RELAXED);
    end_frame(thread, LOAD(last_present_state) == thread->state ? start_ticks : 0, now_ticks);
    STORE(last_present_state, thread->state);
}
