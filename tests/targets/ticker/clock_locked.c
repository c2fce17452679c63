/* Two phases locked to a 1 ms clock. A sampler with a fixed period would alias with them. */
#include "target.h"

static int64_t run_early_phase_ns, run_late_phase_ns;

INLINE int64_t spin_during_phase(int64_t from_ns, int64_t to_ns)
{
    int64_t start = get_thread_cpu_ns();
    for (int64_t phase; (phase = get_monotonic_ns() % MS) >= from_ns && phase < to_ns;)
        spin_for_ns(10 * US);
    return get_thread_cpu_ns() - start;
}

NOINLINE void run_early_phase(void)
{
    run_early_phase_ns += spin_during_phase(0, 300 * US);
}

NOINLINE void run_late_phase(void)
{
    run_late_phase_ns += spin_during_phase(300 * US, MS);
}

int main(int argc, char **argv)
{
    wait_for_start(argc, argv);
    while (should_continue()) {
        run_early_phase();
        run_late_phase();
    }
    PRINT_SECONDS(run_early_phase);
    PRINT_SECONDS(run_late_phase);
}
