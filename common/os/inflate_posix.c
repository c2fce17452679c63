#include "common/os/inflate.h"

#include "common/base/memory.h"

#include <libdeflate.h>

bool inflate_exactly(const void *input, size_t input_size, void *output, size_t output_size)
{
    struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
    if (!decompressor)
        exit_out_of_memory();
    enum libdeflate_result result =
        libdeflate_zlib_decompress(decompressor, input, input_size, output, output_size, nullptr);
    libdeflate_free_decompressor(decompressor);
    return result == LIBDEFLATE_SUCCESS;
}
