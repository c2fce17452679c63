/* The state of a walk: the registers of the current frame, and access to the target's memory. */
#ifndef CSAMP_SAMPLER_UNWIND_CORE_STATE_H
#define CSAMP_SAMPLER_UNWIND_CORE_STATE_H

#include "common/base/byte_reader.h"
#include "sampler/unwind/core/cpu.h"

#include <string.h>

struct unwind_state {
    struct cpu_info cpu;
    enum unwind_result failure; /* the reason for the last false result */
    const struct unwind_target *target;
    struct memory_window window;
    struct unwind_registers registers;
};

static inline bool state_set_failure(struct unwind_state *state, enum unwind_result failure)
{
    state->failure = failure;
    return false;
}

/* Copies up to `size` bytes from `runtime_addr`, across windows. Returns the number copied. */
size_t state_copy_memory(struct unwind_state *state, uint64_t runtime_addr, void *bytes,
                         size_t size);

[[nodiscard]] static inline bool state_load_word(struct unwind_state *state, uint64_t runtime_addr,
                                                 uint64_t *word)
{
    uint64_t offset = runtime_addr - state->window.start;
    size_t size = state->cpu.word_bytes;
    if (offset < state->window.size && state->window.size - offset >= sizeof *word)
        memcpy(word, state->window.bytes + offset, sizeof *word);
    else if (*word = 0, state_copy_memory(state, runtime_addr, word, size) != size)
        return state_set_failure(state, UNWIND_NO_MEMORY);
    *word = truncate_to_word(*word, size);
    return true;
}

[[nodiscard]] static inline bool state_get_register(struct unwind_state *state, uint64_t number,
                                                    uint64_t *value)
{
    if (number == state->cpu.pc)
        *value = state->registers.pc;
    else if (state->registers.known & get_register_bit(number))
        *value = state->registers.value[number];
    else
        return state_set_failure(state, UNWIND_NO_REGISTER);
    return true;
}

#endif
