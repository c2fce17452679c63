/* Uses zlib, since Debian has no libdeflate for MinGW. */
#include "common/os/inflate.h"

#include <zlib.h>

bool inflate_exactly(const void *input, size_t input_size, void *output, size_t output_size)
{
    uLongf size = output_size;
    return uncompress(output, &size, input, input_size) == Z_OK && size == output_size;
}
