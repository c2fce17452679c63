/* Swaps a window's buffers 25 times through "glx" or "egl". argv[2] selects how the swap function
 * is resolved: "linked", "lookup" (the API's GetProcAddress) or "dlsym". */
#include <EGL/egl.h>
#include <GL/glx.h>
#include <dlfcn.h>
#include <string.h>

#define SWAPS 25

static void *resolve_function(const char *method, const char *library, const char *name,
                              void *linked, void *looked_up)
{
    if (strcmp(method, "dlsym") == 0)
        return dlsym(dlopen(library, RTLD_NOW), name);
    return strcmp(method, "lookup") == 0 ? looked_up : linked;
}

static int swap_with_glx(Display *display, Window window, const char *method)
{
    XVisualInfo *visual = glXChooseVisual(display, 0, (int[]){GLX_RGBA, GLX_DOUBLEBUFFER, None});
    if (!visual || !glXMakeCurrent(display, window, glXCreateContext(display, visual, NULL, True)))
        return 1;
    __typeof__(glXSwapBuffers) *swap =
        resolve_function(method, "libGL.so.1", "glXSwapBuffers", glXSwapBuffers,
                         glXGetProcAddress((const GLubyte *)"glXSwapBuffers"));
    for (int i = 0; i < SWAPS; i++) {
        glClear(GL_COLOR_BUFFER_BIT);
        swap(display, window);
    }
    return 0;
}

static int swap_with_egl(Display *native, Window window, const char *method)
{
    EGLDisplay display = eglGetDisplay(native);
    EGLConfig config;
    EGLint count;
    if (!eglInitialize(display, NULL, NULL) || !eglBindAPI(EGL_OPENGL_API) ||
        !eglChooseConfig(display, (EGLint[]){EGL_RENDERABLE_TYPE, EGL_OPENGL_BIT, EGL_NONE},
                         &config, 1, &count))
        return 1;
    EGLSurface surface = eglCreateWindowSurface(display, config, window, NULL);
    eglMakeCurrent(display, surface, surface, eglCreateContext(display, config, NULL, NULL));
    __typeof__(eglSwapBuffers) *swap =
        resolve_function(method, "libEGL.so.1", "eglSwapBuffers", eglSwapBuffers,
                         eglGetProcAddress("eglSwapBuffers"));
    for (int i = 0; i < SWAPS; i++)
        if (swap(display, surface) != EGL_TRUE)
            return 1;
    return 0;
}

int main(int argc, char **argv)
{
    Display *display = XOpenDisplay(NULL);
    if (argc != 3 || !display)
        return 1;
    Window window = XCreateSimpleWindow(display, DefaultRootWindow(display), 0, 0, 64, 64, 0, 0, 0);
    XMapWindow(display, window);
    return (strcmp(argv[1], "glx") == 0 ? swap_with_glx : swap_with_egl)(display, window, argv[2]);
}
