#include "sampler/linux/arch/arm64.h"

#include "sampler/linux/procfs/proc.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

constexpr size_t STUB_BYTES = 184;
constexpr size_t CODE_WINDOW_BYTES = 256; /* aligned, so within one page */
constexpr int NOTE_SHADOW_STACK = 0x410;  /* NT_ARM_GCS */

/* The stub's data, at the stack pointer. */
struct stub_frame {
    int64_t total, continuation;
    uint64_t call_x0, call_x1, second_x1, second_x2;
    uint64_t restart_pc; /* if set, the program's own instruction makes the call again */
    uint64_t number;
    uint64_t x1_to_x4[4], pc, exit_record_addr;
    uint64_t first_argument;
    stack_t alternate;
};

/* Just below the program's stack pointer, so that one instruction restores both that and x5. */
struct exit_record {
    uint64_t x5, result;
};

extern const uint8_t csamp_stub_arm64[], csamp_stub_arm64_call[];
/* It preserves the flags. With BTI, `ret` needs no landing pad. */
__asm__(".pushsection .rodata\n"
        ".balign 4\n"
        ".globl csamp_stub_arm64, csamp_stub_arm64_call\n"
        "csamp_stub_arm64:\n"
        "    svc 0\n" /* sigaltstack, if may_be_after_handler */
        "    ldr x8, [sp, 56]\n"
        "    ldr x17, [sp, 136]\n"
        "    cbnz x17, 2f\n"
        "    ldp x0, x1, [sp, 16]\n"
        "    ldr x17, [sp, 48]\n"
        "    cbnz x17, 3f\n"
        "csamp_stub_arm64_call:\n"
        "1:  svc 0\n"
        "    ldr x17, [sp, 8]\n"
        "    mov x2, -1\n"
        "    str x2, [sp, 8]\n"
        "    tbz x17, 63, 4f\n"
        "    tbz x17, 1, 7f\n" /* this bit distinguishes RERUN_WHOLE_CALL from -1 */
        "4:  tbnz x0, 63, 2f\n"
        "    cbz x17, 6f\n"
        "    ldr x1, [sp]\n"
        "    add x1, x1, x0\n"
        "    str x1, [sp]\n"
        "5:  eor x17, x17, x0\n"
        "    cbnz x17, 2f\n"
        "    ldr x0, [sp, 16]\n"
        "    ldp x1, x2, [sp, 32]\n"
        "    b 1b\n"
        "6:  ldr w0, [x1, 56]\n" /* RERUN_PARTIAL_MESSAGE */
        "    ldr w2, [x1, 120]\n"
        "    add w0, w0, w2\n"
        "    ldp w2, w17, [x1, 128]\n"
        "    add w0, w0, w2\n"
        "    ldr x1, [sp, 32]\n"
        "    stur w0, [x1, -8]\n"
        "    b 5b\n"
        "7:  ldp x1, x2, [sp, 32]\n" /* RERUN_WHOLE_CALL */
        "    eor x1, x1, x0\n"
        "    cbnz x1, 8f\n"
        "    mov x0, x2\n"
        "8:  str x0, [sp]\n"
        "2:  ldr x0, [sp]\n"
        "    ldr x17, [sp, 96]\n"
        "3:  ldp x1, x2, [sp, 64]\n"
        "    ldp x3, x4, [sp, 80]\n"
        "    ldr x5, [sp, 104]\n"
        "    str x0, [x5, 8]\n"
        "    mov sp, x5\n"
        "    ldr x5, [sp], 16\n"
        "    ret x17\n"
        "    .org csamp_stub_arm64 + 184\n"
        ".popsection\n");
static_assert(offsetof(struct stub_frame, alternate.ss_size) == 136, "the stub uses this offset");
static_assert(!(RERUN_WHOLE_CALL & 2), "the stub tests this bit");

static uint64_t get_label_offset(const uint8_t *label)
{
    return (uintptr_t)label - (uintptr_t)csamp_stub_arm64;
}

/* The kernel builds this vDSO without unwind rules, so there are none to add to. */
struct stub arch_get_stub(enum cpu_kind)
{
    return (struct stub){.code = csamp_stub_arm64, .size = STUB_BYTES};
}

bool arm64_has_stub_returned(pid_t tid, const struct user_regs_struct *regs)
{
    struct exit_record exit_record;
    return regs->regs[SPARE_REGISTER] == regs->pc &&
           read_target_memory(tid, regs->sp - sizeof exit_record, &exit_record,
                              sizeof exit_record) &&
           exit_record.result == regs->regs[0];
}

static bool restore_from_frame(pid_t tid, struct register_state *state)
{
    struct user_regs_struct *r = &state->regs;
    struct stub_frame frame;
    struct exit_record exit_record;
    if (!read_target_memory(tid, r->sp, &frame, sizeof frame) ||
        !read_target_memory(tid, frame.exit_record_addr, &exit_record, sizeof exit_record))
        return false;
    state->first_argument = frame.first_argument;
    r->regs[0] = frame.total;
    memcpy(&r->regs[1], frame.x1_to_x4, sizeof frame.x1_to_x4);
    r->regs[5] = exit_record.x5;
    r->regs[CALL_NUMBER_REGISTER] = frame.number;
    r->sp = frame.exit_record_addr + sizeof exit_record;
    r->pc = frame.pc;
    return true;
}

bool arch_leave_stub(pid_t tid, uint64_t stub_addr, const struct register_state *current,
                     struct register_state *outside)
{
    *outside = *current;
    return current->regs.pc <=
               stub_addr + get_label_offset(csamp_stub_arm64_call) + INSTRUCTION_BYTES &&
           restore_from_frame(tid, outside);
}

bool arch_leave_stub_blocked(pid_t tid, struct unwind_registers *registers)
{
    struct register_state state = {.regs.sp = arch_get_stack_pointer(registers)};
    if (!restore_from_frame(tid, &state))
        return false;
    *registers = arch_make_blocked_registers(CPU_ARM64, state.regs.sp, state.regs.pc);
    return true;
}

/* Two frames alternate, so that the one in use stays valid until the registers change. */
static uint64_t find_free_frame_addr(const struct register_state *current,
                                     const struct register_state *outside)
{
    size_t size =
        (sizeof(struct stub_frame) + MAX_SCRATCH_BYTES + STACK_ALIGNMENT - 1) & -STACK_ALIGNMENT;
    uint64_t upper = (outside->regs.sp - sizeof(struct exit_record) - size) & -STACK_ALIGNMENT;
    return current->regs.sp == upper ? upper - size : upper;
}

uint64_t arch_get_scratch_addr(const struct register_state *current,
                               const struct register_state *outside, size_t)
{
    return find_free_frame_addr(current, outside) + sizeof(struct stub_frame);
}

uint64_t arch_get_marker_addr(const struct register_state *state)
{
    return find_free_frame_addr(state, state) + offsetof(struct stub_frame, continuation);
}

struct code_window {
    pid_t tid;
    uint64_t start; /* 0 until the first read */
    uint32_t words[CODE_WINDOW_BYTES / INSTRUCTION_BYTES];
};

static bool read_instruction(void *context, uint64_t runtime_addr, uint32_t *word)
{
    struct code_window *window = context;
    uint64_t start = runtime_addr - runtime_addr % CODE_WINDOW_BYTES;
    if (!start || (start != window->start &&
                   !read_target_memory(window->tid, start, window->words, sizeof window->words)))
        return false;
    window->start = start;
    *word = window->words[(runtime_addr - start) / INSTRUCTION_BYTES];
    return true;
}

static bool can_stub_return_to(pid_t tid, const struct user_regs_struct *regs)
{
    uint64_t shadow_stack[3]; /* the first word has the enabled features */
    bool has_shadow_stack =
        arm64_get_registers(tid, NOTE_SHADOW_STACK, shadow_stack, sizeof shadow_stack) &&
        shadow_stack[0];
    return !has_shadow_stack && regs->sp % STACK_ALIGNMENT == 0 &&
           arm64_is_spare_register_dead(regs->pc, read_instruction,
                                        &(struct code_window){.tid = tid});
}

/* A call such as epoll_pwait still has its temporary signal mask. A signal that arrives now must
 * stay blocked until the call restarts, or its handler would run without ending the call.
 * PTRACE_GETSIGMASK returns the mask that the kernel is about to restore. */
static bool set_resume_registers(pid_t tid, const struct user_regs_struct *regs)
{
    uint64_t mask;
    return ptrace(PTRACE_GETSIGMASK, tid, sizeof mask, &mask) == 0 &&
           ptrace(PTRACE_SETSIGMASK, tid, sizeof mask, &mask) == 0 &&
           arm64_set_registers(tid, NT_PRSTATUS, regs, sizeof *regs);
}

static bool enter_stub(pid_t tid, uint64_t stub_addr, const struct register_state *current,
                       const struct register_state *outside, const struct rerun *rerun,
                       uint64_t restart_pc)
{
    struct user_regs_struct r = outside->regs;
    bool is_inside = current->regs.pc != r.pc;
    if (!is_inside && !can_stub_return_to(tid, &r))
        return false;
    struct exit_record exit_record = {r.regs[5], 0};
    struct {
        struct stub_frame frame;
        uint8_t scratch[MAX_SCRATCH_BYTES];
    } block = {
        .frame = {.total = rerun->continuation == RERUN_WHOLE_CALL ? -EINTR : rerun->partial_result,
                  .continuation = rerun->continuation,
                  .call_x0 = rerun->arguments[0],
                  .call_x1 = rerun->arguments[1],
                  .second_x1 = rerun->second_arguments[0],
                  .second_x2 = rerun->second_arguments[1],
                  .restart_pc = restart_pc,
                  /* An exec clears the register. */
                  .number = r.regs[CALL_NUMBER_REGISTER] ?: SYS_execve,
                  .x1_to_x4 = {r.regs[1], r.regs[2], r.regs[3], r.regs[4]},
                  .pc = r.pc,
                  .exit_record_addr = r.sp - sizeof exit_record,
                  .first_argument = (is_inside ? outside : current)->first_argument}};
    memcpy(block.scratch, rerun->scratch, rerun->scratch_size);
    memcpy(r.regs, rerun->arguments, sizeof rerun->arguments);
    r.regs[CALL_NUMBER_REGISTER] = block.frame.number;
    r.sp = find_free_frame_addr(current, outside);
    r.pc = stub_addr + get_label_offset(csamp_stub_arm64_call);
    if (current->may_be_after_handler || restart_pc) {
        r.regs[CALL_NUMBER_REGISTER] = SYS_sigaltstack;
        r.regs[0] = 0;
        r.regs[1] = r.sp + offsetof(struct stub_frame, alternate);
        r.pc = current->may_be_after_handler ? stub_addr : stub_addr + INSTRUCTION_BYTES;
    }
    return write_target_memory(tid, block.frame.exit_record_addr, &exit_record,
                               sizeof exit_record) &&
           write_target_memory(tid, r.sp, &block, sizeof block.frame + rerun->scratch_size) &&
           set_resume_registers(tid, &r);
}

bool arch_start_rerun(pid_t tid, uint64_t stub_addr, const struct register_state *current,
                      const struct register_state *outside, const struct rerun *rerun)
{
    return enter_stub(tid, stub_addr, current, outside, rerun, 0);
}

bool arch_restart_syscall(pid_t tid, uint64_t stub_addr, const struct register_state *state)
{
    struct user_regs_struct r = state->regs;
    struct rerun rerun = {.arguments = {state->first_argument},
                          .partial_result = (int64_t)r.regs[0]};
    r.regs[0] = state->first_argument;
    r.pc -= INSTRUCTION_BYTES;
    if (!state->may_be_after_handler)
        return set_resume_registers(tid, &r);
    return stub_addr && enter_stub(tid, stub_addr, state, state, &rerun, r.pc);
}

const bool arch_restart_needs_stub = true;

/* The kernel uses restart_syscall only if the PC is unchanged, so return to it through the stub. */
bool arch_discard_restart_block(pid_t tid, uint64_t stub_addr, const struct register_state *state)
{
    struct rerun rerun = {.partial_result = (int64_t)state->regs.regs[0]};
    memcpy(rerun.arguments, state->regs.regs, sizeof rerun.arguments);
    return arm64_is_entering_handler(tid) ||
           (stub_addr && enter_stub(tid, stub_addr, state, state, &rerun, state->regs.pc));
}
