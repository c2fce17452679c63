/* A library that exports run_work and run_briefly. */
#include "tests/targets/code/work.h"

void run_briefly(int64_t steps)
{
    run_steps(steps);
}
