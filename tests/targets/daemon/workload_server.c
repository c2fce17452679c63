/* For each input line "FUNCTION SECONDS", uses SECONDS of CPU time in FUNCTION and prints the
 * measured CPU time. */
#include "../ticker/target.h"

TIMED_FUNCTION(first)
TIMED_FUNCTION(second)
TIMED_FUNCTION(third)

int main(void)
{
    calibrate_steps();
    print_metric("pid", getpid());
    for (char line[64]; fgets(line, sizeof line, stdin) && strchr(line, ' ');) {
        int64_t start = get_thread_cpu_ns(),
                ns = (int64_t)(strtod(strchr(line, ' '), NULL) * SECOND);
        while (get_thread_cpu_ns() - start < ns)
            (*line == 'f' ? first : *line == 's' ? second : third)(5 * MS);
        print_metric("seconds", (double)(get_thread_cpu_ns() - start) / SECOND);
    }
}
