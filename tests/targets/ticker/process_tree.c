/* process_tree SECONDS SHAPE [PROGRAM]: computes in `run_first_phase`, then in `run_second_phase`.
 * SHAPE selects where the second runs: in a new "thread", "child" or "grandchild"; in a thread
 * after "main_exits"; or after an "exec" or "thread_exec" of PROGRAM (default: this program). */
#include "target.h"

TIMED_FUNCTION(run_first_phase)
TIMED_FUNCTION(run_second_phase)

static int64_t quarter_ns;
static char **arguments;

static void *finish_work(void *unused)
{
    run_second_phase(3 * quarter_ns);
    PRINT_SECONDS(run_second_phase);
    return unused;
}

static void *replace_program(void *unused)
{
    char *program = arguments[3] ? arguments[3] : arguments[0];
    CHECK(execl(program, program, arguments[1], "finish", NULL) == 0);
    return unused;
}

static void finish_in_descendant(int generations)
{
    pid_t child = generations ? fork() : -1;
    if (child == 0) {
        finish_in_descendant(generations - 1);
        _exit(0);
    }
    if (generations)
        expect_exit(child, 0);
    else
        finish_work(NULL);
}

static bool has_shape(const char *shape)
{
    return strcmp(arguments[2], shape) == 0;
}

int main(int argc, char **argv)
{
    CHECK(argc > 2);
    arguments = argv;
    quarter_ns = (int64_t)(strtod(argv[1], NULL) * SECOND / 4);
    if (has_shape("finish")) {
        calibrate_steps();
        finish_work(NULL);
        return 0;
    }
    wait_for_start(argc, argv);
    run_first_phase(quarter_ns);
    PRINT_SECONDS(run_first_phase);
    if (has_shape("thread")) {
        join_thread(start_thread(finish_work, NULL));
    } else if (has_shape("main_exits")) {
        start_thread(finish_work, NULL);
        pthread_exit(NULL);
    } else if (has_shape("exec")) {
        replace_program(NULL);
    } else if (has_shape("thread_exec")) {
        join_thread(start_thread(replace_program, NULL));
    } else {
        finish_in_descendant(has_shape("child") ? 1 : 2);
    }
}
