/* 2 us of computation between cheap system calls. Reading the CPU clock costs more than one call,
 * so each batch is timed as a unit, and the calls' share is estimated from a batch of calls
 * only. */
#include "target.h"

enum { ROUNDS = 4000, BASELINE_CALLS = 1000 };

NOINLINE void compute_steps(int64_t steps)
{
    run_steps(steps);
}

NOINLINE void call_kernel(void)
{
    invoke_syscall(SYS_getppid, 0, 0, 0, 0);
}

int main(int argc, char **argv)
{
    wait_for_start(argc, argv);
    int64_t compute_steps_ns = 0, call_kernel_ns = 0, steps = 2 * US * steps_per_ms / MS;
    while (should_continue()) {
        int64_t start = get_thread_cpu_ns();
        for (int i = 0; i < ROUNDS; i++) {
            compute_steps(steps);
            call_kernel();
        }
        int64_t middle = get_thread_cpu_ns();
        for (int i = 0; i < BASELINE_CALLS; i++)
            call_kernel();
        int64_t baseline_ns = get_thread_cpu_ns() - middle,
                interleaved_ns = baseline_ns * ROUNDS / BASELINE_CALLS;
        compute_steps_ns += middle - start - interleaved_ns;
        call_kernel_ns += baseline_ns + interleaved_ns;
    }
    PRINT_SECONDS(compute_steps);
    PRINT_SECONDS(call_kernel);
}
