/* Reads the stack of LuaJIT: each native frame of the interpreter leads to a Lua thread, whose
 * frames are linked within its value stack. */
#include "sampler/script/lua/identity.h"
#include "sampler/script/lua/luajit_prototype.h"
#include "sampler/script/lua/luajit_trace.h"
#include "sampler/script/lua/luajit_unwind.h"
#include "sampler/script/lua/runtimes.h"

constexpr uint64_t SLOT_BYTES = 8;
constexpr uint64_t FRAME_HEADER_BYTES = 2 * SLOT_BYTES;
/* Frames may extend this far past stack_end_addr, and those of a trace further. */
constexpr uint64_t MAX_STACK_EXCESS_BYTES = 512 * SLOT_BYTES;

struct thread_walk {
    struct lua_reader *reader;
    struct luajit_thread thread;
    struct stack_view view;
    uint64_t trace_base_addr; /* 0 if no trace is running */
    size_t first_frame;
    bool is_too_deep;
};

struct stack_frame {
    struct frame_position position;
    bool is_pc_exact; /* it came from a link, so it must be in this frame's function */
    uint64_t closure; /* 0 if only the prototype is known */
    /* If not nullptr, these replace `prototype`. They are valid until the frame is added. */
    struct cached_call *cached;
    const struct lua_site *cached_site;
    struct luajit_instruction call; /* the one before an exact PC */
    struct prototype prototype;
};

enum function_kind { FUNCTION_INVALID, FUNCTION_BUILTIN, FUNCTION_LUA };

/* The Lua frame that was added last, if its caller may name it. */
struct callee {
    uint32_t function_index; /* or NOT_FOUND */
    bool is_protected_call;
};

/* Sets frame->cached and returns true if `closure` is trusted, and the PC is at a known site in it.
 */
static bool find_running_call(struct lua_reader *reader, struct stack_frame *frame,
                              uint64_t closure)
{
    struct cached_call *cached = call_cache_find(&reader->calls, reader->walk, closure);
    if (!cached || cached->closure != closure)
        return false;
    struct lua_code code = reader->cache.functions.items[cached->function_index].code;
    frame->cached_site =
        function_cache_find_site(&reader->cache, cached->function_index,
                                 lua_get_instruction_index(code, frame->position.pc));
    if (!frame->cached_site || !frame->cached_site->has_callee)
        return false;
    frame->cached = cached;
    frame->closure = closure;
    return true;
}

static enum function_kind read_function(const struct thread_walk *walk, struct stack_frame *frame)
{
    if (frame->cached) {
        frame->closure = frame->cached->closure;
        return FUNCTION_LUA;
    }
    struct memory_cache *memory = walk->view.memory;
    uint64_t base_addr = frame->position.base_addr, pc = frame->position.pc;
    uint64_t value = stack_view_read_slot(&walk->view, base_addr - FRAME_HEADER_BYTES);
    if (!frame->is_pc_exact && pc && find_running_call(walk->reader, frame, value))
        return FUNCTION_LUA;
    struct luajit_function function;
    frame->closure = 0;
    if (luajit_read_object(memory, value, LUAJIT_FUNCTION, &function, sizeof function)) {
        if (function.builtin_id)
            return FUNCTION_BUILTIN;
        frame->closure = value;
        return luajit_read_prototype(&frame->prototype, memory, function.bytecode_addr)
                   ? FUNCTION_LUA
                   : FUNCTION_INVALID;
    }
    /* A trace that accepts any closure of a prototype has no constant for it. */
    if (walk->trace_base_addr && base_addr >= walk->trace_base_addr)
        return luajit_find_prototype(&frame->prototype, memory, pc) ? FUNCTION_LUA
                                                                    : FUNCTION_BUILTIN;
    /* Error handling and the FFI push frames that have the thread in place of a function. */
    struct luajit_thread thread;
    return luajit_read_object(memory, value, LUAJIT_THREAD, &thread, sizeof thread)
               ? FUNCTION_BUILTIN
               : FUNCTION_INVALID;
}

/* Returns the present value of `path` in the frame `caller`, or 0. */
static uint64_t evaluate_path(const struct thread_walk *walk, const struct stack_frame *caller,
                              const struct value_path *path)
{
    struct memory_cache *memory = walk->view.memory;
    struct luajit_function function;
    struct luajit_upvalue upvalue;
    uint64_t value = 0;
    bool has_closure =
        luajit_read_object(memory, caller->closure, LUAJIT_FUNCTION, &function, sizeof function);
    if (path->root == ROOT_LOCAL) {
        value = stack_view_read_slot(&walk->view,
                                     caller->position.base_addr + SLOT_BYTES * path->root_index);
    } else if (path->root == ROOT_GLOBALS) {
        value = has_closure ? function.environment_addr : walk->thread.environment_addr;
    } else if (path->root == ROOT_UPVALUE && has_closure &&
               path->root_index < function.upvalue_count) {
        uint64_t upvalue_addr = read_word(memory, luajit_get_address(caller->closure) +
                                                      sizeof function + 8U * path->root_index);
        if (luajit_read_object(memory, upvalue_addr, LUAJIT_UPVALUE, &upvalue, sizeof upvalue))
            value = read_word(memory, upvalue.value_addr);
    }
    for (size_t i = 0; value && i < path->key_count; i++)
        value = luajit_find_field(memory, value, path->key_addrs[i]);
    return value;
}

/* LuaJIT does not record tail calls, after which the name at the call site is that of another
 * function. So the name is evaluated, and it counts for less if its value is unknown. */
static void name_callee(const struct thread_walk *walk, const struct stack_frame *caller,
                        const struct lua_site *site, const struct callee *callee)
{
    struct function_cache *cache = &walk->reader->cache;
    const struct callee_name *name = &site->callee;
    if (name->is_protected_call != callee->is_protected_call ||
        !function_cache_accepts_name(cache, callee->function_index, name->rank))
        return;
    struct luajit_function function;
    if (!luajit_read_object(walk->view.memory, evaluate_path(walk, caller, &name->path),
                            LUAJIT_FUNCTION, &function, sizeof function))
        function_cache_propose_name(cache, callee->function_index, name->text, NAME_WEAK);
    else if (function.bytecode_addr - sizeof(struct luajit_prototype) ==
             cache->functions.items[callee->function_index].prototype_addr)
        function_cache_propose_name(cache, callee->function_index, name->text, name->rank);
}

/* Returns the decoded site of `frame`, or nullptr. If the PC is outside the function, the
 * site has no callee, and *names_callee is set to false. */
static const struct lua_site *read_site(struct lua_reader *reader, const struct stack_frame *frame,
                                        bool *names_callee)
{
    struct function_cache *cache = &reader->cache;
    if (frame->cached) {
        call_cache_use(&reader->calls, frame->cached);
        return frame->cached_site;
    }
    uint32_t index = luajit_get_instruction_index(&frame->prototype, frame->position.pc);
    if (index == NOT_FOUND && frame->is_pc_exact)
        return nullptr;
    struct prototype_identity identity = luajit_get_identity(&frame->prototype);
    uint32_t function_index = function_cache_intern(cache, reader->walk, &identity);
    if (function_index == NOT_FOUND)
        return nullptr;
    struct lua_site *site =
        function_cache_get_site(cache, function_index, index == NOT_FOUND ? 0 : index);
    if (!site->is_decoded)
        site->line = luajit_read_line(&frame->prototype, site->instruction_index);
    site->is_decoded = true;
    *names_callee &= index != NOT_FOUND;
    if (index != NOT_FOUND && !site->has_callee)
        luajit_find_callee(&frame->prototype, cache, site);
    if (frame->is_pc_exact && frame->closure) {
        memcpy(&site->instruction, &frame->call, sizeof site->instruction);
        call_cache_add(&reader->calls, reader->walk, frame->position.pc, frame->closure,
                       function_index, (uint32_t)(site - cache->sites.items));
    } else if (frame->closure) {
        call_cache_add(&reader->calls, reader->walk, frame->closure, frame->closure, function_index,
                       NOT_FOUND);
    }
    return site;
}

static bool add_frame(const struct thread_walk *walk, const struct stack_frame *frame,
                      struct callee *callee)
{
    bool names_callee = callee->function_index != NOT_FOUND;
    const struct lua_site *site = read_site(walk->reader, frame, &names_callee);
    if (!site)
        return false;
    array_push(&walk->reader->frames, (struct lua_frame){site->function_index, site->line});
    if (names_callee)
        name_callee(walk, frame, site, callee);
    *callee = (struct callee){site->function_index, false};
    return true;
}

static uint64_t get_call_distance(struct luajit_instruction call)
{
    return FRAME_HEADER_BYTES + SLOT_BYTES * call.a;
}

/* Sets frame->call to the instruction before `pc`, the link of `frame`. Sets frame->cached if the
 * caller is trusted. */
static bool read_call(const struct thread_walk *walk, struct stack_frame *frame, uint64_t pc)
{
    struct lua_reader *reader = walk->reader;
    struct cached_call *cached = call_cache_find(&reader->calls, reader->walk, pc);
    if (cached && cached->site_index != NOT_FOUND) {
        frame->cached_site = &reader->cache.sites.items[cached->site_index];
        memcpy(&frame->call, &frame->cached_site->instruction, sizeof frame->call);
        uint64_t base_addr = frame->position.base_addr - get_call_distance(frame->call);
        if (stack_view_read_slot(&walk->view, base_addr - FRAME_HEADER_BYTES) == cached->closure) {
            frame->cached = cached;
            return true;
        }
    }
    return memory_cache_read(walk->view.memory, pc - sizeof frame->call, &frame->call,
                             sizeof frame->call);
}

/* Moves `frame` to its caller by `link`. Returns false if the link is invalid. */
static bool follow_link(const struct thread_walk *walk, struct stack_frame *frame, uint64_t link,
                        struct callee *callee)
{
    struct frame_position *position = &frame->position;
    uint64_t distance = link & ~UINT64_C(7);
    enum luajit_link type = link % 4 ? link % 8 : LUAJIT_LINK_LUA;
    bool is_entry = type == LUAJIT_LINK_C || type == LUAJIT_LINK_PROTECTED_C;
    frame->is_pc_exact = type == LUAJIT_LINK_LUA;
    frame->cached = nullptr;
    position->pc = 0;
    if (type == LUAJIT_LINK_LUA) {
        if (!is_object_address(distance) || !read_call(walk, frame, link))
            return false;
        position->pc = link;
        distance = get_call_distance(frame->call);
    } else if (type == LUAJIT_LINK_CONTINUATION) {
        is_entry = stack_view_read_slot(&walk->view, position->base_addr - 4 * SLOT_BYTES) ==
                   LUAJIT_CONTINUATION_CALLBACK;
        position->pc = stack_view_read_slot(&walk->view, position->base_addr - 3 * SLOT_BYTES);
    }
    if (is_entry) {
        array_push(&walk->reader->segment_ends, walk->reader->frames.count);
        callee->function_index = NOT_FOUND;
    }
    callee->is_protected_call |= type >= LUAJIT_LINK_PCALL;
    if (!distance || distance > position->base_addr - walk->thread.stack_addr - FRAME_HEADER_BYTES)
        return false;
    position->base_addr -= distance;
    return true;
}

/* Replaces the frames of the thread with those from `position`. If `first_link` is not 0, the frame
 * at `position` is being entered or left, and is skipped by that link. Returns false unless the
 * links lead to the bottom of the stack. */
static bool read_frames(struct thread_walk *walk, struct frame_position position,
                        uint64_t first_link)
{
    struct lua_reader *reader = walk->reader;
    reader->frames.count = walk->first_frame;
    reader->segment_ends.count = 0;
    uint64_t bottom_addr = walk->thread.stack_addr + FRAME_HEADER_BYTES;
    struct stack_frame frame = {.position = position};
    struct callee callee = {.function_index = NOT_FOUND};
    if (position.base_addr < bottom_addr ||
        (first_link && !follow_link(walk, &frame, first_link, &callee)))
        return false;
    for (size_t depth = 0; frame.position.base_addr != bottom_addr; depth++) {
        walk->is_too_deep =
            reader->frames.count >= MAX_SCRIPT_FRAMES || depth == 4 * MAX_SCRIPT_FRAMES;
        if (walk->is_too_deep)
            return true;
        uint64_t link = stack_view_read_slot(&walk->view, frame.position.base_addr - SLOT_BYTES);
        enum function_kind kind = read_function(walk, &frame);
        if (kind == FUNCTION_LUA ? !add_frame(walk, &frame, &callee)
                                 : kind == FUNCTION_INVALID || frame.is_pc_exact)
            return false;
        /* A function with varargs has a second frame, which holds them and the real link. */
        if (link % 8 == LUAJIT_LINK_VARARG) {
            if (!follow_link(walk, &frame, link, &callee))
                return false;
            link = stack_view_read_slot(&walk->view, frame.position.base_addr - SLOT_BYTES);
        }
        if (kind == FUNCTION_BUILTIN && (!callee.is_protected_call || link % 4))
            callee.function_index = NOT_FOUND;
        if (!follow_link(walk, &frame, link, &callee))
            return false;
    }
    return !frame.is_pc_exact;
}

/* `pc` is the interpreter's PC register. While a function is entered or left, that register holds
 * its link, and its two slots may hold other values. */
static bool read_interpreted_frames(struct thread_walk *walk, uint64_t base_addr, uint64_t pc)
{
    if (base_addr % SLOT_BYTES || base_addr < walk->thread.stack_addr + FRAME_HEADER_BYTES ||
        base_addr > walk->thread.stack_end_addr + MAX_STACK_EXCESS_BYTES)
        return false;
    struct stack_frame frame = {.position = {base_addr, pc}};
    enum function_kind kind = read_function(walk, &frame);
    bool is_running =
        kind == FUNCTION_BUILTIN || frame.cached ||
        (kind == FUNCTION_LUA && luajit_get_instruction_index(&frame.prototype, pc) != NOT_FOUND);
    return (is_running && read_frames(walk, frame.position, 0)) ||
           (pc && read_frames(walk, frame.position, pc)) ||
           (!is_running && read_frames(walk, frame.position, 0));
}

/* `native_index` is the frame of the trace, or of a subroutine of the interpreter that it called.
 */
static bool read_compiled_frames(struct thread_walk *walk, size_t native_index)
{
    const struct script_walk *script = walk->reader->walk;
    const struct unwind_frame *native = &script->native_frames[native_index];
    uint64_t code_addr = is_luajit_assembly(script, native->runtime_addr)
                             ? read_word(script->memory, native->sp) - 1
                             : native->runtime_addr;
    struct frame_position position = {walk->trace_base_addr, 0};
    if (luajit_apply_snapshot(script, walk->thread.global_addr, code_addr, &walk->view,
                              &position) &&
        read_frames(walk, position, 0))
        return true;
    /* The code is an exit stub, or the trace has already moved its base for the next one. */
    walk->view.entry_count = 0;
    return read_frames(walk, (struct frame_position){walk->trace_base_addr, 0}, 0);
}

static bool read_thread_frames(struct thread_walk *walk, size_t native_index)
{
    const struct script_walk *script = walk->reader->walk;
    const struct luajit_interpreter *interpreter = get_luajit(script);
    /* If luajit_unwind_frame supplied this frame, the registers are those of its callee. */
    if (native_index && script->native_frames[native_index].runtime_addr + 1 ==
                            interpreter->trace_entry_vaddr + script->bias) {
        native_index--;
        walk->trace_base_addr =
            read_word(script->memory, walk->thread.global_addr + interpreter->jit_base_offset);
        if (walk->trace_base_addr && read_compiled_frames(walk, native_index))
            return true;
        walk->trace_base_addr = 0;
    }
    /* The interpreter stores its base in the thread only before most calls of C functions. */
    uint64_t bases[] = {native_index ? 0 : get_frame_register(script, 0, LUAJIT_BASE_REGISTER),
                        get_frame_register(script, native_index, LUAJIT_SAVED_BASE_REGISTER),
                        walk->thread.base_addr};
    uint64_t pc = get_frame_register(script, native_index, LUAJIT_PC_REGISTER);
    for (size_t i = 0; i < COUNT_OF(bases); i++)
        if (read_interpreted_frames(walk, bases[i], pc))
            return true;
    return false;
}

static enum thread_extent read_thread(struct lua_reader *reader, const struct evaluation *innermost)
{
    struct thread_walk walk = {
        .reader = reader, .view.memory = reader->walk->memory, .first_frame = reader->frames.count};
    if (luajit_read_object(walk.view.memory, innermost->state_addr, LUAJIT_THREAD, &walk.thread,
                           sizeof walk.thread) &&
        read_thread_frames(&walk, innermost->native_index))
        return walk.is_too_deep ? THREAD_TRUNCATED : THREAD_COMPLETE;
    reader->frames.count = walk.first_frame;
    reader->segment_ends.count = 0;
    return THREAD_TRUNCATED;
}

static void read_stack(struct script_walk *walk)
{
    struct lua_reader *reader = lua_reader_begin(walk);
    for (size_t i = 0; i < walk->native_count; i++) {
        struct luajit_c_frame frame;
        if (is_luajit_assembly(walk, walk->native_frames[i].runtime_addr) &&
            luajit_read_c_frame(walk, walk->native_frames[i].sp, &frame) && frame.result_count >= 0)
            array_push(&reader->evaluations,
                       (struct evaluation){.state_addr = frame.thread_addr, .native_index = i});
    }
    lua_reader_add_frames(reader, read_thread);
}

static uint32_t identify_closure(struct script_walk *walk, struct function_cache *cache,
                                 uint64_t closure)
{
    struct luajit_function function;
    struct prototype prototype;
    if (!luajit_read_object(walk->memory, closure, LUAJIT_FUNCTION, &function, sizeof function) ||
        function.builtin_id ||
        !luajit_read_prototype(&prototype, walk->memory, function.bytecode_addr))
        return NOT_FOUND;
    struct prototype_identity identity = luajit_get_identity(&prototype);
    return function_cache_intern(cache, walk, &identity);
}

static bool verify_stack(struct script_walk *walk)
{
    struct lua_reader *reader = *walk->cache;
    return call_cache_verify(&reader->calls, walk, &reader->cache, identify_closure);
}

const struct script_runtime luajit_runtime = {
    .detect = luajit_detect,
    .destroy = lua_destroy_interpreter,
    .read_stack = read_stack,
    .destroy_cache = lua_reader_destroy,
    .verify_stack = verify_stack,
    .unwind_generated_code = luajit_unwind_frame,
    .needs_registers = true,
};
