/* Decodes the deferred chunks of loaded files, on two threads. Internal to the reader. */
#ifndef CSAMP_COMMON_PROFILE_CHUNK_STREAM_H
#define CSAMP_COMMON_PROFILE_CHUNK_STREAM_H

#include "common/profile/source.h"

/* `recording` is an index in profile.recordings. The visitor may modify the chunk's rows. */
typedef void chunk_visitor(void *context, struct chunk *chunk, size_t recording);

/* Visits the chunks whose type is in the bit mask `types`, in file order and on the calling thread.
 * `is_skipped` is indexed by chunk.number, and may be nullptr. */
[[nodiscard]] bool scan_some_chunks(const struct profile *profile, unsigned types,
                                    const bool *is_skipped, chunk_visitor *visit, void *context,
                                    struct error *error);

[[nodiscard]] static inline bool scan_chunks(const struct profile *profile, unsigned types,
                                             chunk_visitor *visit, void *context,
                                             struct error *error)
{
    return scan_some_chunks(profile, types, nullptr, visit, context, error);
}

#endif
