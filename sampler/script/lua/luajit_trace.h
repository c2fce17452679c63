/* The Lua stack while a compiled trace runs. A trace does not write the frames that it has inlined,
 * but the snapshot that covers each machine instruction describes them. */
#ifndef CSAMP_SAMPLER_SCRIPT_LUA_LUAJIT_TRACE_H
#define CSAMP_SAMPLER_SCRIPT_LUA_LUAJIT_TRACE_H

#include "sampler/script/lua/luajit_interpreter.h"

/* The slots of a Lua stack, as modified by a snapshot if `entry_count` is not 0. */
struct stack_view {
    struct memory_cache *memory;
    uint64_t first_slot_addr; /* of the snapshot's slot 0 */
    uint64_t ir_addr;
    size_t entry_count;
    uint32_t entries[UINT8_MAX + 2];
};

/* The innermost frame of a Lua thread. */
struct frame_position {
    uint64_t base_addr;
    uint64_t pc; /* the address after the current instruction, or 0 */
};

/* Applies the snapshot for the machine instruction at `code_addr` to `view`, and replaces
 * *position, whose base must be the trace's. Returns false if no trace has that instruction. */
[[nodiscard]] bool luajit_apply_snapshot(const struct script_walk *walk, uint64_t global_addr,
                                         uint64_t code_addr, struct stack_view *view,
                                         struct frame_position *position);

/* Returns the value in a slot, or 0 if it is unreadable or only the trace's registers hold it. */
uint64_t stack_view_read_slot(const struct stack_view *view, uint64_t slot_addr);

#endif
