/* Prints "kept" if it runs with the user ID of its set-user-ID file, and "lost" otherwise. */
#include "target.h"

int main(void)
{
    calibrate_steps();
    print_metric(geteuid() != getuid() ? "kept" : "lost", 1);
}
