/* The return address of call_noreturn_function is the first byte of the function after it. */
#include "mix.h"

#include <stdlib.h>
#include <time.h>

static volatile uint64_t sink;

__attribute__((noinline, noreturn)) void spin_and_exit(void)
{
    while (clock() < CLOCKS_PER_SEC / 5)
        sink = mix_value(sink, 1000000);
    exit(0);
}

__attribute__((noinline)) void call_noreturn_function(void)
{
    spin_and_exit();
}

void set_sink(void)
{
    sink = 1;
}

int main(void)
{
    call_noreturn_function();
}
