#include "report/analysis/frame_parts.h"

#include "common/os/os.h"

/* /proc reports kernel time in units of this length. */
static constexpr uint64_t KERNEL_TIME_RESOLUTION_NS = 10 * NS_PER_MS;
/* The CPU time of a minor fault on real hardware, and at most in a virtual machine. */
static constexpr uint64_t TYPICAL_FAULT_NS = NS_PER_US;
static constexpr uint64_t MAX_FAULT_NS = 50 * NS_PER_US;

static uint64_t sum_parts(const struct slow_frame *slow_frame)
{
    uint64_t sum_ns = 0;
    for (int kind = 0; kind < CAUSE_COUNT; kind++)
        sum_ns += slow_frame->spent_ns[kind];
    return sum_ns;
}

void reconcile_frame_parts(const struct timed_frame *frame, const struct thread_baseline *typical,
                           struct slow_frame *slow_frame)
{
    uint64_t *parts_ns = slow_frame->spent_ns, sampled_ns = sum_parts(slow_frame);
    const struct frame_usage *usage = &frame->usage;
    uint64_t remaining_ns = frame->duration_ns;
    slow_frame->sampled_cpu_ns = parts_ns[CAUSE_CPU];
    if (usage->is_measured) {
        /* The counter lags by up to a scheduler tick, so it only resolves the difference between
         * the samples and the duration. The perf engine may take no samples in the kernel. */
        uint64_t other_ns = MIN(sampled_ns - parts_ns[CAUSE_CPU], frame->duration_ns);
        uint64_t exact_fit_ns = frame->duration_ns - other_ns;
        parts_ns[CAUSE_CPU] = MIN(MAX(usage->cpu_ns, MIN(parts_ns[CAUSE_CPU], exact_fit_ns)),
                                  MAX(parts_ns[CAUSE_CPU], exact_fit_ns));
    }
    double scale = (double)frame->duration_ns / (double)MAX(sum_parts(slow_frame), remaining_ns);
    for (int kind = 0; kind < CAUSE_COUNT; kind++) {
        double scaled_ns = (double)parts_ns[kind] * scale;
        parts_ns[kind] = scaled_ns < (double)remaining_ns ? (uint64_t)scaled_ns : remaining_ns;
        remaining_ns -= parts_ns[kind];
    }
    slow_frame->unobserved_ns = remaining_ns;
    slow_frame->has_usage = usage->is_measured;
    slow_frame->kernel_ns = MIN(usage->kernel_ns, parts_ns[CAUSE_CPU]);
    slow_frame->page_faults = usage->page_faults;
    slow_frame->typical_kernel_ns = compute_mean(typical->usage.kernel_ns, typical->usage_frames);
    slow_frame->typical_page_faults =
        compute_mean(typical->usage.page_faults, typical->usage_frames);
}

enum cpu_time_kind classify_cpu_time(const struct slow_frame *slow_frame)
{
    uint64_t kernel_ns = subtract_saturating(slow_frame->kernel_ns, slow_frame->typical_kernel_ns);
    uint64_t faults = subtract_saturating(slow_frame->page_faults, slow_frame->typical_page_faults);
    uint64_t half_ns = slow_frame->extra_ns / 2;
    /* One unit may be the rounding of earlier frames' kernel time. */
    bool is_in_kernel = kernel_ns > half_ns && kernel_ns > KERNEL_TIME_RESOLUTION_NS;
    if (faults > (is_in_kernel ? half_ns / MAX_FAULT_NS : half_ns / TYPICAL_FAULT_NS))
        return CPU_PAGE_FAULTS;
    return is_in_kernel ? CPU_KERNEL : CPU_USER;
}
