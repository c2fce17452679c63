#include "sampler/linux/ptrace/syscall_bias.h"

#include "sampler/linux/procfs/proc.h"

#include <unistd.h>

constexpr uint64_t SAMPLES_PER_CHECK = 32;
constexpr double TOLERATED_SHARE = 0.1;
/* The kernel's split is itself sampled, as rarely as every 10 ms. */
constexpr double KERNEL_SAMPLE_SECONDS = 0.01;

bool syscall_bias_is_large(struct syscall_bias *bias, pid_t pid)
{
    struct task_stat stat;
    if (bias->remote_count < bias->checked_remote_count + SAMPLES_PER_CHECK ||
        !proc_read_process_stat(pid, &stat))
        return false;
    if (!bias->has_baseline) {
        bias->sample_count = 0;
        bias->remote_count = 0;
        bias->remote_syscall_count = 0;
        bias->user_ticks = stat.user_ticks;
        bias->system_ticks = stat.system_ticks;
        bias->has_baseline = true;
    }
    bias->checked_remote_count = bias->remote_count;
    double system_ticks = (double)(stat.system_ticks - bias->system_ticks);
    double total_ticks = system_ticks + (double)(stat.user_ticks - bias->user_ticks);
    if (total_ticks == 0)
        return false;
    double expected_syscall_count = (double)bias->checked_remote_count * system_ticks / total_ticks;
    double excess =
        ((double)bias->remote_syscall_count - expected_syscall_count) / (double)bias->sample_count -
        TOLERATED_SHARE;
    /* Three times the largest standard error of a share. */
    double kernel_samples = total_ticks / (double)sysconf(_SC_CLK_TCK) / KERNEL_SAMPLE_SECONDS;
    return excess > 0 && excess * excess * kernel_samples > 1.5 * 1.5;
}
