/* Undoes the effects of a ptrace stop on the system call that the thread was in. */
#ifndef CSAMP_SAMPLER_LINUX_RESTART_SYSCALL_RESTART_H
#define CSAMP_SAMPLER_LINUX_RESTART_SYSCALL_RESTART_H

#include "sampler/linux/process/registry.h"
#include "sampler/linux/restart/syscall_table.h"

struct stop {
    struct target_thread *thread;
    pid_t tid; /* differs from the thread's if an exec has changed it */
    struct register_state current;
    struct register_state outside; /* the program's own, which differ while it is in the stub */
    bool is_in_stub, has_outside;
    struct system_call call; /* its name is nullptr outside a system call */
};

/* Returns false while a stop would harm `thread`. Call it before each stop, from any thread. It
 * costs one load, and one read of the target's memory during a backoff. */
[[nodiscard]] bool restart_allows_stop(struct target_thread *thread);

/* Returns false if the thread has been killed. */
[[nodiscard]] bool stop_read_registers(struct stop *stop, struct target_thread *thread, pid_t tid);

/* Has an interrupted call restarted or resumed. Where that is impossible, it requests the perf
 * engine for the process and starts a backoff. `max_sleep_ns` is an upper bound on the time that
 * the thread has just slept. */
void stop_restart_syscall(const struct stop *stop, uint64_t max_sleep_ns);

/* Installs the stub, and sets the registers so that the thread runs `rerun` in it. */
[[nodiscard]] bool stop_start_rerun(const struct stop *stop, const struct rerun *rerun);

static inline unsigned stop_get_pointer_size(const struct stop *stop)
{
    return stop->current.cpu == CPU_I386 ? 4 : 8;
}

#endif
