/* The stack unwinder. It takes registers and a memory reader, and returns the frames and the reason
 * that the walk ended. It accesses no process itself, so both engines and the tests use it in the
 * same way. */
#ifndef CSAMP_SAMPLER_UNWIND_UNWIND_H
#define CSAMP_SAMPLER_UNWIND_UNWIND_H

#include "common/elf/elf_file.h"
#include "sampler/unwind/core/types.h"

/* `file` must outlive the table. Nothing is read from it until the first walk. */
struct unwind_table *unwind_table_create(const struct elf_file *file);
void unwind_table_destroy(struct unwind_table *table);

struct unwind_frame {
    /* The PC for the innermost frame, a trampoline, or a frame that a signal interrupted; otherwise
     * the return address minus 1. */
    uint64_t runtime_addr;
    const struct code_region *region;
    uint64_t sp; /* on ARM64, only a lower bound after a frame without CFI */
};

typedef ARRAY(struct unwind_frame) unwind_frames;

/* One thread's rule cache. A table may be destroyed while its rules are in a cache. */
struct unwinder;

struct unwinder *unwinder_create(void);
void unwinder_destroy(struct unwinder *unwinder);

/* Replaces *frames with up to `max_frames` frames, innermost first, each in a code region.
 * `registers` must include the stack pointer. A missing frame pointer is inferred from the code; if
 * the walk then fails to reach the root, the frames that depend on the inference are dropped and
 * the result is UNWIND_NO_REGISTER. target->find_memory is also called to read generated code at a
 * frame's PC. */
enum unwind_result unwind_stack(struct unwinder *unwinder, const struct unwind_registers *registers,
                                const struct unwind_target *target, size_t max_frames,
                                unwind_frames *frames);

#endif
