/* main makes its calls before its first branch, like a program's entry point. */
#include "mix.h"

#include <time.h>

static volatile uint64_t sink;

__attribute__((noinline)) static void spin_once(void)
{
    sink = mix_value(sink, 1000000);
}

int main(void)
{
    do
        spin_once();
    while (clock() < CLOCKS_PER_SEC / 5);
}
