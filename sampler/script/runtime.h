/* The interface of a script runtime: it detects its interpreter in a binary, and reads the script
 * frames of a thread that is not running. It accesses no process itself, so tests and fuzzers use
 * it as the recorder does.
 *
 * Binaries and interpreter memory are outside input: bound every read and loop, and add no frame
 * that has not been validated. */
#ifndef CSAMP_SAMPLER_SCRIPT_RUNTIME_H
#define CSAMP_SAMPLER_SCRIPT_RUNTIME_H

#include "sampler/script/function_table.h"
#include "sampler/script/memory_cache.h"
#include "sampler/unwind/unwind.h"

constexpr size_t MAX_SCRIPT_FRAMES = 16384; /* in one stack */
constexpr size_t SCRIPT_HINT_COUNT = 4;
/* A failure of verify_stack discards a sample of short-lived code. A runtime then leaves no check
 * to it for this many walks, which bounds the lost samples at 0.8%. */
constexpr uint64_t VERIFICATION_BACKOFF_WALKS = 128;

/* An interpreter in a binary. A runtime embeds it as the first member of its own struct. It is
 * immutable, and shared by all sampling threads and by all processes that map the binary. */
struct interpreter {
    const struct script_runtime *runtime;
    char name[32]; /* such as "CPython 3.12" */
    /* If not nullptr, a static string that says why this version or build cannot be read. The
     * recorder then stores one note, and calls only `destroy`. */
    const char *unsupported_reason;
    bool is_embedded;    /* the binary also has the code of a host program */
    bool calls_jit_shim; /* for code_region.calls_jit_shim */
    /* Link-time addresses of assembly code whose CFI does not hold at every instruction. Its frames
     * are also passed to unwind_generated_code. */
    uint64_t inexact_cfi_vaddr, inexact_cfi_size;
};

struct script_frame {
    struct script_function *function;
    uint32_t line; /* 0 if it is unknown */
    uint32_t native_index;
    uint64_t anchor; /* see script_runtime.has_anchors */
};

/* The inputs and the result of reading one stack. */
struct script_walk {
    const struct interpreter *interpreter;
    uint64_t bias; /* of the interpreter's binary: run-time address minus link-time address */
    /* Innermost first. A frame is in the interpreter's binary if its region's table is `table`.
     * Frame i occupies the stack from native_frames[i].sp up to native_frames[i + 1].sp. */
    const struct unwind_frame *native_frames;
    size_t native_count;
    const struct unwind_table *table;
    /* For each native frame, if the runtime has `needs_registers`. Check `known` before use. */
    const struct unwind_registers *native_registers;
    struct memory_cache *memory;
    struct function_table *functions;
    uint64_t process_key; /* differs between processes, and changes at an exec */
    /* SCRIPT_HINT_COUNT values that are kept between the walks of this thread, initially 0. They
     * may be stale or be those of another runtime, so validate them. */
    uint64_t *hints;
    /* The runtime's own data for this sampling thread, initially nullptr. It is passed to
     * destroy_cache before `functions` is cleared, so it may point to functions. */
    void **cache;
    /* verify_stack will run while the thread is running, so it is worth leaving checks to it. */
    bool defers_checks;
    ARRAY(struct script_frame) frames;
    bool is_truncated; /* set it if the stack has script frames that could not be read */
};

struct script_runtime {
    /* Returns the interpreter in `elf`, or nullptr. It is called once for every binary, possibly
     * while a thread is stopped, so it must reject other binaries quickly. */
    struct interpreter *(*detect)(const struct elf_file *elf, const char *path);
    void (*destroy)(struct interpreter *interpreter);
    /* Calls script_add_frame for each script frame, innermost first. It is called if a native
     * frame is in the interpreter's binary. */
    void (*read_stack)(struct script_walk *walk);
    /* The members below are optional. */
    void (*destroy_cache)(void *cache);
    /* Called after read_stack, when the thread may be running again, to check cached data that the
     * frames rely on. Returns false to discard the sample. */
    bool (*verify_stack)(struct script_walk *walk);
    /* Replaces *registers, those of a frame in generated code, with those of its caller, and
     * returns true. Returns false, with no change, if this interpreter did not generate the code.
     * `walk` has no native frames yet. */
    bool (*unwind_generated_code)(struct script_walk *walk, struct unwind_registers *registers);
    bool needs_registers; /* makes unwinding slower */
    /* Each frame has an anchor instead of a native index: an address in the native frame that
     * evaluates it. read_stack can then run before the unwinder, which shortens the stop; the
     * native frames are in that case two, and have only the bounds of the stack in `sp`. */
    bool has_anchors;
};

/* Adds a frame of `function` at `line`, which native frame `native_index` evaluates; the index must
 * not decrease between calls. In the recorded stack, the script frames are the callers of that
 * native frame. Returns false if the stack has reached MAX_SCRIPT_FRAMES. */
static inline bool script_add_frame(struct script_walk *walk, size_t native_index,
                                    struct script_function *function, uint32_t line)
{
    if (walk->frames.count >= MAX_SCRIPT_FRAMES) {
        walk->is_truncated = true;
        return false;
    }
    array_push(&walk->frames, (struct script_frame){function, line, (uint32_t)native_index, 0});
    return true;
}

/* Advances *index to the native frame that contains `anchor`. Returns false, with no change, if no
 * frame from *index on does. */
static inline bool script_find_native_frame(const struct script_walk *walk, uint64_t anchor,
                                            size_t *index)
{
    const struct unwind_frame *frames = walk->native_frames;
    for (size_t i = *index; i + 1 < walk->native_count; i++)
        if (frames[i].sp <= anchor && anchor < frames[i + 1].sp) {
            *index = i;
            return true;
        }
    return false;
}

/* Returns the interpreter that any runtime detects in `elf`, or nullptr. */
struct interpreter *interpreter_detect(const struct elf_file *elf, const char *path);

#endif
