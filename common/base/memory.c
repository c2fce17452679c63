#include "common/base/memory.h"

#include <stdarg.h>
#include <stdckdint.h>
#include <string.h>

void (*large_block_callback)(void *block);

void exit_out_of_memory(void)
{
    fprintf(stderr, "%s: out of memory; free some, or raise a limit such as `ulimit -v`\n",
            program_name);
    _Exit(EXIT_OUT_OF_MEMORY);
}

static void *exit_if_null(void *block)
{
    if (!block)
        exit_out_of_memory();
    return block;
}

static void *notify_if_large(void *block, size_t size)
{
    if (size >= LARGE_BLOCK_BYTES && large_block_callback)
        large_block_callback(block);
    return block;
}

void *allocate(size_t count, size_t size)
{
    return notify_if_large(exit_if_null(calloc(MAX(count, 1), MAX(size, 1))), count * size);
}

void *reallocate(void *block, size_t count, size_t size)
{
    size_t bytes;
    bool overflows = ckd_mul(&bytes, count, size);
    return notify_if_large(exit_if_null(overflows ? nullptr : realloc(block, MAX(bytes, 1))),
                           bytes);
}

char *string_copy(const char *text)
{
    return exit_if_null(strdup(text));
}

char *string_format(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return exit_if_null(length < 0 ? nullptr : text);
}
