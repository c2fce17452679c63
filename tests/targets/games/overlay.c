/* A user's preloaded library. Like a real overlay, it interposes glXSwapBuffers and resolves the
 * real function in libGL. It also interposes functions that it resolves with RTLD_NEXT. */
#include <dlfcn.h>
#include <stdio.h>

void glXSwapBuffers(void *display, unsigned long window)
{
    __typeof__(glXSwapBuffers) *swap = dlsym(dlopen("libGL.so.1", RTLD_NOW), "glXSwapBuffers");
    puts("overlay swaps");
    swap(display, window);
}

void SDL_RenderPresent(void *renderer)
{
    __typeof__(SDL_RenderPresent) *present = dlsym(RTLD_NEXT, "SDL_RenderPresent");
    puts("overlay presents");
    present(renderer);
}

void *XOpenDisplay(const char *name)
{
    __typeof__(XOpenDisplay) *open_display = dlsym(RTLD_NEXT, "XOpenDisplay");
    puts("overlay opens");
    return open_display == XOpenDisplay ? NULL : open_display(name);
}
