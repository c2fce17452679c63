#include "sampler/unwind/core/state.h"

#include "common/base/minmax.h"

size_t state_copy_memory(struct unwind_state *state, uint64_t runtime_addr, void *bytes,
                         size_t size)
{
    struct memory_window *window = &state->window;
    size_t copied_bytes = 0;
    while (copied_bytes < size) {
        uint64_t next = runtime_addr + copied_bytes;
        if (next - window->start >= window->size &&
            (!state->target->find_memory(state->target->context, next, window) ||
             next - window->start >= window->size)) {
            *window = (struct memory_window){};
            break;
        }
        size_t chunk_bytes = MIN(size - copied_bytes, window->size - (next - window->start));
        memcpy((uint8_t *)bytes + copied_bytes, window->bytes + (next - window->start),
               chunk_bytes);
        copied_bytes += chunk_bytes;
    }
    return copied_bytes;
}
