/* Replays synthetic perf records, and checks the address spaces against a model of pages. */
#include "common/os/os.h"
#include "sampler/linux/perf/mapping_history.h"

#include "tests/unit/unit.h"

#include <unistd.h>

#define PAGE UINT64_C(4096)
#define PAGES 64
#define PROCESSES 3

/* Each page holds the number of the mapping that last covered it, or 0. */
static void assert_space_matches(const struct perf_space *space, const unsigned *pages)
{
    for (size_t i = 0; i < PAGES; i++) {
        const struct region *region = regions_find(&space->regions, i * PAGE + i);
        assert_int_equal(region != nullptr, pages[i] != 0);
        if (region && i && region == regions_find(&space->regions, i * PAGE - 1))
            assert_int_equal(pages[i], pages[i - 1]);
        else if (region && i)
            assert_int_not_equal(pages[i], pages[i - 1]);
    }
}

TEST(test_replays_mappings_forks_and_execs)
{
    struct options options = {.engine = ENGINE_PERF};
    struct target target;
    target_init(&target, &options, getpid());
    struct perf_spaces spaces = {.target = &target};
    struct target_process *processes[PROCESSES];
    unsigned pages[PROCESSES][PAGES] = {};
    uint64_t seed = 1;
    for (int i = 0; i < PROCESSES; i++) {
        processes[i] =
            target_intern_thread(&target, INT32_MAX - i, INT32_MAX - i, nullptr)->process;
        perf_spaces_exec(&spaces, &(struct perf_record){.pid = processes[i]->pid});
    }
    for (unsigned step = 1; step < 3000; step++) {
        size_t own = get_random_below(&seed, PROCESSES), other = (own + 1) % PROCESSES;
        uint64_t choice = get_random_below(&seed, 20), first = get_random_below(&seed, PAGES);
        uint64_t end = first + 1 + get_random_below(&seed, PAGES - first);
        struct perf_record record = {.pid = processes[own]->pid, .time_ns = step};
        if (choice == 0) {
            perf_spaces_exec(&spaces, &record);
            memset(pages[own], 0, sizeof pages[own]);
        } else if (choice == 1) {
            record.parent.pid = processes[other]->pid;
            perf_spaces_fork(&spaces, &record);
            memcpy(pages[own], pages[other], sizeof pages[own]);
        } else {
            record.mapping = (struct mapping){
                .start = first * PAGE, .end = end * PAGE, .executable = true, .path = "//anon"};
            perf_spaces_map(&spaces, processes[own], &record);
            for (uint64_t page = first; page < end; page++)
                pages[own][page] = step;
        }
        assert_space_matches(perf_spaces_intern(&spaces, record.pid), pages[own]);
    }
    perf_spaces_deinit(&spaces);
    array_for_each(binary, &target.binaries.all)
        assert_int_equal((*binary)->reference_count, 1); /* its process */
    target_deinit(&target);
}

TEST(test_child_of_invalid_space_is_invalid_until_exec)
{
    struct target target = {};
    struct perf_spaces spaces = {.target = &target};
    perf_spaces_exec(&spaces, &(struct perf_record){.pid = 1, .time_ns = 1});
    perf_spaces_invalidate(&spaces);
    perf_spaces_fork(&spaces, &(struct perf_record){.pid = 2, .time_ns = 2, .parent.pid = 1});
    assert_int_equal(perf_spaces_intern(&spaces, 2)->since_ns, UNKNOWN_SPACE);
    perf_spaces_exec(&spaces, &(struct perf_record){.pid = 2, .time_ns = 3});
    assert_int_equal(perf_spaces_intern(&spaces, 2)->since_ns, 3);
    perf_spaces_deinit(&spaces);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_replays_mappings_forks_and_execs),
        cmocka_unit_test(test_child_of_invalid_space_is_invalid_until_exec),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
