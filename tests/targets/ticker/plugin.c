/* A library with one function, named by -DNAME. Every build has the same layout. */
#include "target.h"

#ifndef NAME
#define NAME plugin_work
#endif

void NAME(int64_t steps)
{
    run_steps(steps);
}
