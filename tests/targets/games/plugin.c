/* With -DPLUGIN, a library with a frame function. Otherwise its host:
 *
 * Usage: plugin LIBRARY LOAD_COUNT
 *
 * Loads LIBRARY repeatedly, each time at another address, and runs FRAMES_PER_LOAD frames. */
#include "busy.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <sys/mman.h>

#ifdef PLUGIN

void end_plugin_frame(void);

void end_plugin_frame(void)
{
    sleep_ms(2);
    PREVENT_TAIL_CALL();
}

#else

enum { FRAMES_PER_LOAD = 20, LOAD_DELAY_MS = 800 };

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    sleep_ms(LOAD_DELAY_MS);
    for (long count = strtol(argv[2], NULL, 10); count > 0; count--) {
        void *library = dlopen(argv[1], RTLD_NOW);
        void *symbol = library ? dlsym(library, "end_plugin_frame") : NULL;
        Dl_info info;
        if (!symbol || !dladdr(symbol, &info))
            return 1;
        sleep_ms(LOAD_DELAY_MS);
        for (int frame = 0; frame < FRAMES_PER_LOAD; frame++)
            ((void (*)(void))symbol)();
        dlclose(library);
        if (mmap(info.dli_fbase, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE,
                 -1, 0) == MAP_FAILED)
            return 1;
    }
    return 0;
}

#endif
