/* A build of PUC Lua in a binary. */
#ifndef CSAMP_SAMPLER_SCRIPT_LUA_PUC_INTERPRETER_H
#define CSAMP_SAMPLER_SCRIPT_LUA_PUC_INTERPRETER_H

#include "sampler/script/lua/puc_layout.h"
#include "sampler/script/lua/section_scan.h"
#include "sampler/script/runtime.h"

/* rbx, rbp and r12 to r15, by DWARF number. */
constexpr uint32_t CALLEE_SAVED_REGISTERS = 1U << 3 | 1U << 6 | 0xfU << 12;

struct puc_interpreter {
    struct interpreter base;
    const struct puc_layout *layout;
    struct vaddr_range evaluator; /* luaV_execute */
    /* Where the prologue of the evaluator stores its lua_State argument: a mask of callee-saved
     * registers, and an offset from the caller's stack pointer, or 0. */
    uint32_t state_registers;
    int64_t state_slot_offset;
};

struct interpreter *puc_detect(const struct elf_file *elf, const char *path);

#endif
