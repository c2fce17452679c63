/* Allocation that exits on failure, and scope-based cleanup. */
#ifndef CSAMP_COMMON_BASE_MEMORY_H
#define CSAMP_COMMON_BASE_MEMORY_H

#include "common/base/error.h"
#include "common/base/minmax.h"

#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

/* The smallest page size of any supported system. The actual page size is a multiple of it. */
#define PAGE_BYTES 4096

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

constexpr int EXIT_OUT_OF_MEMORY = 2;

/* Prints a message and exits with EXIT_OUT_OF_MEMORY. */
[[noreturn]] void exit_out_of_memory(void);

/* Optional. allocate and reallocate pass it each block of at least LARGE_BLOCK_BYTES. */
extern void (*large_block_callback)(void *block);
constexpr size_t LARGE_BLOCK_BYTES = 4 << 20;

/* These call exit_out_of_memory when memory runs out. */
__attribute__((returns_nonnull)) void *allocate(size_t count, size_t size); /* zeroed */
__attribute__((returns_nonnull)) void *reallocate(void *block, size_t count, size_t size);
__attribute__((returns_nonnull)) char *string_copy(const char *text);
__attribute__((returns_nonnull)) PRINTF_LIKE(1) char *string_format(const char *format, ...);

#define CLEANUP(function) __attribute__((cleanup(function)))
#define AUTO_FREE CLEANUP(free_indirect)
#define AUTO_FCLOSE CLEANUP(fclose_indirect)

static inline void free_indirect(void *pointer)
{
    free(*(void **)pointer);
}

static inline void fclose_indirect(FILE **file)
{
    if (*file)
        fclose(*file);
}

#endif
