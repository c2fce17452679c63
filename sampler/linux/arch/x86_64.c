#include "sampler/linux/arch/arch.h"

#include "sampler/linux/arch/i386.h"
#include "sampler/linux/procfs/proc.h"

#include <sys/ptrace.h>
#include <sys/syscall.h>

constexpr uint64_t CODE_SEGMENT_32 = 0x23;
constexpr size_t RED_ZONE_BYTES = 128;
constexpr size_t SYSCALL_BYTES = 2;
constexpr size_t STUB_BYTES = 112;
constexpr uint16_t SYSCALL_INSTRUCTION = 0x050f;
constexpr uint64_t SIGNAL_CONTEXT_BYTES = 304; /* the kernel's struct ucontext */
constexpr unsigned DWARF_RSP = 7;
constexpr unsigned DWARF_ESP = 4;

static const char *const syscall_names[] = {
#include "calls_native.inc"
};

enum cpu_kind arch_get_cpu_kind(bool is_32_bit)
{
    return is_32_bit ? CPU_I386 : CPU_X86_64;
}

bool arch_supports_32_bit_machine(unsigned elf_machine)
{
    return elf_machine == EM_386;
}

const char *arch_get_syscall_name(enum cpu_kind cpu, long number, uint64_t first_argument)
{
    if (cpu == CPU_I386)
        return i386_get_syscall_name(number, first_argument);
    bool known = (size_t)number < COUNT_OF(syscall_names) && syscall_names[number];
    return known ? syscall_names[number] : "";
}

bool arch_read_registers(pid_t tid, struct register_state *state)
{
    *state = (struct register_state){};
    if (ptrace(PTRACE_GETREGS, tid, nullptr, &state->regs) != 0)
        return false;
    state->cpu = arch_get_cpu_kind(state->regs.cs == CODE_SEGMENT_32);
    return true;
}

struct unwind_registers arch_get_unwind_registers(const struct register_state *state)
{
    const struct user_regs_struct *r = &state->regs;
    if (state->cpu == CPU_I386)
        return (struct unwind_registers){
            .cpu = CPU_I386,
            .known = 0xff,
            .pc = r->rip,
            .value = {r->rax, r->rcx, r->rdx, r->rbx, r->rsp, r->rbp, r->rsi, r->rdi}};
    return (struct unwind_registers){.cpu = CPU_X86_64,
                                     .known = 0xffff,
                                     .pc = r->rip,
                                     .value = {r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi,
                                               r->rbp, r->rsp, r->r8, r->r9, r->r10, r->r11, r->r12,
                                               r->r13, r->r14, r->r15}};
}

static unsigned get_stack_pointer_number(enum cpu_kind cpu)
{
    return cpu == CPU_I386 ? DWARF_ESP : DWARF_RSP;
}

struct unwind_registers arch_make_blocked_registers(enum cpu_kind cpu, uint64_t sp, uint64_t pc)
{
    struct unwind_registers registers = {
        .cpu = cpu, .known = 1U << get_stack_pointer_number(cpu), .pc = pc};
    registers.value[get_stack_pointer_number(cpu)] = sp;
    return registers;
}

uint64_t arch_get_stack_pointer(const struct unwind_registers *registers)
{
    return registers->value[get_stack_pointer_number(registers->cpu)];
}

/* The kernel leaves orig_rax set when it rewinds a call or enters a handler, and rax is then not a
 * result. */
static bool is_returning_from_syscall(pid_t tid, const struct user_regs_struct *r)
{
    bool is_after_exec = r->orig_rax == SYS_execve && !r->rax && !r->rcx;
    if (is_after_exec || r->rcx == r->rip)
        return true;
    /* With FRED, `syscall` does not copy rip to rcx, so the instruction before rip decides. In the
     * other two states, those bytes could match by chance. */
    uint16_t instruction;
    bool is_entering_handler = !r->rax && r->rdx == r->rsp + sizeof(uint64_t) && r->rsi > r->rdx &&
                               r->rsi - r->rdx == SIGNAL_CONTEXT_BYTES;
    if (is_entering_handler ||
        !read_target_memory(tid, r->rip - SYSCALL_BYTES, &instruction, sizeof instruction) ||
        instruction != SYSCALL_INSTRUCTION)
        return false;
    bool is_rewound = (r->rax == r->orig_rax || r->rax == SYS_restart_syscall) &&
                      read_target_memory(tid, r->rip, &instruction, sizeof instruction) &&
                      instruction == SYSCALL_INSTRUCTION;
    return !is_rewound;
}

bool arch_decode_syscall(pid_t tid, const struct register_state *state, struct system_call *call)
{
    const struct user_regs_struct *r = &state->regs;
    if (state->cpu == CPU_I386)
        return i386_decode_syscall(tid, r, call);
    if ((int64_t)r->orig_rax < 0 || !is_returning_from_syscall(tid, r))
        return false;
    *call = (struct system_call){arch_get_syscall_name(state->cpu, (long)r->orig_rax, r->rdi),
                                 {r->rdi, r->rsi, r->rdx, r->r10, r->r8, r->r9},
                                 (int64_t)r->rax,
                                 sizeof(int64_t)};
    return true;
}

bool arch_confirm_syscall(pid_t, bool, struct register_state *, struct system_call *)
{
    return true;
}

bool arch_can_restart_syscalls(pid_t)
{
    return true;
}

bool arch_restart_syscall(pid_t tid, uint64_t, const struct register_state *state)
{
    struct user_regs_struct regs = state->regs;
    regs.rax = (uint64_t)RESULT_ERESTARTNOHAND;
    return ptrace(PTRACE_SETREGS, tid, nullptr, &regs) == 0;
}

bool arch_has_restart_block(pid_t, const struct register_state *, const struct system_call *call)
{
    return call->name && call->result == RESULT_ERESTART_RESTARTBLOCK;
}

const bool arch_restart_needs_stub = false;

bool arch_discard_restart_block(pid_t tid, uint64_t stub_addr, const struct register_state *state)
{
    return arch_restart_syscall(tid, stub_addr, state);
}

/* The stub's data, at the stack pointer. A thread may still be blocked in the stub of an earlier
 * release when it is replaced, so keep this layout and the offset of the `syscall` instruction. */
struct stub_frame {
    int64_t continuation;
    uint64_t number, second_rsi, second_rdx;
    uint64_t total, rdi, rsi, rdx, r10, r8, r9, flags, rip, rsp;
};

extern const uint8_t csamp_stub_x86_64[], csamp_stub_x86_64_exit[];
__asm__(".pushsection .rodata\n"
        ".globl csamp_stub_x86_64, csamp_stub_x86_64_exit\n"
        "csamp_stub_x86_64:\n"
        "1:  syscall\n"
        "    mov (%rsp), %rcx\n"
        "    orq $-1, (%rsp)\n"
        "    mov 24(%rsp), %rdx\n"
        "    cmp $-0x5a3c1e97, %ecx\n"
        "    je 5f\n"
        "    test %rax, %rax\n"
        "    js 2f\n"
        "    jrcxz 4f\n"
        "    add %rax, 32(%rsp)\n"
        "    mov 16(%rsp), %rsi\n"
        "3:  cmp %rcx, %rax\n"
        "    jne 2f\n"
        "    mov 8(%rsp), %rax\n"
        "    jmp 1b\n"
        "4:  lea 56(%rsi), %rcx\n" /* RERUN_PARTIAL_MESSAGE */
        "    mov (%rcx), %eax\n"
        "    add 64(%rcx), %eax\n"
        "    add 72(%rcx), %eax\n"
        "    mov 76(%rcx), %ecx\n"
        "    mov 16(%rsp), %rsi\n"
        "    mov %eax, -8(%rsi)\n"
        "    jmp 3b\n"
        "5:  cmp 16(%rsp), %rax\n" /* RERUN_WHOLE_CALL */
        "    cmove %rdx, %rax\n"
        "    mov %rax, 32(%rsp)\n"
        "csamp_stub_x86_64_exit:\n"
        "2:  add $32, %rsp\n"
        "    pop %rax\n"
        "    pop %rdi\n"
        "    pop %rsi\n"
        "    pop %rdx\n"
        "    pop %r10\n"
        "    pop %r8\n"
        "    pop %r9\n"
        "    popf\n"
        "    pop %rcx\n" /* a system call clobbers rcx; `ret` would violate a shadow stack */
        "    pop %rsp\n"
        "    jmp *%rcx\n"
        "    .org csamp_stub_x86_64 + 112\n"
        ".popsection\n");

/* clang-format off */
static const uint8_t stub_rules[] = {
    0x0f, 4, 0x77, 0x80 | offsetof(struct stub_frame, rsp), 0, 0x06, /* the CFA is the saved rsp */
    0x10, 16, 3, 0x77, 0x80 | offsetof(struct stub_frame, rip), 0,   /* the return address */
    0xc3, 0xc6, 0xcc, 0xcd, 0xce, 0xcf, /* rbx, rbp and r12 to r15 are the caller's */
};
/* clang-format on */

struct stub arch_get_stub(enum cpu_kind cpu)
{
    if (cpu == CPU_I386)
        return i386_get_stub();
    return (struct stub){csamp_stub_x86_64, STUB_BYTES, stub_rules, sizeof stub_rules,
                         (uintptr_t)csamp_stub_x86_64_exit - (uintptr_t)csamp_stub_x86_64};
}

bool arch_leave_stub(pid_t tid, uint64_t stub_addr, const struct register_state *current,
                     struct register_state *outside)
{
    struct stub_frame frame;
    if (current->regs.rip > stub_addr + SYSCALL_BYTES)
        return false;
    *outside = *current;
    struct user_regs_struct *r = &outside->regs;
    if (current->cpu == CPU_I386)
        return i386_leave_stub(tid, r);
    if (!read_target_memory(tid, r->rsp, &frame, sizeof frame))
        return false;
    r->orig_rax = frame.number;
    r->rax = frame.total;
    r->rdi = frame.rdi;
    r->rsi = frame.rsi;
    r->rdx = frame.rdx;
    r->r10 = frame.r10;
    r->r8 = frame.r8;
    r->r9 = frame.r9;
    r->eflags = frame.flags;
    r->rip = r->rcx = frame.rip;
    r->rsp = frame.rsp;
    return true;
}

bool arch_leave_stub_blocked(pid_t tid, struct unwind_registers *registers)
{
    struct register_state current = {.regs.rsp = arch_get_stack_pointer(registers),
                                     .cpu = registers->cpu};
    struct register_state outside;
    if (!arch_leave_stub(tid, 0, &current, &outside))
        return false;
    *registers = arch_make_blocked_registers(registers->cpu, outside.regs.rsp, outside.regs.rip);
    return true;
}

static size_t get_frame_size(const struct register_state *state)
{
    return state->cpu == CPU_I386 ? I386_FRAME_BYTES : sizeof(struct stub_frame);
}

/* Two frames alternate, so that the one in use stays valid until the registers change. */
static uint64_t find_free_frame_addr(const struct register_state *current,
                                     const struct register_state *outside, size_t scratch_size)
{
    size_t size = get_frame_size(current) + scratch_size;
    uint64_t upper = (outside->regs.rsp - RED_ZONE_BYTES - size) & ~UINT64_C(7);
    return current->regs.rsp == upper ? upper - size : upper;
}

uint64_t arch_get_scratch_addr(const struct register_state *current,
                               const struct register_state *outside, size_t scratch_size)
{
    return find_free_frame_addr(current, outside, scratch_size) + get_frame_size(current);
}

uint64_t arch_get_marker_addr(const struct register_state *state)
{
    return find_free_frame_addr(state, state, 0);
}

bool arch_start_rerun(pid_t tid, uint64_t stub_addr, const struct register_state *current,
                      const struct register_state *outside, const struct rerun *rerun)
{
    uint64_t frame_addr = find_free_frame_addr(current, outside, rerun->scratch_size);
    if (current->cpu == CPU_I386)
        return i386_start_rerun(tid, stub_addr, frame_addr, &outside->regs, rerun);
    struct user_regs_struct r = outside->regs;
    struct {
        struct stub_frame frame;
        uint8_t scratch[MAX_SCRATCH_BYTES];
    } block = {.frame = {rerun->continuation, r.orig_rax, rerun->second_arguments[0],
                         rerun->second_arguments[1], (uint64_t)rerun->partial_result, r.rdi, r.rsi,
                         r.rdx, r.r10, r.r8, r.r9, r.eflags, r.rip, r.rsp}};
    memcpy(block.scratch, rerun->scratch, rerun->scratch_size);
    r.rsp = frame_addr;
    r.rdi = rerun->arguments[0];
    r.rsi = rerun->arguments[1];
    r.rdx = rerun->arguments[2];
    r.r10 = rerun->arguments[3];
    r.r8 = rerun->arguments[4];
    r.r9 = rerun->arguments[5];
    /* The stub's call appears to have been interrupted, so the kernel restarts it. If a handler
     * runs first, the program gets the short count or EINTR that the signal would have caused. */
    r.rip = r.rcx = stub_addr + SYSCALL_BYTES;
    r.rax = (uint64_t)RESULT_ERESTARTNOHAND;
    return write_target_memory(tid, r.rsp, &block, sizeof block.frame + rerun->scratch_size) &&
           ptrace(PTRACE_SETREGS, tid, nullptr, &r) == 0;
}
