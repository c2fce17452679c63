/* Helpers shared by the fuzzers. */
#ifndef CSAMP_TESTS_FUZZ_FUZZ_H
#define CSAMP_TESTS_FUZZ_FUZZ_H

#include "common/base/byte_reader.h"
#include "common/base/memory.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Like assert, but also active under NDEBUG. */
#define REQUIRE(condition) ((condition) ? (void)0 : abort())

/* Returns the path of an in-memory file that holds `bytes` until the next call. */
const char *write_memory_file(const void *bytes, size_t size);

/* Returns a NUL-terminated copy of `bytes` with no slack, so that ASan detects an over-read. */
char *copy_as_string(const uint8_t *bytes, size_t size);

#endif
