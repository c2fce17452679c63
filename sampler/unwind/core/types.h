/* The inputs and the result of a stack walk, which every layer of the unwinder uses. */
#ifndef CSAMP_SAMPLER_UNWIND_CORE_TYPES_H
#define CSAMP_SAMPLER_UNWIND_CORE_TYPES_H

#include "common/base/array.h"

enum cpu_kind { CPU_X86_64, CPU_I386, CPU_ARM64 };

constexpr unsigned UNWIND_REGISTER_COUNT = 32;

struct unwind_registers {
    enum cpu_kind cpu;
    uint32_t known; /* bit n is set if value[n] is known; a blocked thread has only SP */
    uint64_t pc;
    uint64_t value[UNWIND_REGISTER_COUNT]; /* by DWARF number */
    uint64_t signature_mask;               /* ARM64: the bits of a code pointer to clear */
};

typedef ARRAY(struct unwind_registers) unwind_register_array;

/* The unwind rules of one ELF or PE file, read on demand. Threads may share a table. */
struct unwind_table;

/* An executable mapping. */
struct code_region {
    uint64_t start, end;        /* run-time addresses */
    uint64_t bias;              /* run-time address minus link-time address */
    struct unwind_table *table; /* nullptr for generated code */
    /* Code that the unwinder first offers to unwind_generated_code, although it has CFI. */
    uint64_t inexact_cfi_addr, inexact_cfi_size;
    bool calls_jit_shim; /* see heuristic/jit_shim.h */
};

/* A local copy of a range of the target's memory. */
struct memory_window {
    uint64_t start, size;
    const uint8_t *bytes;
};

struct unwind_target {
    /* Returns the region that contains `runtime_addr`, or nullptr. The region must remain valid
     * until the walk ends. */
    const struct code_region *(*find_code)(void *context, uint64_t runtime_addr);
    /* Sets *window to a range that contains `runtime_addr`, valid until the next call. Returns
     * false if the address cannot be read. */
    bool (*find_memory)(void *context, uint64_t runtime_addr, struct memory_window *window);
    void *context;
    /* Optional. Replaces *registers, those of a frame in generated code, with its caller's. Returns
     * false if it does not know the code; the unwinder then infers the caller. */
    bool (*unwind_generated_code)(void *context, struct unwind_registers *registers);
    /* Optional. Receives the registers of each frame, which makes the walk slower. */
    unwind_register_array *frame_registers;
};

enum unwind_result {
    UNWIND_ROOT,        /* reached the start of the thread */
    UNWIND_NO_CODE,     /* an address is in no region: the mappings may be stale */
    UNWIND_NO_RULE,     /* no reliable rule leads to the caller */
    UNWIND_NO_MEMORY,   /* the stack could not be read */
    UNWIND_NO_REGISTER, /* a rule needs a register that is not known */
    UNWIND_TOO_DEEP,
};

#endif
