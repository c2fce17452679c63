#include "symbolize/cli/find_function.h"

bool print_function_entries(const struct symbolize_options *, const char *, char *const *, size_t,
                            struct error *error)
{
    return fail(error, "--find works only on Linux");
}
