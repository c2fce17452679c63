/* Two exported functions that take three quarters and one quarter of the time, and their caller. */
#pragma once

#include "tests/targets/ticker/target.h"

TIMED_FUNCTION(run_major)
TIMED_FUNCTION(run_minor)

NOINLINE void run_work(void)
{
    calibrate_steps();
    while (run_major_ns + run_minor_ns < 300 * MS) {
        run_major(3 * MS);
        run_minor(MS);
    }
    PRINT_SECONDS(run_major);
    PRINT_SECONDS(run_minor);
}
