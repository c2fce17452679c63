/* Collects the frames of each Lua thread (a lua_State) in a stack, and distributes them among the
 * native frames that evaluate them. Each entry from C into Lua has one such native frame, and the
 * Lua frames that it runs form a segment. */
#ifndef CSAMP_SAMPLER_SCRIPT_LUA_INTERLEAVE_H
#define CSAMP_SAMPLER_SCRIPT_LUA_INTERLEAVE_H

#include "sampler/script/lua/call_cache.h"

struct lua_frame {
    uint32_t function_index, line;
};

/* A native frame of the evaluation loop. */
struct evaluation {
    uint64_t state_addr;
    size_t native_index;
    size_t first_frame, end_frame;
    bool is_assigned;
};

/* The `cache` of a Lua runtime. */
struct lua_reader {
    struct script_walk *walk;
    struct function_cache cache;
    struct call_cache calls;
    ARRAY(struct evaluation) evaluations; /* innermost first */
    ARRAY(struct lua_frame) frames;       /* innermost first within each Lua thread */
    ARRAY(size_t) segment_ends;           /* of the Lua thread being read: indexes in `frames` */
};

/* Whether the innermost segment of a Lua thread is known to have a native frame. */
enum thread_extent {
    THREAD_TRUNCATED,       /* it has, and outer segments are missing */
    THREAD_COMPLETE,        /* it has */
    THREAD_MAY_BE_ENTERING, /* it has none if the segments outnumber the native frames */
};

/* Appends the frames and segments of the Lua thread whose innermost native frame is `innermost`. */
typedef enum thread_extent read_thread_function(struct lua_reader *reader,
                                                const struct evaluation *innermost);

/* Returns the reader of `walk`, with no evaluations. */
struct lua_reader *lua_reader_begin(struct script_walk *walk);
void lua_reader_destroy(void *cache);

/* Calls `read_thread` for each Lua thread in reader->evaluations, and adds the frames to the walk.
 */
void lua_reader_add_frames(struct lua_reader *reader, read_thread_function *read_thread);

/* Returns the value of register `number` in native frame `native_index`, or 0 if it is unknown. */
static inline uint64_t get_frame_register(const struct script_walk *walk, size_t native_index,
                                          unsigned number)
{
    const struct unwind_registers *registers = &walk->native_registers[native_index];
    return registers->known >> number & 1 ? registers->value[number] : 0;
}

/* Returns the 64-bit word at `runtime_addr`, or 0 if it is unreadable. */
static inline uint64_t read_word(struct memory_cache *memory, uint64_t runtime_addr)
{
    uint64_t word;
    return memory_cache_read(memory, runtime_addr, &word, sizeof word) ? word : 0;
}

/* Returns false for most values that are not the address of an object, which saves a failing read.
 */
static inline bool is_object_address(uint64_t value)
{
    return value >= 0x10000 && value < UINT64_C(1) << 47 && value % 8 == 0;
}

#endif
