#include "sampler/script/lua/luajit_unwind.h"

#include "sampler/script/lua/luajit_object.h"
#include "sampler/unwind/core/cpu.h"

/* The most stack that a trace and its exit handler, or an FFI call, use below the C frame. */
constexpr uint64_t MAX_TRACE_FRAME_BYTES = 2048;
constexpr uint64_t STACK_ALIGNMENT = 16;
constexpr unsigned MAX_C_FRAMES = 256;

bool luajit_read_c_frame(const struct script_walk *walk, uint64_t sp, struct luajit_c_frame *frame)
{
    struct luajit_thread thread;
    if (sp % STACK_ALIGNMENT || !memory_cache_read(walk->memory, sp, frame, sizeof *frame) ||
        !luajit_read_object(walk->memory, frame->thread_addr, LUAJIT_THREAD, &thread,
                            sizeof thread))
        return false;
    uint64_t frame_addr = thread.c_frame_addr & ~LUAJIT_C_FRAME_FLAGS;
    for (unsigned i = 0; frame_addr && frame_addr != sp && i < MAX_C_FRAMES; i++)
        frame_addr =
            read_word(walk->memory, frame_addr + offsetof(struct luajit_c_frame, previous_addr)) &
            ~LUAJIT_C_FRAME_FLAGS;
    return frame_addr == sp;
}

/* Returns the innermost C frame of the running Lua thread, or 0. */
static uint64_t find_frame_by_dispatch(const struct script_walk *walk, uint64_t dispatch_addr)
{
    const struct luajit_interpreter *interpreter = get_luajit(walk);
    uint64_t global_addr = dispatch_addr - interpreter->dispatch_offset;
    struct luajit_thread thread;
    if (!is_object_address(global_addr) ||
        !luajit_read_object(
            walk->memory, read_word(walk->memory, global_addr + interpreter->current_thread_offset),
            LUAJIT_THREAD, &thread, sizeof thread) ||
        thread.global_addr != global_addr)
        return 0;
    return thread.c_frame_addr & ~LUAJIT_C_FRAME_FLAGS;
}

/* A blocked thread has no known dispatch register. */
static uint64_t find_frame_in_stack(const struct script_walk *walk, uint64_t sp)
{
    for (uint64_t offset = STACK_ALIGNMENT; offset <= MAX_TRACE_FRAME_BYTES;
         offset += STACK_ALIGNMENT) {
        uint64_t frame_addr = sp - sp % STACK_ALIGNMENT + offset;
        if (luajit_read_c_frame(walk, frame_addr, &(struct luajit_c_frame){}))
            return frame_addr;
    }
    return 0;
}

bool luajit_unwind_frame(struct script_walk *walk, struct unwind_registers *registers)
{
    const struct luajit_interpreter *interpreter = get_luajit(walk);
    struct cpu_info cpu = get_cpu_info(CPU_X86_64);
    uint64_t sp = registers->value[cpu.sp];
    bool is_assembly = is_luajit_assembly(walk, registers->pc);
    /* The CFI of an FFI call needs the frame pointer, which a blocked thread may lack. */
    bool is_ffi_call = is_assembly && registers->pc - walk->bias >= interpreter->ffi_call_vaddr;
    if (is_ffi_call ? registers->known & get_register_bit(cpu.fp)
                    : is_assembly && luajit_read_c_frame(walk, sp, &(struct luajit_c_frame){}))
        return false;
    uint64_t frame_addr =
        !is_ffi_call && registers->known & get_register_bit(LUAJIT_DISPATCH_REGISTER)
            ? find_frame_by_dispatch(walk, registers->value[LUAJIT_DISPATCH_REGISTER])
            : find_frame_in_stack(walk, sp);
    if (frame_addr <= sp || frame_addr - sp > MAX_TRACE_FRAME_BYTES)
        return false;
    registers->pc = interpreter->trace_entry_vaddr + walk->bias;
    registers->value[cpu.sp] = frame_addr;
    /* The interpreter's CFI restores the other callee-saved registers, except r12 and r13. */
    registers->known = get_register_bit(cpu.sp);
    return true;
}
