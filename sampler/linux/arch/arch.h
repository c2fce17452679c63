/* Registers, system call conventions and the stub. Each CPU has files that implement this. */
#ifndef CSAMP_SAMPLER_LINUX_ARCH_ARCH_H
#define CSAMP_SAMPLER_LINUX_ARCH_ARCH_H

#include "sampler/unwind/unwind.h"

#include <sys/types.h>
#include <sys/user.h>

/* Kernel-internal results, with which the kernel restarts a call after the stop: */
constexpr int64_t RESULT_ERESTARTSYS = -512;           /* unless a handler lacks SA_RESTART */
constexpr int64_t RESULT_ERESTARTNOHAND = -514;        /* unless a handler runs */
constexpr int64_t RESULT_ERESTART_RESTARTBLOCK = -516; /* likewise, but as restart_syscall */

/* The registers of a stopped thread. */
struct register_state {
    struct user_regs_struct regs;
    enum cpu_kind cpu;
    /* Set by arch_confirm_syscall, on ARM64 only. */
    uint64_t first_argument;
    bool may_be_after_handler; /* only the stub can determine whether a handler has just returned */
};

/* The call that a stopped thread is returning from, in the form of a 64-bit program. */
struct system_call {
    const char *name;
    uint64_t arguments[6];
    int64_t result;
    unsigned time_field_size; /* of each field of its timespec */
};

enum cpu_kind arch_get_cpu_kind(bool is_32_bit);

/* Returns true if csamp can stop and unwind a 32-bit program with this ELF machine number. */
bool arch_supports_32_bit_machine(unsigned elf_machine);

/* Returns "" for a number that this build does not know. */
const char *arch_get_syscall_name(enum cpu_kind cpu, long number, uint64_t first_argument);

[[nodiscard]] bool arch_read_registers(pid_t tid, struct register_state *state);
struct unwind_registers arch_get_unwind_registers(const struct register_state *state);
struct unwind_registers arch_make_blocked_registers(enum cpu_kind cpu, uint64_t sp, uint64_t pc);
uint64_t arch_get_stack_pointer(const struct unwind_registers *registers);

/* Returns false if the thread is not returning from a system call. */
[[nodiscard]] bool arch_decode_syscall(pid_t tid, const struct register_state *state,
                                       struct system_call *call);

/* The expensive part of decoding, for a call that may need a restart. Until then, its first
 * argument may be missing. Returns false if the call must not be changed. */
[[nodiscard]] bool arch_confirm_syscall(pid_t tid, bool is_in_stub, struct register_state *state,
                                        struct system_call *call);

/* Returns false if the signal handlers or seccomp filters of thread `tid` are likely to prevent
 * restarts. */
bool arch_can_restart_syscalls(pid_t tid);

/* Has the call run again, unless a signal handler runs first. `stub_addr` is needed only if
 * `state->may_be_after_handler`. */
[[nodiscard]] bool arch_restart_syscall(pid_t tid, uint64_t stub_addr,
                                        const struct register_state *state);

/* Returns true if the kernel may resume the thread with restart_syscall. */
bool arch_has_restart_block(pid_t tid, const struct register_state *state,
                            const struct system_call *call);

/* Has such a thread repeat its own call. `stub_addr` is needed only if arch_restart_needs_stub. */
[[nodiscard]] bool arch_discard_restart_block(pid_t tid, uint64_t stub_addr,
                                              const struct register_state *state);
extern const bool arch_restart_needs_stub;

/* A stub in the target runs the rest of an interrupted call. It sums the results, restores the
 * registers and returns to the program. One register write starts it, and it needs no tracer after
 * that, so the result is correct even if the tracer is killed. */
constexpr size_t MAX_STUB_BYTES = 192;
constexpr size_t MAX_SCRATCH_BYTES = 152;

/* What the stub does after its call. A positive value is a count: if the call returns exactly that,
 * the stub makes a second call, with `second_arguments` as arguments 1 and 2. The stubs' assembly
 * repeats these values. */
enum : int32_t {
    /* Adds the result to `partial_result` unless it is an error, and returns the sum. */
    RERUN_SINGLE_CALL = -1,
    /* For sendmmsg. Argument 1 points to two mmsghdr and a struct message_lengths. Stores the bytes
     * sent in msg_len of the mmsghdr before second_arguments[0]. If that message is complete, makes
     * the second call, whose result alone is added. */
    RERUN_PARTIAL_MESSAGE = 0,
    /* Returns the result itself, or second_arguments[1] if it equals second_arguments[0]. The value
     * is unlikely to occur on a stack, since it also marks a call that has not returned. */
    RERUN_WHOLE_CALL = -0x5a3c1e97,
};

struct message_lengths {
    uint32_t sent_bytes; /* before the stub's call */
    uint32_t total_bytes;
};

struct rerun {
    uint64_t arguments[6];
    int64_t partial_result;
    int64_t continuation; /* a count, or a RERUN_ value */
    uint64_t second_arguments[2];
    /* Structures that the arguments point to. They are copied below the stack, to scratch_addr. */
    uint64_t scratch_addr;
    size_t scratch_size;
    uint8_t scratch[MAX_SCRATCH_BYTES];
};

struct stub {
    const uint8_t *code;
    size_t size; /* a multiple of 8 */
    /* Call frame instructions for the first covered_size bytes. They replace all earlier rules. */
    const uint8_t *rules;
    size_t rules_size, covered_size;
};

struct stub arch_get_stub(enum cpu_kind cpu);

/* For a thread in the stub: gets the program's registers, with the result so far, excluding a call
 * that is just returning. Returns false in the instructions after the call. */
[[nodiscard]] bool arch_leave_stub(pid_t tid, uint64_t stub_addr,
                                   const struct register_state *current,
                                   struct register_state *outside);

/* The same for a blocked thread. Replaces `registers` with the program's. */
[[nodiscard]] bool arch_leave_stub_blocked(pid_t tid, struct unwind_registers *registers);

/* `current` and `outside` are equal unless the thread is already in the stub. */
uint64_t arch_get_scratch_addr(const struct register_state *current,
                               const struct register_state *outside, size_t scratch_size);
[[nodiscard]] bool arch_start_rerun(pid_t tid, uint64_t stub_addr,
                                    const struct register_state *current,
                                    const struct register_state *outside,
                                    const struct rerun *rerun);

/* For a rerun without scratch that starts outside the stub: returns the address of its
 * `continuation`, which the stub overwrites when the call returns. */
uint64_t arch_get_marker_addr(const struct register_state *state);

#endif
