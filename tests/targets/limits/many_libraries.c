/* many_libraries COUNT [unlink]: loads ./0.so, ./1.so and so on, and runs each for 0.5 ms, from
 * call_libraries. With -DAS_LIBRARY, it is that library. */
#ifdef AS_LIBRARY
void run_in_library(void (*spin)(void))
{
    spin();
    __asm__ volatile(""); /* prevents a tail call */
}
#else
#include "tests/targets/ticker/target.h"

#include <dlfcn.h>

TIMED_FUNCTION(spin_under_library)
TIMED_FUNCTION(spin_in_program)

static void spin_briefly(void)
{
    spin_under_library(MS / 2);
}

NOINLINE void call_libraries(void (**functions)(void (*)(void)), int count)
{
    for (int i = 0; i < count; i++) {
        functions[i](spin_briefly);
        spin_in_program(MS / 4);
    }
}

int main(int argc, char **argv)
{
    static void (*functions[2000])(void (*)(void));
    int count = (int)strtol(argv[1], nullptr, 10);
    CHECK(count <= (int)COUNT_OF(functions));
    for (int i = 0; i < count; i++) {
        char path[32];
        snprintf(path, sizeof path, "./%d.so", i);
        functions[i] = dlsym(dlopen(path, RTLD_NOW), "run_in_library");
        CHECK(functions[i] && (argc == 2 || unlink(path) == 0));
    }
    calibrate_steps();
    call_libraries(functions, count);
    PRINT_SECONDS(spin_under_library);
    PRINT_SECONDS(spin_in_program);
}
#endif
