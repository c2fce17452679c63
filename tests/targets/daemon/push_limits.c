/* Exceeds Pyroscope's limits. `push_limits size` runs functions whose
 * names total 2.4 MB. `push_limits series` runs 200 threads in turn, each with its own name. */
#include "../ticker/target.h"

#include <pthread.h>

#define REPEAT_10(text) text text text text text text text text text text
#define NAME_SUFFIX REPEAT_10(REPEAT_10(REPEAT_10(REPEAT_10("suffix"))))

#define FOR_10(apply, prefix)                                                                      \
    apply(prefix##0) apply(prefix##1) apply(prefix##2) apply(prefix##3) apply(prefix##4)           \
        apply(prefix##5) apply(prefix##6) apply(prefix##7) apply(prefix##8) apply(prefix##9)
#define FOR_40(apply) FOR_10(apply, a) FOR_10(apply, b) FOR_10(apply, c) FOR_10(apply, d)

TIMED_FUNCTION(use_cpu)

#define DEFINE_FUNCTION(name)                                                                      \
    static void name(void) __asm__(#name NAME_SUFFIX);                                             \
    [[gnu::noipa]] static void name(void)                                                          \
    {                                                                                              \
        use_cpu(10 * MS);                                                                          \
        __asm__ volatile(""); /* prevents a tail call */                                           \
    }
#define CALL_FUNCTION(name) name();

FOR_40(DEFINE_FUNCTION)

static void *run_named_thread(void *name)
{
    pthread_setname_np(pthread_self(), name);
    use_cpu(5 * MS);
    return nullptr;
}

static void run_threads(void)
{
    for (int i = 0; i < 200; i++) {
        char name[16];
        snprintf(name, sizeof name, "job-%d", i);
        pthread_t thread;
        if (pthread_create(&thread, nullptr, run_named_thread, name) != 0)
            exit(EXIT_FAILURE);
        pthread_join(thread, nullptr);
    }
}

int main(int argc, char **argv)
{
    calibrate_steps();
    if (argc > 1 && strcmp(argv[1], "series") == 0) {
        run_threads();
    } else {
        FOR_40(CALL_FUNCTION)
    }
}
