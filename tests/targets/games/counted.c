/* For -finstrument-functions: computes Fibonacci number N. Prints the expected call list if N is at
 * most 12, and the elapsed milliseconds otherwise. Aborts if there is a second argument. */
#include "busy.h"

#include <csamp.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>

static jmp_buf jump_buffer;
static int tracing;

static __attribute__((noinline)) long leaf(long value, int depth)
{
    if (tracing)
        printf("%d leaf\n", depth);
    return value;
}

static __attribute__((noinline)) long fibonacci(long n, int depth)
{
    if (tracing)
        printf("%d fibonacci\n", depth);
    return n < 2 ? leaf(n, depth + 1) : fibonacci(n - 1, depth + 1) + fibonacci(n - 2, depth + 1);
}

static __attribute__((noinline)) void throw_back(void)
{
    longjmp(jump_buffer, 1);
}

static __attribute__((noinline)) void catch_jump(void)
{
    if (!setjmp(jump_buffer))
        throw_back();
}

int main(int argc, char **argv)
{
    long n = strtol(argv[1], NULL, 10);
    tracing = n <= 12;
    double start_ms = get_monotonic_ms();
    catch_jump();
    {
        CSAMP_ZONE("series");
        fibonacci(n, 2);
    }
    if (!tracing)
        printf("%f\n", get_monotonic_ms() - start_ms);
    if (argc > 2)
        abort();
    return 0;
}
