/* Demangles the names that `addr2line -C` does not. Each function returns a string that the caller
 * frees, or nullptr if `name` is not mangled in a scheme that it reads. */
#ifndef CSAMP_SYMBOLIZE_CORE_DEMANGLE_LANGUAGES_H
#define CSAMP_SYMBOLIZE_CORE_DEMANGLE_LANGUAGES_H

/* Reads gfortran, Free Pascal, OCaml and Java names, and the start of a C++20 name that
 * demangle_symbol rejects. Its time and memory are bounded. */
char *demangle_other_language(const char *name);

/* Also reads D names and complete C++20 names. For worker processes only, because those demanglers
 * can take unbounded time. Not available on Windows. */
char *demangle_in_worker(const char *name);

/* Reads a JVM method descriptor: Ljava/lang/String;charAt(I)C. */
char *demangle_java_name(const char *name);

#endif
