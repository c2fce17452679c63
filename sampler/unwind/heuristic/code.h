/* Queries on machine code, for addresses that have no usable CFI. */
#ifndef CSAMP_SAMPLER_UNWIND_HEURISTIC_CODE_H
#define CSAMP_SAMPLER_UNWIND_HEURISTIC_CODE_H

#include "common/elf/image.h"
#include "sampler/unwind/core/rule.h"
#include "sampler/unwind/heuristic/decode_cache.h"

/* A file's code, by link-time address; or, if `image` is nullptr, a copy of generated code, by
 * run-time address. */
struct code {
    enum cpu_kind cpu;
    struct image *image;
    struct memory_window copy;
    struct decode_cache *decode_cache; /* optional */
};

struct byte_reader code_get_bytes(const struct code *code, uint64_t address, uint64_t size);
struct instruction code_decode_instruction(const struct code *code, uint64_t address);

/* Returns whether a call ends at `return_address`. If so, sets *callee to its target, or to 0 if
 * the call is indirect or goes to a PLT stub. */
[[nodiscard]] bool code_find_call_before(const struct code *code, uint64_t return_address,
                                         uint64_t *callee);

struct code_span {
    uint64_t start, end;
};

/* Returns the sequence of calls with which a program starts, or an empty span if the code at
 * `entry` is not such a sequence. */
struct code_span code_find_entry_span(const struct code *code, uint64_t entry, bool is_program);

/* Returns whether the code in [start, end) switches to another stack. If `end` is 0, the scan stops
 * at the first jump or call. */
bool code_has_stack_switch(const struct code *code, uint64_t start, uint64_t end);

/* Returns whether the stack pointer is loaded from memory just before the call that ends at
 * `return_address`. */
bool code_is_call_on_new_stack(const struct code *code, uint64_t return_address);

/* Returns whether the code at `address` only terminates the thread. */
bool code_is_thread_exit(const struct code *code, uint64_t address);

#endif
