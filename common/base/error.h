/* The one error convention: a function that can fail returns false (or nullptr) and fills an error
 * that says what failed, on what, and what to do. Only main prints it and exits. */
#ifndef CSAMP_COMMON_BASE_ERROR_H
#define CSAMP_COMMON_BASE_ERROR_H

/* To mingw-w64's compiler, plain printf means Microsoft's, which lacks %zu. */
#ifndef PRINTF_DIALECT
#define PRINTF_DIALECT printf
#endif
#define PRINTF_LIKE(position) __attribute__((format(PRINTF_DIALECT, position, position + 1)))

struct error {
    char message[1024];
};

PRINTF_LIKE(2) void error_set(struct error *error, const char *format, ...);

/* Fills the error and is false: `return fail(error, "cannot open %s", path);`. */
#define fail(error, ...) (error_set(error, __VA_ARGS__), false)

/* The prefix of each notice. */
extern const char *program_name;

/* If set, log_message passes each line to this function instead of writing it to stderr. */
extern void (*log_writer)(const char *line);

/* Prints one line to standard error, with any control characters escaped. */
PRINTF_LIKE(1) void log_message(const char *format, ...);

#endif
