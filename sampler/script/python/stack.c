/* Reads the Python frames of a thread.
 *
 * Each call to _PyEval_EvalFrameDefault evaluates a group of frames, and keeps an anchor for that
 * group on the C stack: a _PyCFrame up to 3.12, and an entry frame from 3.13. The anchor's address
 * identifies the native frame, and also the thread, whatever its PID namespace. */
#include "sampler/script/python/code_cache.h"

constexpr size_t MAX_VISITED_STATES = 4096;
constexpr uint64_t STACK_REFERENCE_TAGS = 3;

enum { HINT_PROCESS_KEY, HINT_THREAD_STATE, HINT_NATIVE_ID };

struct python_frame {
    uint64_t previous, code, instruction;
    uint32_t bytecode_index;
    bool is_entry;   /* it is an entry frame, which has no code of its own */
    bool ends_group; /* 3.11 has no entry frames, and flags the outermost frame of a group */
};

/* Returns 0 if the word is unreadable. */
static uint64_t read_word(struct script_walk *walk, uint64_t runtime_addr)
{
    uint64_t word;
    return memory_cache_read(walk->memory, runtime_addr, &word, sizeof word) ? word : 0;
}

/* As read_word, for a word that the next walk should not prefetch. */
static uint64_t read_word_once(struct script_walk *walk, uint64_t runtime_addr)
{
    uint64_t word;
    return memory_cache_read_once(walk->memory, runtime_addr, &word, sizeof word) ? word : 0;
}

static bool has_cframes(const struct python_layout *layout)
{
    return layout->minor_version <= 12;
}

static bool read_frame(struct script_walk *walk, uint64_t runtime_addr, struct python_frame *frame)
{
    const struct python_layout *layout = python_get_layout(walk);
    uint8_t bytes[PYTHON_MAX_FRAME_BYTES] = {};
    /* `owner` follows the other members. */
    if (!runtime_addr ||
        !memory_cache_read(walk->memory, runtime_addr, bytes, layout->frame_owner + 1))
        return false;
    *frame = (struct python_frame){
        .previous = python_get_word(bytes, layout->frame_previous),
        .code = python_get_word(bytes, layout->frame_code) & ~STACK_REFERENCE_TAGS,
        .instruction = python_get_word(bytes, layout->frame_instruction),
        .is_entry = bytes[layout->frame_owner] >= PYTHON_FIRST_ENTRY_OWNER,
        .ends_group = layout->frame_is_entry && bytes[layout->frame_is_entry]};
    if (layout->frame_bytecode_index)
        frame->bytecode_index = (uint32_t)python_get_word(bytes, layout->frame_bytecode_index);
    return true;
}

/* Returns the address of the innermost anchor of the thread state, or 0. */
static uint64_t find_first_anchor(struct script_walk *walk, uint64_t thread_state)
{
    const struct python_layout *layout = python_get_layout(walk);
    uint64_t next = read_word(walk, thread_state + layout->thread_frame);
    if (has_cframes(layout))
        return next;
    struct python_frame frame;
    for (size_t i = 0; i < MAX_SCRIPT_FRAMES && read_frame(walk, next, &frame); i++) {
        if (frame.is_entry)
            return next;
        next = frame.previous;
    }
    return 0;
}

static bool is_running_on_stack(struct script_walk *walk, uint64_t thread_state)
{
    return script_find_native_frame(walk, find_first_anchor(walk, thread_state), &(size_t){0});
}

/* A thread has one state for each interpreter, and may create a new one for each callback. All have
 * the same native ID, which the first match reveals. */
static uint64_t search_thread_states(struct script_walk *walk)
{
    const struct python_interpreter *python = (const struct python_interpreter *)walk->interpreter;
    const struct python_layout *layout = &python->layout;
    uint64_t *known_id = &walk->hints[HINT_NATIVE_ID];
    size_t visited_count = 0;
    for (uint64_t interpreter = read_word_once(walk, walk->bias + python->runtime_vaddr +
                                                         layout->runtime_interpreters);
         interpreter && ++visited_count < MAX_VISITED_STATES;
         interpreter = read_word_once(walk, interpreter + layout->interpreter_next))
        for (uint64_t state = read_word_once(walk, interpreter + layout->interpreter_threads);
             state && ++visited_count < MAX_VISITED_STATES;
             state = read_word_once(walk, state + layout->thread_next)) {
            uint64_t id = read_word_once(walk, state + layout->thread_native_id);
            if ((!*known_id || id == *known_id) && is_running_on_stack(walk, state)) {
                *known_id = id;
                return state;
            }
        }
    /* A child process may have changed the ID since its fork. */
    *known_id = 0;
    return 0;
}

/* Returns the state that has frames on the thread's stack, or 0. */
static uint64_t find_thread_state(struct script_walk *walk)
{
    uint64_t *hints = walk->hints;
    if (hints[HINT_PROCESS_KEY] != walk->process_key) {
        hints[HINT_PROCESS_KEY] = walk->process_key;
        hints[HINT_THREAD_STATE] = hints[HINT_NATIVE_ID] = 0;
    }
    if (hints[HINT_THREAD_STATE] && is_running_on_stack(walk, hints[HINT_THREAD_STATE]))
        return hints[HINT_THREAD_STATE];
    uint64_t state = search_thread_states(walk);
    if (state)
        hints[HINT_THREAD_STATE] = state;
    return state;
}

static uint64_t find_bytecode(struct script_walk *walk, const struct python_frame *frame)
{
    const struct python_layout *layout = python_get_layout(walk);
    if (!frame->bytecode_index)
        return frame->code + layout->code_bytecode;
    /* A _PyCodeArray is a size followed by the pointers. */
    uint64_t copies = read_word(walk, frame->code + layout->code_bytecode_copies);
    return read_word(walk, copies + (frame->bytecode_index + UINT64_C(1)) * sizeof(uint64_t));
}

/* Adds the frames from *next to the end of their group. Returns the address of
 * the last frame that it read, and sets *next to that frame's caller. Returns 0 if a frame is
 * invalid or there are too many. */
static uint64_t add_frame_group(struct script_walk *walk, uint64_t *next, size_t *visited_count)
{
    struct python_frame frame;
    while (++*visited_count <= MAX_SCRIPT_FRAMES && read_frame(walk, *next, &frame)) {
        uint64_t runtime_addr = *next;
        *next = frame.previous;
        if (frame.is_entry)
            return runtime_addr;
        const struct code_object *code = code_cache_get(walk, frame.code);
        if (!code)
            return 0;
        int64_t offset = (int64_t)(frame.instruction - find_bytecode(walk, &frame));
        if (code->function &&
            !script_add_frame(walk, 0, code->function, code_object_get_line(code, offset)))
            return 0;
        if (frame.ends_group)
            return runtime_addr;
    }
    return 0;
}

void python_read_stack(struct script_walk *walk)
{
    const struct python_layout *layout = python_get_layout(walk);
    code_cache_begin_walk(walk);
    uint64_t thread_state = find_thread_state(walk);
    uint64_t next = thread_state ? read_word(walk, thread_state + layout->thread_frame) : 0;
    size_t visited_count = 0;
    for (bool is_innermost = true; next; is_innermost = false) {
        uint64_t anchor = next, frame = next;
        if (has_cframes(layout)) {
            frame = read_word(walk, anchor + layout->cframe_frame);
            next = read_word(walk, anchor + layout->cframe_previous);
            if (!next) /* the root _PyCFrame, which has no frames */
                return;
        }
        size_t first = walk->frames.count;
        uint64_t last_frame = add_frame_group(walk, &frame, &visited_count);
        if (!has_cframes(layout)) {
            anchor = last_frame;
            next = frame;
        }
        for (size_t i = first; i < walk->frames.count; i++)
            walk->frames.items[i].anchor = anchor;
        if (last_frame)
            continue;
        /* The evaluation loop links its _PyCFrame before it initializes it. */
        bool is_too_deep = visited_count > MAX_SCRIPT_FRAMES;
        if (has_cframes(layout) && is_innermost && !is_too_deep) {
            walk->frames.count = first;
            continue;
        }
        walk->is_truncated = true;
        return;
    }
}
