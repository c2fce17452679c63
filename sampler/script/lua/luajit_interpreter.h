/* A build of LuaJIT in a binary, and the native frames of its interpreter and traces. */
#ifndef CSAMP_SAMPLER_SCRIPT_LUA_LUAJIT_INTERPRETER_H
#define CSAMP_SAMPLER_SCRIPT_LUA_LUAJIT_INTERPRETER_H

#include "sampler/script/lua/section_scan.h"
#include "sampler/script/runtime.h"

/* The interpreter's registers, by DWARF number. Around some calls of C functions, it keeps the base
 * in LUAJIT_SAVED_BASE_REGISTER. */
constexpr unsigned LUAJIT_BASE_REGISTER = 1;
constexpr unsigned LUAJIT_PC_REGISTER = 3;
constexpr unsigned LUAJIT_SAVED_BASE_REGISTER = 6;
constexpr unsigned LUAJIT_DISPATCH_REGISTER = 14;

struct luajit_interpreter {
    struct interpreter base;    /* the range with inexact CFI is all of the assembly code */
    uint64_t ffi_call_vaddr;    /* the end of the interpreter, which lj_vm_ffi_call follows */
    uint64_t trace_entry_vaddr; /* in the code that jumps to a trace */
    /* Offsets from the global state. */
    uint64_t dispatch_offset, traces_offset, jit_base_offset, current_thread_offset;
};

static inline const struct luajit_interpreter *get_luajit(const struct script_walk *walk)
{
    return (const struct luajit_interpreter *)walk->interpreter;
}

static inline bool is_luajit_assembly(const struct script_walk *walk, uint64_t runtime_addr)
{
    return runtime_addr - walk->bias - walk->interpreter->inexact_cfi_vaddr <
           walk->interpreter->inexact_cfi_size;
}

struct interpreter *luajit_detect(const struct elf_file *elf, const char *path);

#endif
