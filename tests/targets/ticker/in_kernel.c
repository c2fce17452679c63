/* Spends 70% of its CPU time in the kernel, in read(). */
#include "target.h"

static char buffer[1 << 20];
static int64_t read_file_ns;

TIMED_FUNCTION(spin_in_user_mode)

NOINLINE void read_file(int file, int64_t ns)
{
    int64_t start = get_thread_cpu_ns(), until = get_monotonic_ns() + ns;
    do {
        invoke_syscall(SYS_lseek, file, 0, SEEK_SET, 0);
        CHECK(invoke_syscall(SYS_read, file, (long)buffer, sizeof buffer, 0) == sizeof buffer);
    } while (get_monotonic_ns() < until);
    read_file_ns += get_thread_cpu_ns() - start;
}

int main(int argc, char **argv)
{
    int file = memfd_create("data", 0);
    CHECK(write(file, buffer, sizeof buffer) == sizeof buffer);
    wait_for_start(argc, argv);
    while (should_continue()) {
        spin_in_user_mode(600 * US);
        read_file(file, 1400 * US);
    }
    PRINT_SECONDS(spin_in_user_mode);
    PRINT_SECONDS(read_file);
}
