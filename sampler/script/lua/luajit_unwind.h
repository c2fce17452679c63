/* Finds the native frame of LuaJIT's interpreter from code that runs on top of it: traces, which
 * have no CFI, and the interpreter's subroutines, whose CFI is that of the interpreter itself. */
#ifndef CSAMP_SAMPLER_SCRIPT_LUA_LUAJIT_UNWIND_H
#define CSAMP_SAMPLER_SCRIPT_LUA_LUAJIT_UNWIND_H

#include "sampler/script/lua/luajit_interpreter.h"
#include "sampler/script/lua/luajit_layout.h"

/* Reads *frame, and returns true if the interpreter has a C frame at `sp`. */
[[nodiscard]] bool luajit_read_c_frame(const struct script_walk *walk, uint64_t sp,
                                       struct luajit_c_frame *frame);

/* Implements unwind_generated_code. The caller that it returns is the interpreter, with the PC
 * trace_entry_vaddr. */
bool luajit_unwind_frame(struct script_walk *walk, struct unwind_registers *registers);

#endif
