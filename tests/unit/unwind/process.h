/* A process as an unwind target: the test itself, or a child that it traces. */
#ifndef CSAMP_TESTS_UNIT_UNWIND_PROCESS_H
#define CSAMP_TESTS_UNIT_UNWIND_PROCESS_H

#include "sampler/unwind/unwind.h"

#include <ucontext.h>

struct process {
    struct unwind_target target;
    struct unwinder *unwinder;
    int memory_fd;
    ARRAY(struct code_region) regions;
    ARRAY(struct elf_file *) files;
    unwind_frames frames;
    size_t pages_copied;
    uint64_t lowest_readable, highest_readable; /* reads outside this range fail */
    uint8_t page[4096];
};

/* Reads the executable mappings of `pid` once. */
struct process *process_create(pid_t pid);
void process_destroy(struct process *process);

/* Stores the frames in process->frames. */
enum unwind_result process_unwind_stack(struct process *process,
                                        const struct unwind_registers *registers);

struct unwind_registers get_context_registers(const ucontext_t *context);
struct unwind_registers read_tracee_registers(pid_t pid);

/* Returns the subset of `registers` that /proc reports for a blocked thread: the PC and SP. */
struct unwind_registers make_blocked_registers(const struct unwind_registers *registers);

#endif
