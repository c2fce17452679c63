/* Reads the stack of PUC Lua: each native frame of luaV_execute leads to a lua_State, and that to a
 * list of CallInfo. */
#include "sampler/script/lua/identity.h"
#include "sampler/script/lua/interleave.h"
#include "sampler/script/lua/puc_interpreter.h"
#include "sampler/script/lua/puc_prototype.h"
#include "sampler/script/lua/runtimes.h"

/* A call or a return updates a CallInfo and its function in several steps. A tail call in Lua 5.1
 * does so for the innermost two. */
constexpr size_t MAX_TRANSIENT_CALLS = 2;

struct thread_state {
    uint64_t call_info_addr;
    uint64_t base_call_info_addr, saved_pc; /* Lua 5.1 only */
    bool is_main;
};

enum call_kind { CALL_INVALID, CALL_OF_C, CALL_OF_LUA };

struct call_info {
    uint64_t previous_addr; /* 0 for the base CallInfo, which has no function */
    uint64_t function_slot_addr, saved_pc;
    bool is_fresh, is_tail_call, is_yieldable_pcall;
};

/* The Lua frame that was added last. */
struct callee {
    uint32_t function_index; /* or NOT_FOUND */
    bool is_fresh, is_tail_call;
    size_t c_call_count; /* the C functions between it and the present call */
};

static const struct puc_interpreter *get_interpreter(const struct script_walk *walk)
{
    return (const struct puc_interpreter *)walk->interpreter;
}

static bool read_state(const struct script_walk *walk, uint64_t state_addr,
                       struct thread_state *state)
{
    auto offsets = &get_interpreter(walk)->layout->state;
    uint8_t bytes[PUC_MAX_STRUCT_BYTES];
    if (!is_object_address(state_addr) ||
        !memory_cache_read(walk->memory, state_addr, bytes, sizeof bytes) ||
        bytes[PUC_OBJECT_TYPE_OFFSET] != PUC_TYPE_THREAD)
        return false;
    uint64_t global_addr = get_field(bytes, offsets->global, 8);
    /* The main thread and the global state are one allocation. */
    *state = (struct thread_state){.call_info_addr = get_field(bytes, offsets->call_info, 8),
                                   .is_main = global_addr == state_addr + offsets->size};
    if (offsets->base_call_info) {
        state->base_call_info_addr = get_field(bytes, offsets->base_call_info, 8);
        state->saved_pc = get_field(bytes, offsets->saved_pc, 8);
    }
    return is_object_address(global_addr) && is_object_address(state->call_info_addr);
}

static uint64_t find_state_in_registers(const struct script_walk *walk, size_t native_index,
                                        uint32_t register_mask)
{
    for (; register_mask; register_mask &= register_mask - 1) {
        uint64_t value =
            get_frame_register(walk, native_index, (unsigned)__builtin_ctz(register_mask));
        if (read_state(walk, value, &(struct thread_state){}))
            return value;
    }
    return 0;
}

/* Returns the lua_State that native frame `native_index` evaluates, or 0. */
static uint64_t find_state(const struct script_walk *walk, size_t native_index)
{
    const struct puc_interpreter *interpreter = get_interpreter(walk);
    uint64_t state_addr = find_state_in_registers(walk, native_index, interpreter->state_registers);
    if (state_addr)
        return state_addr;
    if (interpreter->state_slot_offset && native_index + 1 < walk->native_count) {
        state_addr = read_word(walk->memory, walk->native_frames[native_index + 1].sp +
                                                 (uint64_t)interpreter->state_slot_offset);
        if (read_state(walk, state_addr, &(struct thread_state){}))
            return state_addr;
    }
    /* The compiler may move the pointer between registers. */
    return find_state_in_registers(walk, native_index,
                                   native_index ? CALLEE_SAVED_REGISTERS : UINT16_MAX);
}

static bool read_call(const struct script_walk *walk, const struct thread_state *state,
                      uint64_t call_info_addr, struct call_info *call)
{
    auto offsets = &get_interpreter(walk)->layout->call_info;
    uint8_t bytes[PUC_MAX_STRUCT_BYTES];
    if (!memory_cache_read(walk->memory, call_info_addr, bytes, offsets->size))
        return false;
    *call = (struct call_info){.function_slot_addr = get_field(bytes, offsets->function, 8),
                               .saved_pc = get_field(bytes, offsets->saved_pc, 8)};
    if (!offsets->previous) {
        if (call_info_addr > state->base_call_info_addr)
            call->previous_addr = call_info_addr - offsets->size;
        call->is_tail_call = get_field(bytes, offsets->tail_call_count, 4);
        return call_info_addr >= state->base_call_info_addr;
    }
    uint64_t status = get_field(bytes, offsets->status, 2);
    call->previous_addr = get_field(bytes, offsets->previous, 8);
    call->is_fresh = status & offsets->fresh_flag;
    call->is_tail_call = status & offsets->tail_flag;
    call->is_yieldable_pcall = status & offsets->yieldable_pcall_flag;
    return true;
}

/* Sets *prototype if the closure is a Lua function. */
static enum call_kind read_closure(const struct script_walk *walk, uint64_t closure_addr,
                                   struct puc_prototype *prototype)
{
    const struct puc_layout *layout = get_interpreter(walk)->layout;
    uint8_t bytes[PUC_MAX_STRUCT_BYTES];
    if (!memory_cache_read(walk->memory, closure_addr, bytes, layout->closure.prototype + 8U) ||
        bytes[PUC_OBJECT_TYPE_OFFSET] != PUC_TYPE_FUNCTION)
        return CALL_INVALID;
    if (layout->closure.is_c && bytes[layout->closure.is_c])
        return CALL_OF_C;
    return puc_read_prototype(prototype, layout, walk->memory,
                              get_field(bytes, layout->closure.prototype, 8))
               ? CALL_OF_LUA
               : CALL_INVALID;
}

/* A function that has not started has its first instruction as its PC. */
static uint32_t get_instruction_index(struct lua_code code, uint64_t pc)
{
    return pc == code.addr ? 0 : lua_get_instruction_index(code, pc);
}

/* Returns the instruction of the innermost call, or NOT_FOUND if its saved PC is outside `code`.
 * Lua 5.1 and 5.4 keep the PC in a register, and save it only before an operation that may raise an
 * error. */
static uint32_t find_running_instruction(const struct script_walk *walk, size_t native_index,
                                         const struct thread_state *state,
                                         const struct call_info *call, struct lua_code code)
{
    uint32_t saved_index =
        state->saved_pc ? get_instruction_index(code, state->saved_pc) : NOT_FOUND;
    if (saved_index == NOT_FOUND)
        saved_index = get_instruction_index(code, call->saved_pc);
    if (saved_index == NOT_FOUND || get_interpreter(walk)->layout->minor_version == 3)
        return saved_index;
    uint32_t masks[] = {CALLEE_SAVED_REGISTERS, native_index ? 0 : UINT16_MAX};
    for (size_t i = 0; i < COUNT_OF(masks); i++)
        for (uint32_t mask = masks[i]; mask; mask &= mask - 1) {
            uint64_t pc = get_frame_register(walk, native_index, (unsigned)__builtin_ctz(mask));
            uint32_t index = get_instruction_index(code, pc);
            if (index != NOT_FOUND)
                return index;
        }
    return saved_index;
}

/* Adds the frame of a Lua function at `site`, names its callee, and ends the segment of that callee
 * if it has one of its own. */
static void add_frame(struct lua_reader *reader, const struct lua_site *site,
                      const struct call_info *call, struct callee *callee)
{
    if (callee->function_index != NOT_FOUND) {
        const struct puc_layout *layout = get_interpreter(reader->walk)->layout;
        bool is_call =
            puc_decode_instruction(layout, site->instruction).opcode.operation == PUC_CALL;
        bool is_direct = is_call && !callee->is_fresh && !callee->c_call_count;
        if (!is_direct)
            array_push(&reader->segment_ends, reader->frames.count);
        bool is_named = site->callee.is_protected_call ? callee->c_call_count == 1
                        : is_call                      ? is_direct
                                                       : !callee->c_call_count;
        if (is_named && !callee->is_tail_call)
            function_cache_propose_name(&reader->cache, callee->function_index, site->callee.text,
                                        site->callee.rank);
    }
    array_push(&reader->frames, (struct lua_frame){site->function_index, site->line});
    *callee = (struct callee){site->function_index, call->is_fresh, call->is_tail_call, 0};
}

/* Returns the decoded site of instruction `index`, or nullptr. */
static struct lua_site *read_site(struct lua_reader *reader, const struct puc_prototype *prototype,
                                  uint32_t index)
{
    struct function_cache *cache = &reader->cache;
    uint32_t function_index =
        index == NOT_FOUND ? NOT_FOUND
                           : function_cache_intern(cache, reader->walk, &prototype->identity);
    if (function_index == NOT_FOUND)
        return nullptr;
    struct lua_site *site = function_cache_get_site(cache, function_index, index);
    if (!site->is_decoded)
        puc_decode_site(prototype, site);
    return site;
}

/* Sets *site for the innermost call of a Lua thread, if that is of a Lua function. */
static enum call_kind read_running_call(struct lua_reader *reader, size_t native_index,
                                        const struct thread_state *state,
                                        const struct call_info *call, uint64_t closure_addr,
                                        const struct lua_site **site)
{
    const struct script_walk *walk = reader->walk;
    struct cached_call *cached = call_cache_find(&reader->calls, walk, closure_addr);
    if (cached) {
        struct lua_code code = reader->cache.functions.items[cached->function_index].code;
        *site = function_cache_find_site(
            &reader->cache, cached->function_index,
            find_running_instruction(walk, native_index, state, call, code));
        if (*site) {
            call_cache_use(&reader->calls, cached);
            return CALL_OF_LUA;
        }
    }
    struct puc_prototype prototype;
    enum call_kind kind = read_closure(walk, closure_addr, &prototype);
    if (kind != CALL_OF_LUA)
        return kind;
    *site = read_site(
        reader, &prototype,
        find_running_instruction(walk, native_index, state, call, prototype.identity.code));
    if (!*site)
        return CALL_INVALID;
    call_cache_add(&reader->calls, walk, closure_addr, closure_addr, (*site)->function_index,
                   NOT_FOUND);
    return CALL_OF_LUA;
}

/* The same for any other call. */
static enum call_kind read_outer_call(struct lua_reader *reader, const struct call_info *call,
                                      uint64_t closure_addr, const struct lua_site **site)
{
    struct function_cache *cache = &reader->cache;
    struct cached_call *cached = call_cache_find(&reader->calls, reader->walk, call->saved_pc);
    if (cached && cached->closure == closure_addr && cached->site_index != NOT_FOUND) {
        call_cache_use(&reader->calls, cached);
        *site = &cache->sites.items[cached->site_index];
        return CALL_OF_LUA;
    }
    struct puc_prototype prototype;
    enum call_kind kind = read_closure(reader->walk, closure_addr, &prototype);
    if (kind != CALL_OF_LUA)
        return kind;
    struct lua_site *found = read_site(
        reader, &prototype, get_instruction_index(prototype.identity.code, call->saved_pc));
    if (!found)
        return CALL_INVALID;
    if (!found->has_callee)
        puc_find_callee(&prototype, cache, found);
    call_cache_add(&reader->calls, reader->walk, call->saved_pc, closure_addr,
                   found->function_index, (uint32_t)(found - cache->sites.items));
    *site = found;
    return CALL_OF_LUA;
}

/* Returns CALL_OF_LUA if the stack slot at `slot_addr` holds a closure that may be of Lua. */
static enum call_kind read_function_slot(const struct script_walk *walk, uint64_t slot_addr,
                                         uint64_t *closure_addr)
{
    struct puc_value value;
    if (!memory_cache_read(walk->memory, slot_addr, &value, sizeof value) ||
        (value.tag & PUC_TYPE_MASK) != PUC_TYPE_FUNCTION)
        return CALL_INVALID;
    *closure_addr = value.object_addr;
    return value.tag & PUC_VARIANT_MASK ? CALL_OF_C : CALL_OF_LUA;
}

static enum thread_extent read_thread(struct lua_reader *reader, const struct evaluation *innermost)
{
    const struct script_walk *walk = reader->walk;
    struct thread_state state;
    if (!read_state(walk, innermost->state_addr, &state))
        return THREAD_TRUNCATED;
    struct callee callee = {.function_index = NOT_FOUND};
    size_t first_frame = reader->frames.count;
    bool may_be_entering = false, has_yieldable_pcall = false;
    uint64_t call_info_addr = state.call_info_addr;
    for (size_t depth = 0;; depth++) {
        struct call_info call;
        if (reader->frames.count >= MAX_SCRIPT_FRAMES || depth == 2 * MAX_SCRIPT_FRAMES ||
            !read_call(walk, &state, call_info_addr, &call))
            return THREAD_TRUNCATED;
        if (!call.previous_addr)
            break;
        call_info_addr = call.previous_addr;
        uint64_t closure_addr;
        const struct lua_site *site = nullptr;
        enum call_kind kind = read_function_slot(walk, call.function_slot_addr, &closure_addr);
        if (kind == CALL_OF_LUA)
            kind = depth ? read_outer_call(reader, &call, closure_addr, &site)
                         : read_running_call(reader, innermost->native_index, &state, &call,
                                             closure_addr, &site);
        if (kind == CALL_OF_C) {
            callee.c_call_count++;
            has_yieldable_pcall |= call.is_yieldable_pcall && !state.is_main;
            continue;
        }
        if (kind == CALL_OF_LUA) {
            may_be_entering |= !depth && innermost->native_index;
            add_frame(reader, site, &call, &callee);
            continue;
        }
        if (depth >= MAX_TRANSIENT_CALLS)
            return THREAD_TRUNCATED;
        reader->frames.count = first_frame;
        callee = (struct callee){.function_index = NOT_FOUND};
        may_be_entering = false;
    }
    if (callee.function_index != NOT_FOUND)
        array_push(&reader->segment_ends, reader->frames.count);
    return may_be_entering && !has_yieldable_pcall && reader->segment_ends.count &&
                   reader->segment_ends.items[0] == first_frame + 1
               ? THREAD_MAY_BE_ENTERING
               : THREAD_COMPLETE;
}

static void read_stack(struct script_walk *walk)
{
    struct lua_reader *reader = lua_reader_begin(walk);
    for (size_t i = 0; i < walk->native_count; i++) {
        const struct unwind_frame *frame = &walk->native_frames[i];
        if (frame->region->table != walk->table ||
            !range_contains(get_interpreter(walk)->evaluator, frame->runtime_addr - walk->bias))
            continue;
        uint64_t state_addr = find_state(walk, i);
        if (state_addr)
            array_push(&reader->evaluations,
                       (struct evaluation){.state_addr = state_addr, .native_index = i});
        else
            walk->is_truncated = true;
    }
    lua_reader_add_frames(reader, read_thread);
}

static uint32_t identify_closure(struct script_walk *walk, struct function_cache *cache,
                                 uint64_t closure_addr)
{
    struct puc_prototype prototype;
    return read_closure(walk, closure_addr, &prototype) == CALL_OF_LUA
               ? function_cache_intern(cache, walk, &prototype.identity)
               : NOT_FOUND;
}

static bool verify_stack(struct script_walk *walk)
{
    struct lua_reader *reader = *walk->cache;
    return call_cache_verify(&reader->calls, walk, &reader->cache, identify_closure);
}

const struct script_runtime puc_lua_runtime = {
    .detect = puc_detect,
    .destroy = lua_destroy_interpreter,
    .read_stack = read_stack,
    .destroy_cache = lua_reader_destroy,
    .verify_stack = verify_stack,
    .needs_registers = true,
};
