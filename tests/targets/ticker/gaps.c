/* Spins at a depth of 20 frames, and prints each gap of over 1 us between two clock readings. */
#include "target.h"

static int64_t gaps_ns[1 << 20];
static size_t gap_count;

NOINLINE void poll_clock(void)
{
    for (int64_t last = get_monotonic_ns(), now; last < deadline_ns; last = now) {
        now = get_monotonic_ns();
        if (now - last > US && gap_count < COUNT_OF(gaps_ns))
            gaps_ns[gap_count++] = now - last;
    }
}

NOINLINE void grow_stack(int frames)
{
    if (frames > 1)
        grow_stack(frames - 1);
    else
        poll_clock();
    __asm__ volatile("" ::: "memory");
}

int main(int argc, char **argv)
{
    memset(gaps_ns, 1, sizeof gaps_ns); /* Pre-fault: a page fault would count as a gap. */
    wait_for_start(argc, argv);
    grow_stack(20);
    for (size_t i = 0; i < gap_count; i++)
        printf("gap_us %.3f\n", (double)gaps_ns[i] / US);
}
