/* The input of lua_fuzz.c: a target's memory at a fixed address, which starts with the state of its
 * stopped thread. */
#ifndef CSAMP_TESTS_FUZZ_LUA_HEAP_H
#define CSAMP_TESTS_FUZZ_LUA_HEAP_H

#include "sampler/script/lua/luajit_layout.h"

constexpr uint64_t HEAP_ADDR = 0x10000000;

struct heap_header {
    uint64_t minor_version; /* of PUC Lua; any other value selects LuaJIT */
    uint64_t pc;            /* in a trace, or 0 */
    uint64_t registers[16];
    /* For LuaJIT: the native stack, the parts of the global state that are read, and a trace. */
    alignas(16) uint8_t trace_frame[16];
    struct luajit_c_frame c_frame;
    struct heap_global {
        uint64_t vm_state, current_thread_addr, jit_base_addr, traces_addr;
    } global;
    uint64_t trace_addrs[2];
    uint8_t code[16];
};

#endif
