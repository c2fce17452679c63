#include "sampler/linux/perf/breakpoint.h"

#include "sampler/linux/arch/perf_registers.h"
#include "sampler/linux/perf/permission.h"

#include <errno.h>
#include <linux/hw_breakpoint.h>
#include <unistd.h>

constexpr unsigned CALIBRATION_ROUNDS = 8;
constexpr unsigned HITS_PER_ROUND = 8;
/* The loop then takes several times longer than a hit. */
constexpr unsigned LOOP_ITERATIONS = 50000;

struct perf_event_attr breakpoint_make_attributes(uint64_t runtime_addr)
{
    struct perf_event_attr attributes = perf_make_dummy_attributes();
    attributes.type = PERF_TYPE_BREAKPOINT;
    attributes.config = 0;
    attributes.bp_type = HW_BREAKPOINT_X;
    attributes.bp_addr = runtime_addr;
    attributes.bp_len = sizeof(long); /* as perf_event_open(2) requires for HW_BREAKPOINT_X */
    attributes.sample_period = 1;
    attributes.sample_type |= PERF_SAMPLE_REGS_USER;
    attributes.sample_regs_user = arch_perf_register_mask;
    attributes.inherit = attributes.inherit_thread = attributes.remove_on_exec = true;
    return attributes;
}

bool breakpoint_explain_refusal(pid_t pid, int error_number, struct error *error)
{
    if (error_number == ENOSPC)
        return fail(error, "no hardware breakpoint is free; a debugger may be using them");
    if (error_number == EINVAL || error_number == ENOENT || error_number == EOPNOTSUPP)
        return fail(error, "it needs Linux 5.13 or later, with hardware breakpoints (%s)",
                    strerror(error_number));
    return perf_explain_refusal(pid, error_number, error);
}

[[gnu::aligned(BREAKPOINT_LINE_BYTES)]] static void run_loop(unsigned iteration_count)
{
    /* The entry must not be the head of the loop. */
    __asm__ volatile("nop");
    for (unsigned i = 0; i < iteration_count; i++)
        __asm__ volatile("");
}

/* Returns the time of one call of run_loop in the fastest round, which was not preempted. */
static uint64_t measure_call_ns(unsigned iteration_count, unsigned calls_per_round)
{
    void (*volatile function)(unsigned) = run_loop;
    uint64_t min_ns = UINT64_MAX;
    for (unsigned round = 0; round < CALIBRATION_ROUNDS; round++) {
        uint64_t start_ns = get_monotonic_ns();
        for (unsigned i = 0; i < calls_per_round; i++)
            function(iteration_count);
        min_ns = MIN(min_ns, (get_monotonic_ns() - start_ns) / calls_per_round);
    }
    return min_ns;
}

bool breakpoint_measure_cost(struct breakpoint_cost *cost, struct error *error)
{
    uint64_t plain_loop_ns = measure_call_ns(LOOP_ITERATIONS, 1);
    struct perf_event_attr attributes = breakpoint_make_attributes((uintptr_t)run_loop);
    int fd = perf_open_event(&attributes, 0, -1);
    if (fd < 0)
        return breakpoint_explain_refusal(0, errno, error);
    cost->hit_ns = measure_call_ns(0, HITS_PER_ROUND);
    cost->slows_line = measure_call_ns(LOOP_ITERATIONS, 1) > cost->hit_ns + 2 * plain_loop_ns;
    uint64_t hit_count = 0;
    bool has_hits = read(fd, &hit_count, sizeof hit_count) > 0 && hit_count;
    close(fd);
    return has_hits || fail(error, "hardware breakpoints do not trigger on this machine");
}
