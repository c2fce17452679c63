/* Spends its CPU time in the vDSO. */
#include <time.h>

int main(void)
{
    struct timespec now;
    while (clock() < CLOCKS_PER_SEC / 5)
        for (int i = 0; i < 100000; i++)
            clock_gettime(CLOCK_MONOTONIC, &now);
}
