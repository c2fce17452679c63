/* dump_heap RUNTIME interpreted|compiled FILE: runs a script in a heap at a fixed address, and
 * writes the heap during a call, as a seed for lua_fuzz.c. */
#include "tests/fuzz/lua_heap.h"

#include <lauxlib.h>
#include <lualib.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

constexpr size_t HEAP_BYTES = 1U << 20;
constexpr unsigned RDX = 1;
constexpr unsigned RBX = 3;
constexpr unsigned RSP = 7;
constexpr unsigned R14 = 14;

static const char script[] =
    "local function clamp(x) if x < 0 then return 0 end return x % 3 end\n"
    "local Shape = {} Shape.__index = Shape\n"
    "function Shape:draw(...) for i = 1, 200 do n = clamp(i) end dump() end\n"
    "local shape = setmetatable({}, Shape)\n"
    "local lazy = setmetatable({}, {__index = function() shape:draw(1) end})\n"
    "game = {update = function() return (lazy.x) end}\n"
    "local function run() game.update() end\n"
    "pcall(run)";

static struct heap_header *header;
static size_t used_bytes = sizeof *header;
static char **arguments;

static void *allocate_block(void *, void *block, size_t old_size, size_t size)
{
    if (!size || size > HEAP_BYTES - used_bytes)
        return nullptr;
    void *new_block = (char *)header + used_bytes;
    used_bytes += (size + 15) / 16 * 16;
    return block ? memcpy(new_block, block, old_size < size ? old_size : size) : new_block;
}

/* Makes the header describe a stop in the middle of the script's trace. */
static void enter_trace(const struct luajit_thread *thread)
{
    const struct luajit_instruction *return_pc =
        ((const struct luajit_instruction **)thread->base_addr)[-1];
    header->global.jit_base_addr = thread->base_addr - 16 - UINT64_C(8) * return_pc[-1].a;
    header->global.traces_addr = (uint64_t)header->trace_addrs;
    header->registers[RSP] = (uint64_t)header->trace_frame;
    static const uint8_t store_number[] = {0x41, 0xc7, 0x86, 0, 0, 0, 0, 1, 0, 0, 0};
    memcpy(header->code, store_number, sizeof store_number);
    for (size_t offset = sizeof *header; offset < used_bytes; offset += 16) {
        struct luajit_trace *trace = (struct luajit_trace *)((char *)header + offset);
        if (trace->type != LUAJIT_TRACE || trace->snapshots_addr - (uint64_t)trace > 4096)
            continue;
        header->trace_addrs[1] = (uint64_t)trace;
        trace->code_addr = (uint64_t)header->code;
        const struct luajit_snapshot *snapshots = (const void *)trace->snapshots_addr;
        header->pc = trace->code_addr + snapshots[1].code_offset;
    }
}

static int dump_heap(lua_State *state)
{
    header->registers[RSP] = (uint64_t)&header->c_frame;
    if (strcmp(arguments[1], "luajit") != 0) {
        header->minor_version = LUA_VERSION_NUM % 100;
        header->registers[RBX] = (uint64_t)state;
    } else {
        struct luajit_thread *thread = (struct luajit_thread *)state;
        header->c_frame.thread_addr = header->global.current_thread_addr = (uint64_t)thread;
        header->registers[RDX] = thread->base_addr;
        header->registers[R14] = thread->global_addr = (uint64_t)&header->global;
        thread->c_frame_addr = (uint64_t)&header->c_frame;
        if (strcmp(arguments[2], "compiled") == 0)
            enter_trace(thread);
    }
    FILE *file = fopen(arguments[3], "w");
    _Exit(!file || fwrite(header, used_bytes, 1, file) != 1 || fclose(file) != 0);
}

int main(int argc, char **argv)
{
    arguments = argv;
    header = mmap((void *)HEAP_ADDR, HEAP_BYTES, PROT_READ | PROT_WRITE,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    if (argc != 4 || header == MAP_FAILED)
        return 1;
    lua_State *state = lua_newstate(allocate_block, nullptr);
    luaL_openlibs(state);
    lua_register(state, "dump", dump_heap);
    if (luaL_loadbuffer(state, script, sizeof script - 1, "@seed.lua") == 0)
        lua_call(state, 0, 0);
    return 1;
}
