/* A frame rule computes a caller's registers from its callee's. It comes from call frame
 * information (CFI) or from a heuristic. */
#ifndef CSAMP_SAMPLER_UNWIND_CORE_RULE_H
#define CSAMP_SAMPLER_UNWIND_CORE_RULE_H

#include "common/base/array.h"
#include "sampler/unwind/core/cpu.h"

/* A value for `base`: the canonical frame address, which is the stack pointer before the call. */
constexpr uint8_t BASE_CFA = 0xfe;

enum register_rule_kind : uint8_t {
    REGISTER_UNDEFINED,
    REGISTER_OFFSET,          /* base + offset */
    REGISTER_LOAD,            /* memory[base + offset] + addend */
    REGISTER_EXPRESSION,      /* the result of `expression` */
    REGISTER_LOAD_EXPRESSION, /* memory[the result of `expression`] */
};

struct register_rule {
    enum register_rule_kind kind;
    uint8_t target; /* the register to restore, for an element of frame_rule.saved */
    uint8_t base;
    uint32_t expression_size;
    union {
        struct {
            int32_t offset, addend;
        };
        const uint8_t *expression;
    };
};

enum rule_kind : uint8_t {
    RULE_NONE,
    RULE_ROOT,
    RULE_CALL,
    RULE_SIGNAL, /* the caller was interrupted, so its PC is not a return address */
};

struct frame_rule {
    uint64_t start, end; /* the link-time address range that the rule covers */
    enum rule_kind kind;
    bool is_inferred;   /* derived from the machine code, not from CFI */
    bool is_trampoline; /* the return address is the start of a trampoline; no call pushed it */
    bool follows_clone; /* the frame is a root in the new thread, where the result register is 0 */
    bool is_wine_dispatcher; /* the rule leads from Wine's Unix stack to its Windows stack */
    struct register_rule cfa, return_address;
    ARRAY(struct register_rule) saved; /* other registers keep their values; SP becomes the CFA */
};

static inline struct register_rule make_register_rule(enum register_rule_kind kind, uint64_t base,
                                                      int64_t offset)
{
    if (offset != (int32_t)offset || base > UINT8_MAX)
        return (struct register_rule){.kind = REGISTER_UNDEFINED};
    return (struct register_rule){.kind = kind, .base = base, .offset = (int32_t)offset};
}

static inline bool is_same_value_rule(struct register_rule register_rule, unsigned column)
{
    return register_rule.kind == REGISTER_OFFSET && register_rule.base == column &&
           register_rule.offset == 0;
}

static inline void rule_add_register(struct frame_rule *rule, unsigned target,
                                     struct register_rule register_rule)
{
    register_rule.target = target;
    array_push(&rule->saved, register_rule);
}

#endif
