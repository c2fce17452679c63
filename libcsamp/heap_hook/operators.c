/* Interposes C++'s operator new and delete. Those of jemalloc and tcmalloc bypass malloc, so they
 * are sampled here. Any others are only forwarded, and their calls of malloc are sampled. */
#include "libcsamp/heap_hook/hook.h"

#include <dlfcn.h>
#include <stdlib.h>

/* The second and third parameters, where they exist, are a size, an alignment or a reference. */
typedef void *new_function(size_t size, size_t second, size_t third);
typedef void delete_function(void *block, size_t second, size_t third);

#define EACH_NEW(each)                                                                             \
    each(_Znwm, false) each(_Znam, false) each(_ZnwmRKSt9nothrow_t, false)                         \
        each(_ZnamRKSt9nothrow_t, false) each(_ZnwmSt11align_val_t, true)                          \
            each(_ZnamSt11align_val_t, true) each(_ZnwmSt11align_val_tRKSt9nothrow_t, true)        \
                each(_ZnamSt11align_val_tRKSt9nothrow_t, true)
#define EACH_DELETE(each)                                                                          \
    each(_ZdlPv) each(_ZdaPv) each(_ZdlPvm) each(_ZdaPvm) each(_ZdlPvRKSt9nothrow_t)               \
        each(_ZdaPvRKSt9nothrow_t) each(_ZdlPvSt11align_val_t) each(_ZdaPvSt11align_val_t)         \
            each(_ZdlPvmSt11align_val_t) each(_ZdaPvmSt11align_val_t)                              \
                each(_ZdlPvSt11align_val_tRKSt9nothrow_t)                                          \
                    each(_ZdaPvSt11align_val_tRKSt9nothrow_t)

#define NUMBER_OPERATOR(symbol, ...) INDEX##symbol,
#define NAME_OPERATOR(symbol, ...) #symbol,

enum { EACH_NEW(NUMBER_OPERATOR) EACH_DELETE(NUMBER_OPERATOR) OPERATOR_COUNT };

static const char *const symbols[] = {EACH_NEW(NAME_OPERATOR) EACH_DELETE(NAME_OPERATOR)};

/* For each operator, at most one of these is set. Neither is if the program has no C++ library at
 * its start. One that it loads later binds to the hook only if withdraw_exports has not run or has
 * failed. */
static void *forwarded[OPERATOR_COUNT], *sampled[OPERATOR_COUNT];

static void resolve_operators(void)
{
    static atomic_bool is_resolved;
    if (is_resolved || !resolve_allocator())
        return;
    bool has_operators = dlsym(RTLD_NEXT, symbols[0]);
    for (size_t i = 0; has_operators && i < OPERATOR_COUNT; i++) {
        void *function = dlsym(RTLD_NEXT, symbols[i]);
        (is_in_allocator((uintptr_t)function) ? sampled : forwarded)[i] = function;
    }
    dlerror();
    is_resolved = true;
}

/* Returns the operator that the library at `caller` would use without the hook. */
static new_function *find_private_operator(size_t index, uintptr_t caller)
{
    Dl_info object;
    const char *paths[] = {dladdr((void *)caller, &object) ? object.dli_fname : nullptr,
                           "libstdc++.so.6", "libc++.so.1"};
    for (size_t i = 0; i < sizeof paths / sizeof *paths; i++) {
        void *library = paths[i] && *paths[i] ? dlopen(paths[i], RTLD_LAZY | RTLD_NOLOAD) : nullptr;
        void *function = library ? dlsym(library, symbols[index]) : nullptr;
        if (function && function != dlsym(RTLD_DEFAULT, symbols[index]))
            return (new_function *)function;
    }
    abort();
}

static __attribute__((noinline)) void *call_new(size_t size, size_t second, size_t third,
                                                size_t index, bool is_aligned, uintptr_t caller)
{
    if (!sampled[index])
        resolve_operators();
    if (forwarded[index])
        return ((new_function *)forwarded[index])(size, second, third);
    if (sampled[index]) {
        /* Decide first, since the call may reenter the hook and draw a new gap. */
        bool is_skipped = skip_sample(size);
        void *block = ((new_function *)sampled[index])(size, second, third);
        return is_skipped ? block : sample_block(block, size, caller);
    }
    void *block = nullptr;
    if (!is_aligned)
        block = malloc(size ? size : 1);
    else if (posix_memalign(&block, second < sizeof block ? sizeof block : second, size ? size : 1))
        block = nullptr;
    /* Only the C++ library can call the new-handler and throw. */
    return block ? block : find_private_operator(index, caller)(size, second, third);
}

static __attribute__((noinline)) void call_delete(void *block, size_t second, size_t third,
                                                  size_t index)
{
    resolve_operators();
    release_block(block);
    delete_function *next = (delete_function *)(sampled[index] ? sampled[index] : forwarded[index]);
    if (next)
        next(block, second, third);
    else
        free(block);
}

#define DEFINE_NEW(symbol, is_aligned)                                                             \
    EXPORTED new_function hook##symbol __asm__(#symbol);                                           \
    void *hook##symbol(size_t size, size_t second, size_t third)                                   \
    {                                                                                              \
        if (forwarded[INDEX##symbol])                                                              \
            return ((new_function *)forwarded[INDEX##symbol])(size, second, third);                \
        if (sampled[INDEX##symbol] && skip_sample(size))                                           \
            return ((new_function *)sampled[INDEX##symbol])(size, second, third);                  \
        return call_new(size, second, third, INDEX##symbol, is_aligned, RETURN_ADDRESS);           \
    }

#define DEFINE_DELETE(symbol)                                                                      \
    EXPORTED delete_function hook##symbol __asm__(#symbol);                                        \
    void hook##symbol(void *block, size_t second, size_t third)                                    \
    {                                                                                              \
        if (forwarded[INDEX##symbol])                                                              \
            ((delete_function *)forwarded[INDEX##symbol])(block, second, third);                   \
        else if (sampled[INDEX##symbol] && !may_be_sampled(block))                                 \
            ((delete_function *)sampled[INDEX##symbol])(block, second, third);                     \
        else                                                                                       \
            call_delete(block, second, third, INDEX##symbol);                                      \
    }

EACH_NEW(DEFINE_NEW)
EACH_DELETE(DEFINE_DELETE)

#define POINT_TO_HOOK(symbol, ...) (void *)hook##symbol,

/* A plug-in of a C program may replace the operators, and must not get the hook's instead. */
void initialize_operators(void)
{
    void *const hooks[] = {EACH_NEW(POINT_TO_HOOK) EACH_DELETE(POINT_TO_HOOK)};
    resolve_operators();
    if (!forwarded[0] && !sampled[0])
        withdraw_exports(hooks, OPERATOR_COUNT);
}
