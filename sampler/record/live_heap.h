/* Records sampled allocations in a profile builder, which repeats the live ones in each epoch. */
#ifndef CSAMP_SAMPLER_RECORD_LIVE_HEAP_H
#define CSAMP_SAMPLER_RECORD_LIVE_HEAP_H

#include "sampler/record/profile_builder.h"

/* Adds `allocation`, whose IDs are of the current epoch and whose size is not 0. Returns its ID. */
uint64_t live_heap_add(struct profile_builder *builder, struct allocation allocation);

/* Ends the live allocation `id`. */
void live_heap_remove(struct profile_builder *builder, uint64_t id, uint64_t time_ns,
                      enum allocation_ending ending);

/* A template keeps a thread and a stack for live_heap_derive, across epochs. It is not recorded. */
uint64_t live_heap_add_template(struct profile_builder *builder, thread_id thread, stack_id stack);
void live_heap_remove_template(struct profile_builder *builder, uint64_t id);

/* Adds a carried allocation with the thread and stack of the live allocation or template `id`, and
 * returns its ID. */
uint64_t live_heap_derive(struct profile_builder *builder, uint64_t id, uint64_t time_ns,
                          uint64_t size, uint64_t weight_bytes);

/* As live_heap_derive, for bytes that count as allocated but never as live. */
void live_heap_add_total(struct profile_builder *builder, uint64_t id, uint64_t time_ns,
                         uint64_t size, uint64_t weight_bytes);

/* Adds a carried row for each live allocation to the new epoch. `previous` is the old one. */
void live_heap_carry(struct profile_builder *builder, const struct profile *previous);

#endif
