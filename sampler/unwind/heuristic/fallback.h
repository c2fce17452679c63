/* Finds the caller of a frame that has no usable CFI, and checks that it is plausible. */
#ifndef CSAMP_SAMPLER_UNWIND_HEURISTIC_FALLBACK_H
#define CSAMP_SAMPLER_UNWIND_HEURISTIC_FALLBACK_H

#include "sampler/unwind/core/call_site.h"
#include "sampler/unwind/core/state.h"
#include "sampler/unwind/heuristic/prologue.h"

struct walk;

/* Queries about the code before a candidate return address, which the rule tables answer. */
struct call_site_ops {
    /* `return_address` is a run-time address in `region`, which must have a table. */
    enum call_site (*classify_call_site)(struct walk *walk, const struct code_region *region,
                                         uint64_t return_address);
    /* Returns whether the call before `return_pc` directly targets the function that contains
     * `callee_pc`. Both are link-time addresses. */
    bool (*is_direct_call)(struct unwind_table *table, uint64_t return_pc, uint64_t callee_pc);
};

/* One thread's caches for generated code. The code can change, so both are keyed by its bytes. */
struct generated_code_state {
    struct generated_rule *rules; /* direct-mapped; allocated on first use */
    struct decode_cache decode_cache;
};

void generated_code_state_deinit(struct generated_code_state *generated_code);

struct walk {
    struct unwind_state state;
    struct unwinder *unwinder;
    const struct call_site_ops *call_sites;
    struct generated_code_state *generated_code;
    const struct code_region *region; /* contains the current frame's PC */
    bool is_return_address;           /* the current PC is a return address */
    bool callee_has_file;             /* the previous frame is not in generated code */
    bool has_used_fallback;           /* if so, each later return address is validated */
    bool sp_is_lower_bound; /* after an ARM64 frame record, which can be anywhere in its frame */
};

/* Returns the region that contains `runtime_addr`, or nullptr. */
static inline const struct code_region *walk_find_region(const struct walk *walk,
                                                         uint64_t runtime_addr)
{
    const struct unwind_target *target = walk->state.target;
    const struct code_region *last = walk->region;
    if (last && last->start <= runtime_addr && runtime_addr < last->end)
        return last;
    return target->find_code(target->context, runtime_addr);
}

static inline bool walk_has_frame_pointer(const struct walk *walk)
{
    return walk->state.registers.known & get_register_bit(walk->state.cpu.fp);
}

/* Each function below steps to a plausible caller, or returns false and sets walk->state.failure.
 */

/* Tries `rule`, which was inferred from the code, and then the frame pointer. `rule` is nullptr for
 * generated code. */
[[nodiscard]] bool fallback_find_caller(struct walk *walk, const struct frame_rule *rule);

/* Tries only `rule`. */
[[nodiscard]] bool fallback_try_rule(struct walk *walk, const struct frame_rule *rule);

/* Applies the CFI `rule`, which needs the unknown frame pointer, by deriving that from `fp_offset`.
 */
[[nodiscard]] bool fallback_infer_frame_pointer(struct walk *walk, const struct frame_rule *rule,
                                                struct fp_offset fp_offset);

#endif
