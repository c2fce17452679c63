#include "sampler/linux/restart/blocked_stack.h"

#include "sampler/linux/arch/arch.h"
#include "sampler/linux/restart/vdso_stub.h"

bool capture_blocked_stack(struct capture *capture, struct target_thread *thread,
                           struct prefetch_pages *pages, struct blocked_stack *blocked)
{
    struct blocked_call *call = &blocked->call;
    struct address_space *space = thread->process->address_space;
    if (!thread_read_blocked_call(thread, call) ||
        (!space && !(space = address_space_get_current(thread->process, thread->tid))))
        return false;
    blocked->call_name = arch_get_syscall_name(space->cpu, call->number, call->arguments[0]);
    struct unwind_registers registers = arch_make_blocked_registers(space->cpu, call->sp, call->pc);
    if (stub_find_containing(space, thread->tid, call->pc) &&
        !arch_leave_stub_blocked(thread->tid, &registers))
        return false;
    return capture_stack(capture, thread, &registers, pages, &blocked->stack);
}
