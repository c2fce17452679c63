/* A function whose loops, inlined callee, calls and cold path are known. Tests find its lines by
 * the markers in the comments. */
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static volatile unsigned long sink, divisor = 7;

[[gnu::always_inline]] static inline unsigned long mix_bits(unsigned long value)
{
    return (value * 2654435761U + 12345) / divisor; /* marker: inlined */
}

[[gnu::noinline]] void record_row(unsigned long value)
{
    for (int i = 0; i < 30000; i++)
        sink += value;
}

[[gnu::noinline]] void scan_grid(unsigned long row_count, unsigned long column_count)
{
    if (__builtin_expect(sink == 42, 0))
        sink = (unsigned long)getppid(); /* marker: unlikely */
    for (unsigned long row = 0; row < row_count; row++) {
        unsigned long state = row;
        for (unsigned long column = 0; column < column_count; column++)
            state = mix_bits(state + column); /* marker: call site */
        record_row(state);                    /* marker: call */
    }
}

int main(int argc, char **argv)
{
    unsigned long column_count = argc > 1 ? strtoul(argv[1], NULL, 10) : 30000;
    while (clock() < CLOCKS_PER_SEC / 4)
        scan_grid(column_count / 3000, column_count);
}
