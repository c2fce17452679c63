/* Decodes the call that a stopped thread is returning from. Before a stop, the ARM64 kernel has
 * already decided whether to restart the call, discarded its number, and overwritten its first
 * argument with the result. A thread that has just returned from a signal handler has the same
 * state, so that case must be excluded before a restart. */
#include "sampler/linux/arch/arm64.h"

#include "sampler/linux/procfs/proc.h"
#include "sampler/linux/procfs/signal_state.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/auxv.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

/* It must follow sys/ptrace.h, whose names it redefines. */
#include <linux/ptrace.h>

constexpr uint32_t SVC_0 = 0xd4000001;
constexpr unsigned FRAME_REGISTER = 29;
constexpr unsigned LINK_REGISTER = 30;
#define SIGNAL_BIT(number) (UINT64_C(1) << ((number) - 1))
/* Their handlers return to the instruction that faulted, which is no system call. */
constexpr uint64_t FAULT_SIGNALS =
    SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGFPE);
constexpr int GLIBC_CANCEL_SIGNAL = 32;
/* An aligned range of this size is either fully mapped or unmapped. */
constexpr size_t MIN_PAGE_BYTES = 4096;
constexpr size_t MIN_SIGNAL_FRAME_BYTES = 5120;

static bool is_after_exec(const struct user_regs_struct *regs)
{
    static const struct user_regs_struct cleared;
    return memcmp(regs->regs, cleared.regs, sizeof cleared.regs) == 0;
}

bool arch_decode_syscall(pid_t tid, const struct register_state *state, struct system_call *call)
{
    const struct user_regs_struct *r = &state->regs;
    uint32_t previous_instruction = 0;
    long number = is_after_exec(r) ? SYS_execve : (long)r->regs[CALL_NUMBER_REGISTER];
    *call = (struct system_call){
        arch_get_syscall_name(CPU_ARM64, number, 0),
        {state->first_argument, r->regs[1], r->regs[2], r->regs[3], r->regs[4], r->regs[5]},
        (int64_t)r->regs[0],
        sizeof(int64_t)};
    return is_after_exec(r) ||
           (*call->name &&
            read_target_memory(tid, r->pc - INSTRUCTION_BYTES, &previous_instruction,
                               sizeof previous_instruction) &&
            previous_instruction == SVC_0);
}

static bool is_handler_pending(const siginfo_t *cause, const struct signal_state *state)
{
    uint64_t arriving = cause->si_code >> 8 == PTRACE_EVENT_STOP ? 0 : SIGNAL_BIT(cause->si_signo);
    return (arriving | (state->pending & ~state->blocked)) & state->caught;
}

bool arm64_is_entering_handler(pid_t tid)
{
    siginfo_t cause;
    struct signal_state signals;
    return ptrace(PTRACE_GETSIGINFO, tid, nullptr, &cause) == 0 &&
           proc_read_signal_state(tid, &signals) && is_handler_pending(&cause, &signals);
}

/* The kernel has already rewound the call, and substitutes restart_syscall after the stop if the PC
 * is unchanged. Only these calls use a restart block. */
bool arch_has_restart_block(pid_t tid, const struct register_state *state,
                            const struct system_call *)
{
    uint64_t number = state->regs.regs[CALL_NUMBER_REGISTER];
    uint32_t instruction;
    return (number == SYS_nanosleep || number == SYS_clock_nanosleep || number == SYS_futex) &&
           read_target_memory(tid, state->regs.pc, &instruction, sizeof instruction) &&
           instruction == SVC_0;
}

/* The top of a signal frame is a copy of x29 and x30, which remains until the thread reuses that
 * stack. Both words must differ, because a handler may change one to redirect the return. */
static bool has_reused_stack(pid_t tid, const struct user_regs_struct *regs)
{
    uint64_t record[2];
    uint64_t record_addr = (regs->sp - sizeof record) & -STACK_ALIGNMENT;
    return read_target_memory(tid, record_addr, record, sizeof record) &&
           record[0] != regs->regs[FRAME_REGISTER] && record[1] != regs->regs[LINK_REGISTER];
}

/* A handler that ran on this stack has left a frame with the current registers below the stack
 * pointer. They are about 4 KB down, so they outlast the frame's top and can match a later call. */
static bool has_signal_frame(pid_t tid, const struct user_regs_struct *regs)
{
    size_t compared_size = offsetof(struct user_regs_struct, pstate);
    size_t size = MAX(getauxval(AT_MINSIGSTKSZ), MIN_SIGNAL_FRAME_BYTES);
    AUTO_FREE uint8_t *below = allocate(1, size);
    uint64_t start = regs->sp - size;
    while (start < regs->sp && !read_target_memory(tid, start, below, regs->sp - start))
        start = (start | (MIN_PAGE_BYTES - 1)) + 1;
    return start < regs->sp && memmem(below, regs->sp - start, regs, compared_size) &&
           !has_reused_stack(tid, regs);
}

/* The kernel keeps a copy of the first argument. PTRACE_GET_SYSCALL_INFO returns it at a seccomp
 * stop, which it recognizes only by si_code. No handler receives this siginfo. Setting a call
 * number and reading /proc does not work: many kernels then overwrite their copy with the result.
 */
static bool read_first_argument(pid_t tid, const siginfo_t *cause, struct register_state *state)
{
    siginfo_t seccomp = {.si_signo = SIGTRAP, .si_code = SIGTRAP | PTRACE_EVENT_SECCOMP << 8};
    struct ptrace_syscall_info info = {};
    if (ptrace(PTRACE_SETSIGINFO, tid, nullptr, &seccomp) != 0)
        return false;
    ptrace(PTRACE_GET_SYSCALL_INFO, tid, sizeof info, &info);
    ptrace(PTRACE_SETSIGINFO, tid, nullptr, cause);
    state->first_argument = info.seccomp.args[0];
    if (info.op != PTRACE_SYSCALL_INFO_SECCOMP)
        return false;
    /* A kernel that keeps no copy returns the result. A descriptor can also equal a count, so one
     * earlier difference is accepted as proof of the copy. */
    static atomic_bool has_kernel_copy;
    if (state->first_argument != state->regs.regs[0])
        has_kernel_copy = true;
    return has_kernel_copy;
}

/* The stub has no unwind rules, so a thread that is canceled while it blocks there would skip its
 * destructors. glibc installs this handler at the first pthread_cancel. */
static bool may_be_canceled(const struct signal_state *signals)
{
    return signals->caught & SIGNAL_BIT(GLIBC_CANCEL_SIGNAL);
}

bool arch_can_restart_syscalls(pid_t tid)
{
    struct signal_state signals;
    if (!proc_read_signal_state(tid, &signals))
        return true;
    /* The runtimes that use alternate signal stacks do so to handle a stack overflow. */
    bool may_have_alternate_stack = signals.caught & SIGNAL_BIT(SIGSEGV);
    return !may_be_canceled(&signals) &&
           !(signals.caught & ~FAULT_SIGNALS && (may_have_alternate_stack || signals.is_sandboxed));
}

bool arch_confirm_syscall(pid_t tid, bool is_in_stub, struct register_state *state,
                          struct system_call *call)
{
    struct signal_state signals;
    siginfo_t cause;
    if (ptrace(PTRACE_GETSIGINFO, tid, nullptr, &cause) != 0 ||
        !proc_read_signal_state(tid, &signals) || is_handler_pending(&cause, &signals) ||
        arm64_has_stub_returned(tid, &state->regs) ||
        (call->result >= 0 && may_be_canceled(&signals)))
        return false;
    bool has_handlers = signals.caught & ~FAULT_SIGNALS;
    if (has_handlers && has_signal_frame(tid, &state->regs))
        return false;
    /* The frame could be on an alternate stack, which only the thread itself can query. A seccomp
     * filter might kill it for calling sigaltstack. */
    state->may_be_after_handler = has_handlers && !is_in_stub;
    if (state->may_be_after_handler && signals.is_sandboxed)
        return false;
    if (!read_first_argument(tid, &cause, state))
        return false;
    call->arguments[0] = state->first_argument;
    return true;
}
