/* Decompression of a zlib stream of known size. `csamp` must not call it, since loading libdeflate
 * would slow its start. */
#ifndef CSAMP_COMMON_OS_INFLATE_H
#define CSAMP_COMMON_OS_INFLATE_H

#include <stddef.h>

/* Returns false unless `input` is valid and fills exactly `output_size` bytes. Thread-safe. */
[[nodiscard]] bool inflate_exactly(const void *input, size_t input_size, void *output,
                                   size_t output_size);

#endif
