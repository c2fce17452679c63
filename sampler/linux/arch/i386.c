#include "sampler/linux/arch/i386.h"

#include "sampler/linux/procfs/proc.h"

#include <asm/unistd_32.h>
#include <linux/ipc.h>
#include <linux/net.h>
#include <sys/ptrace.h>

constexpr uint16_t INT_80 = 0x80cd;
constexpr size_t INT_80_BYTES = 2;
constexpr size_t STUB_BYTES = 96;
constexpr uint64_t LAST_SIGNAL = 64;
/* Offsets of a handler's second and third arguments from its stack pointer. */
constexpr size_t HANDLER_INFO_OFFSET = 16;
constexpr size_t HANDLER_CONTEXT_OFFSET = 144;

static const char *const syscall_names[] = {
#include "calls_i386.inc"
};

/* The variants with 64-bit times or offsets get the names that they have in 64-bit programs. */
static const char *const common_names[] = {
    [__NR__newselect] = "select",
    [__NR_fcntl64] = "fcntl",
    [__NR_sendfile64] = "sendfile",
    [__NR_clock_nanosleep_time64] = "clock_nanosleep",
    [__NR_pselect6_time64] = "pselect6",
    [__NR_ppoll_time64] = "ppoll",
    [__NR_io_pgetevents_time64] = "io_pgetevents",
    [__NR_recvmmsg_time64] = "recvmmsg",
    [__NR_mq_timedsend_time64] = "mq_timedsend",
    [__NR_mq_timedreceive_time64] = "mq_timedreceive",
    [__NR_semtimedop_time64] = "semtimedop",
    [__NR_rt_sigtimedwait_time64] = "rt_sigtimedwait",
    [__NR_futex_time64] = "futex",
};

static const char *const ipc_names[] = {
    [SEMOP] = "semop", [SEMTIMEDOP] = "semtimedop", [MSGSND] = "msgsnd", [MSGRCV] = "msgrcv"};

/* The operations of socketcall that may wait. Their arguments are in an array. */
static const struct socket_operation {
    const char *name;
    size_t argument_count;
} socket_operations[] = {
    [SYS_CONNECT] = {"connect", 3},   [SYS_ACCEPT] = {"accept", 3},
    [SYS_SEND] = {"sendto", 4},       [SYS_RECV] = {"recvfrom", 4},
    [SYS_SENDTO] = {"sendto", 6},     [SYS_RECVFROM] = {"recvfrom", 6},
    [SYS_SENDMSG] = {"sendmsg", 3},   [SYS_RECVMSG] = {"recvmsg", 3},
    [SYS_ACCEPT4] = {"accept4", 4},   [SYS_RECVMMSG] = {"recvmmsg", 5},
    [SYS_SENDMMSG] = {"sendmmsg", 4},
};

static struct socket_operation find_socket_operation(long number, uint32_t operation)
{
    bool known = number == __NR_socketcall && operation < COUNT_OF(socket_operations);
    return known ? socket_operations[operation] : (struct socket_operation){};
}

#define NAME_IN(names, index) ((size_t)(index) < COUNT_OF(names) ? (names)[index] : nullptr)

const char *i386_get_syscall_name(long number, uint64_t first_argument)
{
    const char *name = find_socket_operation(number, (uint32_t)first_argument).name;
    if (number == __NR_ipc) /* The top half is a version. */
        name = NAME_IN(ipc_names, (uint16_t)first_argument);
    if (!name)
        name = NAME_IN(common_names, number);
    if (!name)
        name = NAME_IN(syscall_names, number);
    return name ? name : "";
}

static bool is_entering_handler(const struct user_regs_struct *r)
{
    return r->rax >= 1 && r->rax <= LAST_SIGNAL &&
           ((!r->rcx && !r->rdx) ||
            (r->rdx == r->rsp + HANDLER_INFO_OFFSET && r->rcx == r->rsp + HANDLER_CONTEXT_OFFSET));
}

/* The kernel leaves orig_ax set when it rewinds a call or enters a handler, and ax is then not a
 * result. A returning thread is just after an `int $0x80`: after sysenter or syscall, the kernel
 * sets ip and the registers as if the one in __kernel_vsyscall had been used. */
static bool is_returning_from_syscall(pid_t tid, const struct user_regs_struct *r)
{
    uint16_t previous_instruction;
    bool is_after_exec = r->orig_rax == __NR_execve && !(r->rax | r->rbx | r->rcx | r->rdx);
    return is_after_exec || (!is_entering_handler(r) &&
                             read_target_memory(tid, r->rip - INT_80_BYTES, &previous_instruction,
                                                sizeof previous_instruction) &&
                             previous_instruction == INT_80);
}

bool i386_decode_syscall(pid_t tid, const struct user_regs_struct *r, struct system_call *call)
{
    long number = (int32_t)r->orig_rax;
    if (number < 0 || !is_returning_from_syscall(tid, r))
        return false;
    uint32_t arguments[6] = {r->rbx, r->rcx, r->rdx, r->rsi, r->rdi, r->rbp};
    size_t memory_argument_count = find_socket_operation(number, r->rbx).argument_count;
    if (memory_argument_count) {
        memset(arguments, 0, sizeof arguments);
        if (!read_target_memory(tid, (uint32_t)r->rcx, arguments,
                                memory_argument_count * sizeof *arguments))
            return false;
    }
    *call = (struct system_call){.name = i386_get_syscall_name(number, r->rbx),
                                 .result = (int32_t)r->rax,
                                 .time_field_size = number >= __NR_clock_gettime64 ? 8 : 4};
    for (size_t i = 0; i < COUNT_OF(arguments); i++)
        call->arguments[i] = arguments[i];
    return true;
}

/* The stub's data, at the stack pointer. As in x86_64.c, keep the offsets of existing members. */
struct stub_frame {
    int32_t continuation;
    uint32_t number, second_ecx, second_edx;
    uint32_t edi, esi, ebp, unused, ebx, edx, ecx, total; /* in the order of popa */
    uint32_t flags, return_slot_addr; /* The slot is just below the program's stack pointer. */
    uint32_t esp, eip;
    uint32_t socket_arguments[2][6];
    uint32_t argument_1, second_arguments[2], padding; /* even for socketcall */
};
static_assert(sizeof(struct stub_frame) == I386_FRAME_BYTES, "x86_64.c reserves I386_FRAME_BYTES");

extern const uint8_t csamp_stub_i386[], csamp_stub_i386_exit[];
__asm__(".pushsection .rodata\n"
        ".globl csamp_stub_i386, csamp_stub_i386_exit\n"
        ".code32\n"
        "csamp_stub_i386:\n"
        "1:  int $0x80\n"
        "    mov (%esp), %edx\n"
        "    orl $-1, (%esp)\n"
        "    mov 116(%esp), %ecx\n"
        "    cmp $-0x5a3c1e97, %edx\n"
        "    je 5f\n"
        "    test %eax, %eax\n"
        "    js 2f\n"
        "    test %edx, %edx\n"
        "    jz 4f\n"
        "    add %eax, 44(%esp)\n"
        "3:  cmp %edx, %eax\n"
        "    jne 2f\n"
        "    mov 4(%esp), %eax\n"
        "    mov 8(%esp), %ecx\n"
        "    mov 12(%esp), %edx\n"
        "    jmp 1b\n"
        "4:  mov 112(%esp), %edx\n" /* RERUN_PARTIAL_MESSAGE */
        "    mov 28(%edx), %eax\n"
        "    add 60(%edx), %eax\n"
        "    add 64(%edx), %eax\n"
        "    mov 68(%edx), %edx\n"
        "    mov %eax, -4(%ecx)\n"
        "    jmp 3b\n"
        "5:  cmp %ecx, %eax\n" /* RERUN_WHOLE_CALL */
        "    cmove 120(%esp), %eax\n"
        "    mov %eax, 44(%esp)\n"
        "csamp_stub_i386_exit:\n"
        "2:  add $16, %esp\n"
        "    popal\n"
        "    popfl\n"
        "    pop %esp\n"
        "    ret\n"
        "    .org csamp_stub_i386 + 96\n"
        ".code64\n"
        ".popsection\n");

#define SAVED_IN_FRAME(number, member) 0x10, number, 2, 0x74, offsetof(struct stub_frame, member)

/* clang-format off */
static const uint8_t stub_rules[] = {
    0x0f, 3, 0x74, offsetof(struct stub_frame, esp), 0x06, /* the CFA is the saved esp */
    SAVED_IN_FRAME(8, eip), SAVED_IN_FRAME(3, ebx), SAVED_IN_FRAME(5, ebp),
    SAVED_IN_FRAME(6, esi), SAVED_IN_FRAME(7, edi),
    0xc0, 0xc1, 0xc2, 0xc4, /* no rule is left for eax, ecx, edx and esp */
};
/* clang-format on */

struct stub i386_get_stub(void)
{
    return (struct stub){csamp_stub_i386, STUB_BYTES, stub_rules, sizeof stub_rules,
                         (uintptr_t)csamp_stub_i386_exit - (uintptr_t)csamp_stub_i386};
}

bool i386_leave_stub(pid_t tid, struct user_regs_struct *r)
{
    struct stub_frame frame;
    if (!read_target_memory(tid, r->rsp, &frame, sizeof frame))
        return false;
    r->orig_rax = frame.number;
    r->rax = frame.total;
    r->rbx = frame.ebx;
    r->rcx = frame.ecx;
    r->rdx = frame.edx;
    r->rsi = frame.esi;
    r->rdi = frame.edi;
    r->rbp = frame.ebp;
    r->eflags = frame.flags;
    r->rip = frame.eip;
    r->rsp = frame.esp;
    return true;
}

/* The stub also uses socketcall, because a seccomp filter may allow no other form. */
static void pass_arguments_in_memory(struct stub_frame *frame, struct user_regs_struct *r,
                                     const struct rerun *rerun)
{
    for (size_t i = 0; i < COUNT_OF(rerun->arguments); i++)
        frame->socket_arguments[0][i] = frame->socket_arguments[1][i] = rerun->arguments[i];
    frame->socket_arguments[1][1] = rerun->second_arguments[0];
    frame->socket_arguments[1][2] = rerun->second_arguments[1];
    r->rcx = r->rsp + offsetof(struct stub_frame, socket_arguments);
    frame->second_ecx = r->rcx + sizeof frame->socket_arguments[0];
}

static void pass_arguments_in_registers(struct stub_frame *frame, struct user_regs_struct *r,
                                        const struct rerun *rerun)
{
    r->rbx = (uint32_t)rerun->arguments[0];
    r->rcx = (uint32_t)rerun->arguments[1];
    r->rdx = (uint32_t)rerun->arguments[2];
    r->rsi = (uint32_t)rerun->arguments[3];
    r->rdi = (uint32_t)rerun->arguments[4];
    r->rbp = (uint32_t)rerun->arguments[5];
    frame->second_ecx = rerun->second_arguments[0];
    frame->second_edx = rerun->second_arguments[1];
}

bool i386_start_rerun(pid_t tid, uint64_t stub_addr, uint64_t frame_addr,
                      const struct user_regs_struct *outside, const struct rerun *rerun)
{
    struct user_regs_struct r = *outside;
    struct {
        struct stub_frame frame;
        uint8_t scratch[MAX_SCRATCH_BYTES];
    } block = {
        .frame = {.continuation = (int32_t)rerun->continuation,
                  .number = r.orig_rax,
                  .edi = r.rdi,
                  .esi = r.rsi,
                  .ebp = r.rbp,
                  .ebx = r.rbx,
                  .edx = r.rdx,
                  .ecx = r.rcx,
                  .total = (uint32_t)rerun->partial_result,
                  .flags = r.eflags,
                  .return_slot_addr = r.rsp - sizeof(uint32_t),
                  .esp = r.rsp,
                  .eip = r.rip,
                  .argument_1 = rerun->arguments[1],
                  .second_arguments = {rerun->second_arguments[0], rerun->second_arguments[1]}}};
    struct stub_frame *frame = &block.frame;
    memcpy(block.scratch, rerun->scratch, rerun->scratch_size);
    r.rsp = frame_addr;
    bool keeps_arguments = rerun->continuation == RERUN_WHOLE_CALL;
    if (!keeps_arguments && frame->number == __NR_socketcall)
        pass_arguments_in_memory(frame, &r, rerun);
    else if (!keeps_arguments)
        pass_arguments_in_registers(frame, &r, rerun);
    r.rip = stub_addr + INT_80_BYTES;
    r.rax = (uint64_t)RESULT_ERESTARTNOHAND;
    return write_target_memory(tid, frame->return_slot_addr, &frame->eip, sizeof frame->eip) &&
           write_target_memory(tid, frame_addr, &block, sizeof *frame + rerun->scratch_size) &&
           ptrace(PTRACE_SETREGS, tid, nullptr, &r) == 0;
}
