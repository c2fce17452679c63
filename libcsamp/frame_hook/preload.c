/* The preloaded hook. It wraps the functions that present a frame, whether the program links them
 * or resolves them with dlsym, glXGetProcAddress or eglGetProcAddress. Its shared object also
 * contains libcsamp; see build.mk. */
#include "libcsamp/present.h"

#include <dlfcn.h>
#include <link.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

/* Every wrapped function takes at most four integers or pointers and returns at most one, so one
 * type forwards them all without their headers. */
#define PARAMETERS uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d
#define ARGUMENTS a, b, c, d
typedef uintptr_t any_function(PARAMETERS);
typedef void *dlsym_function(void *handle, const char *name);

#define EACH_HOOK(hook)                                                                            \
    hook(SDL_RenderPresent, false) hook(SDL_GL_SwapWindow, false)                                  \
        hook(SDL_UpdateWindowSurface, false) hook(SDL_UpdateWindowSurfaceRects, false)             \
            hook(glXSwapBuffers, false) hook(eglSwapBuffers, false)                                \
                hook(eglSwapBuffersWithDamageKHR, false) hook(eglSwapBuffersWithDamageEXT, false)  \
                    hook(glXGetProcAddress, true) hook(glXGetProcAddressARB, true)                 \
                        hook(eglGetProcAddress, true)

#define DECLARE_HOOK(name, is_resolver) EXPORTED any_function name;
#define NUMBER_HOOK(name, is_resolver) HOOK_##name,
#define DESCRIBE_HOOK(name, is_resolver) {#name, name, is_resolver, nullptr},

EACH_HOOK(DECLARE_HOOK)
enum { EACH_HOOK(NUMBER_HOOK) HOOK_COUNT };

static struct hook {
    const char *name;
    any_function *exported;
    bool is_resolver;
    any_function *next; /* the definition that `exported` interposes */
} hooks[] = {EACH_HOOK(DESCRIBE_HOOK)};

static dlsym_function *get_real_dlsym(void)
{
    static dlsym_function *cached;
    static const char *const versions[] = {"GLIBC_2.34", "GLIBC_2.17", "GLIBC_2.2.5", "GLIBC_2.0"};
    dlsym_function *found = __atomic_load_n(&cached, __ATOMIC_RELAXED);
    for (size_t i = 0; !found && i < sizeof versions / sizeof *versions; i++) {
        found = (dlsym_function *)dlvsym(RTLD_NEXT, "dlsym", versions[i]);
        __atomic_store_n(&cached, found, __ATOMIC_RELAXED);
    }
    return found;
}

/* Calls no libc function: a sanitizer calls dlsym before its strcmp interceptor is initialized. */
static struct hook *find_hook(const char *name)
{
    for (struct hook *hook = hooks; name && hook < hooks + HOOK_COUNT; hook++)
        for (size_t i = 0; name[i] == hook->name[i]; i++)
            if (!name[i])
                return hook;
    return nullptr;
}

static void *wrap_function(const struct hook *hook, void *function);

/* csamp-report matches this function's name to classify a wait inside it as a wait for the display.
 */
static __attribute__((noinline)) uintptr_t csamp_hooked_present(any_function *function, PARAMETERS)
{
    csamp_present_begin_(false);
    uintptr_t result = function(ARGUMENTS);
    csamp_present_end_(false);
    return result;
}

static uintptr_t call_hooked_function(const struct hook *hook, any_function *function, PARAMETERS)
{
    if (hook->is_resolver)
        return (uintptr_t)wrap_function(find_hook((const char *)a), (void *)function(ARGUMENTS));
    return csamp_hooked_present(function, ARGUMENTS);
}

/* Each resolved function gets its own wrapper. With one shared wrapper, an overlay that resolves
 * the next definition would recurse into itself. */
#define EIGHT_WRAPPERS(each, row)                                                                  \
    each(row##0) each(row##1) each(row##2) each(row##3) each(row##4) each(row##5) each(row##6)     \
        each(row##7)
#define EACH_WRAPPER(each)                                                                         \
    EIGHT_WRAPPERS(each, 00)                                                                       \
    EIGHT_WRAPPERS(each, 01) EIGHT_WRAPPERS(each, 02) EIGHT_WRAPPERS(each, 03)
constexpr size_t WRAPPER_COUNT = 32;

static struct {
    any_function *function;
    const struct hook *hook;
} bindings[WRAPPER_COUNT];

#define DEFINE_WRAPPER(octal)                                                                      \
    static uintptr_t present_wrapper_##octal(PARAMETERS)                                           \
    {                                                                                              \
        return call_hooked_function(bindings[octal].hook, bindings[octal].function, ARGUMENTS);    \
    }
#define LIST_WRAPPER(octal) present_wrapper_##octal,

EACH_WRAPPER(DEFINE_WRAPPER)
static any_function *const wrappers[WRAPPER_COUNT] = {EACH_WRAPPER(LIST_WRAPPER)};

static void *wrap_function(const struct hook *hook, void *function)
{
    if (!hook || !function || function == (void *)hook->exported)
        return function;
    for (size_t i = 0; i < WRAPPER_COUNT && function != (void *)wrappers[i]; i++) {
        any_function *bound = nullptr;
        if (__atomic_compare_exchange_n(&bindings[i].function, &bound, (any_function *)function,
                                        false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE) ||
            bound == (any_function *)function) {
            __atomic_store_n(&bindings[i].hook, hook, __ATOMIC_RELEASE);
            return (void *)wrappers[i];
        }
    }
    return function;
}

struct object_query {
    size_t remaining;
    char path[4096];
};

static int copy_nth_path(struct dl_phdr_info *object, size_t, void *context)
{
    struct object_query *query = context;
    if (query->remaining--)
        return 0;
    snprintf(query->path, sizeof query->path, "%s", object->dlpi_name);
    return 1;
}

/* RTLD_NEXT does not search libraries loaded with RTLD_LOCAL, as by a plug-in or an interpreter
 * module. The library that defines the function stays open, so that the pointer stays valid. */
static any_function *find_in_private_libraries(const struct hook *hook)
{
    struct object_query query;
    for (size_t i = 1; query.remaining = i, dl_iterate_phdr(copy_nth_path, &query); i++) {
        void *library = dlopen(query.path, RTLD_LAZY | RTLD_NOLOAD);
        if (!library)
            continue;
        any_function *function = (any_function *)get_real_dlsym()(library, hook->name);
        if (function && function != hook->exported)
            return function;
        dlclose(library);
    }
    return nullptr;
}

static any_function *get_next_function(struct hook *hook)
{
    any_function *next = __atomic_load_n(&hook->next, __ATOMIC_RELAXED);
    if (!next) {
        next = (any_function *)get_real_dlsym()(RTLD_NEXT, hook->name);
        next = next ? next : find_in_private_libraries(hook);
        dlerror();
        __atomic_store_n(&hook->next, next, __ATOMIC_RELAXED);
    }
    return next;
}

#define DEFINE_HOOK(name, is_resolver)                                                             \
    uintptr_t name(PARAMETERS)                                                                     \
    {                                                                                              \
        any_function *next = get_next_function(&hooks[HOOK_##name]);                               \
        return next ? call_hooked_function(&hooks[HOOK_##name], next, ARGUMENTS) : 0;              \
    }

EACH_HOOK(DEFINE_HOOK)

static __attribute__((noinline)) void *resolve_hooked_symbol(struct hook *hook, void *handle)
{
    void *function = get_real_dlsym()(handle, hook->name);
    /* If only the hook defines the symbol, the lookup must fail: programs use it to detect OpenGL.
     */
    if (function == (void *)hook->exported && !get_next_function(hook))
        function = get_real_dlsym()(RTLD_NEXT, hook->name);
    return wrap_function(hook, function);
}

/* The real dlsym takes its search scope from its return address, so this must be a tail call.
 * build.mk sets the flags that guarantee it. */
EXPORTED void *dlsym(void *handle, const char *name)
{
    struct hook *hook = handle == RTLD_NEXT ? nullptr : find_hook(name);
    return hook ? resolve_hooked_symbol(hook, handle) : get_real_dlsym()(handle, name);
}
