/* A mock of csamp-symbolize that never finishes. It writes its PID to ./symbolizer. If ./spin
 * exists, it then exceeds a CPU time limit that is set as the real program sets it. */
#include <stdio.h>
#include <sys/time.h>
#include <unistd.h>

int main(void)
{
    FILE *file = fopen("symbolizer", "w");
    if (!file || fprintf(file, "%d\n", getpid()) < 0 || fclose(file) != 0)
        return 1;
    if (access("spin", F_OK) == 0) {
        struct itimerval timer = {.it_value.tv_usec = 10000};
        setitimer(ITIMER_PROF, &timer, nullptr);
        while (timerisset(&timer.it_value))
            getitimer(ITIMER_PROF, &timer);
        return 0;
    }
    sleep(60);
}
