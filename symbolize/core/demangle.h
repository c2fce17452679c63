#ifndef CSAMP_SYMBOLIZE_CORE_DEMANGLE_H
#define CSAMP_SYMBOLIZE_CORE_DEMANGLE_H

#include <stddef.h>

/* A demangler uses about 100 bytes of stack per byte of input. */
constexpr size_t MAX_MANGLED_BYTES = 8192;

/* Returns `name` demangled if it is a C++ or Rust symbol, otherwise a copy. The caller frees the
 * result. */
char *demangle_symbol(const char *name);

#endif
