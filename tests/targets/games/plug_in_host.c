/* Prints whether dlsym finds OpenGL. Then loads the library argv[1] with RTLD_LOCAL, as an
 * interpreter loads a module, and calls its main function. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    puts(dlsym(RTLD_DEFAULT, "glXSwapBuffers") || !dlerror() ? "OpenGL" : "no OpenGL");
    if (argc < 2)
        return 0;
    int (*run)(int, char **) = dlsym(dlopen(argv[1], RTLD_NOW | RTLD_LOCAL), "main");
    return run(argc - 1, argv + 1);
}
