/* The parsers of /proc, against what the C library says of this very process. */
#include "sampler/linux/procfs/mappings.h"

#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "tests/unit/unit.h"

TEST(test_parses_any_thread_name)
{
    static const char *const names[] = {"plain", "a) R 1 (b", "x\nTgid:\t1", "\xff )", ""};
    cpu_set_t current_cpu;
    CPU_ZERO(&current_cpu);
    CPU_SET(sched_getcpu(), &current_cpu);
    assert_int_equal(sched_setaffinity(0, sizeof current_cpu, &current_cpu), 0);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        char text[2048];
        struct task_stat stat = {};
        struct task_status status = {};
        prctl(PR_SET_NAME, names[i]);
        assert_true(proc_read_path(text, sizeof text, "thread-self/stat"));
        assert_true(parse_task_stat(text, &stat));
        assert_string_equal(stat.name, names[i]);
        assert_int_equal(stat.state, 'R');
        assert_int_equal(stat.parent, getppid());
        assert_int_equal(stat.cpu, sched_getcpu());
        assert_int_equal(stat.may_be_32_bit, sizeof(void *) == 4);
        assert_true(proc_read_status(getpid(), &status));
        assert_int_equal(status.pid, getpid());
        assert_int_equal(status.parent, getppid());
        assert_int_equal(status.effective_uid, geteuid());
    }
}

TEST(test_mapping_path_keeps_spaces)
{
    char line[] = "7f10-7f20 r-xp 0001a000 fe:01 42      /opt/my game/lib a.so (deleted)\n";
    char anonymous[] = "1000-2000 rw-p 00000000 00:00 0 \n", truncated[] = "1000-2000 r-";
    struct mapping mapping;
    assert_true(parse_mapping(line, &mapping));
    assert_string_equal(mapping.path, "/opt/my game/lib a.so");
    assert_true(mapping.executable && mapping.deleted);
    assert_int_equal(mapping.end - mapping.start, 0x10);
    assert_int_equal(mapping.file_offset, 0x1a000);
    assert_int_equal(mapping.inode, 42);
    assert_true(parse_mapping(anonymous, &mapping));
    assert_string_equal(mapping.path, "");
    assert_false(parse_mapping(truncated, &mapping));
}

TEST(test_parses_all_blocked_call_forms)
{
    struct blocked_call call;
    assert_false(parse_blocked_call("running\n", &call));
    assert_true(parse_blocked_call("-1 0x7ffc10 0x401000\n", &call));
    assert_int_equal(call.sp, 0x7ffc10);
    assert_true(parse_blocked_call("202 0x1 0x80 0x2 0x0 0x0 0x6 0x7ffc20 0x401234\n", &call));
    assert_int_equal(call.number, 202);
    assert_int_equal(call.arguments[5], 6);
    assert_int_equal(call.pc, 0x401234);
}

TEST(test_finds_mapping_by_query_and_by_scan)
{
    size_t page_bytes = (size_t)getpagesize();
    int fd = memfd_create("two words", 0);
    char *pages = mmap(nullptr, 3 * page_bytes, PROT_READ, MAP_PRIVATE, fd, 0);
    assert_int_equal(munmap(pages + page_bytes, page_bytes), 0);
    char *code = pages + 2 * page_bytes;
    assert_int_equal(mprotect(code, page_bytes, PROT_READ | PROT_EXEC), 0);
    for (int i = 0; i < 4; i++) {
        auto find_mapping = i % 2 ? proc_find_mapping : proc_scan_for_mapping;
        CLEANUP(mapping_deinit) struct mapping mapping = {};
        assert_true(find_mapping(getpid(), (uintptr_t)code - i / 2, &mapping));
        assert_int_equal(mapping.start, (uintptr_t)code);
        assert_int_equal(mapping.end, (uintptr_t)code + page_bytes);
        assert_int_equal(mapping.file_offset, 2 * page_bytes);
        assert_true(mapping.executable && mapping.deleted);
        assert_string_equal(mapping.path, "/memfd:two words");
    }
    munmap(pages, page_bytes);
    munmap(code, page_bytes);
    close(fd);
}

TEST(test_switch_time_ignores_thread_name)
{
    uint64_t switch_ns;
    assert_true(parse_switch_time("\nse.exec_start: (7, #threads: 1)\n-----\n"
                                  "se.exec_start                :       1458544.000319\n",
                                  &switch_ns));
    assert_int_equal(switch_ns, 1458544000319);
    assert_false(parse_switch_time("a (7, #threads: 1)\n", &switch_ns));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_parses_any_thread_name),
        cmocka_unit_test(test_mapping_path_keeps_spaces),
        cmocka_unit_test(test_finds_mapping_by_query_and_by_scan),
        cmocka_unit_test(test_parses_all_blocked_call_forms),
        cmocka_unit_test(test_switch_time_ignores_thread_name),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
