#include "sampler/linux/arch/arm64.h"

#include <sys/ptrace.h>
#include <sys/uio.h>

constexpr unsigned DWARF_SP = 31;
/* This bit of an address selects between the user and the kernel address ranges. */
constexpr uint64_t KERNEL_HALF_BIT = UINT64_C(1) << 55;

static const char *const syscall_names[] = {
#include "calls_native.inc"
};

enum cpu_kind arch_get_cpu_kind(bool)
{
    return CPU_ARM64;
}

bool arch_supports_32_bit_machine(unsigned)
{
    return false;
}

const char *arch_get_syscall_name(enum cpu_kind, long number, uint64_t)
{
    return (size_t)number < COUNT_OF(syscall_names) && syscall_names[number] ? syscall_names[number]
                                                                             : "";
}

bool arm64_get_registers(pid_t tid, int note_type, void *bytes, size_t size)
{
    struct iovec buffer = {bytes, size};
    return ptrace(PTRACE_GETREGSET, tid, (long)note_type, &buffer) == 0 && buffer.iov_len == size;
}

bool arm64_set_registers(pid_t tid, int note_type, const void *bytes, size_t size)
{
    return ptrace(PTRACE_SETREGSET, tid, (long)note_type, &(struct iovec){(void *)bytes, size}) ==
           0;
}

/* Fails for a 32-bit thread, whose register set is smaller. */
bool arch_read_registers(pid_t tid, struct register_state *state)
{
    *state = (struct register_state){.cpu = CPU_ARM64};
    return arm64_get_registers(tid, NT_PRSTATUS, &state->regs, sizeof state->regs);
}

/* The mask is the same in every process, so a blocked thread need not be stopped to read it. The
 * instruction is xpaclri, a no-op on a CPU without pointer authentication. */
uint64_t arm64_get_signature_mask(void)
{
    register uint64_t address __asm__("x30") = ~KERNEL_HALF_BIT;
    __asm__("hint 7" : "+r"(address));
    return address ^ ~KERNEL_HALF_BIT;
}

struct unwind_registers arch_get_unwind_registers(const struct register_state *state)
{
    struct unwind_registers registers =
        arch_make_blocked_registers(CPU_ARM64, state->regs.sp, state->regs.pc);
    registers.known = UINT32_MAX;
    memcpy(registers.value, state->regs.regs, sizeof state->regs.regs);
    return registers;
}

struct unwind_registers arch_make_blocked_registers(enum cpu_kind cpu, uint64_t sp, uint64_t pc)
{
    return (struct unwind_registers){.cpu = cpu,
                                     .known = 1U << DWARF_SP,
                                     .pc = pc,
                                     .value[DWARF_SP] = sp,
                                     .signature_mask = arm64_get_signature_mask()};
}

uint64_t arch_get_stack_pointer(const struct unwind_registers *registers)
{
    return registers->value[DWARF_SP];
}
