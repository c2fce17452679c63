/* Places the sleeps of a thread between two polls, from synthetic counters and context switches. */
#include "sampler/linux/offcpu/sleep_bounds.h"

#include "tests/unit/unit.h"

constexpr pid_t TID = 7;

/* Between the polls, the thread is queued from 1200 to 1300. It runs from then until 1500, and from
 * 3000 to 3600. */
static const struct poll_interval interval = {.tid = TID,
                                              .from_ns = 1000,
                                              .to_ns = 4000,
                                              .run_ns = 800,
                                              .queued_ns = 100,
                                              .was_asleep = true,
                                              .is_asleep = true};
static struct run_interval runs[] = {
    {1300, 1500, TID, true}, {1100, 3900, TID + 1, true}, {3000, 3600, TID, true}};

static struct run_history make_history(uint64_t complete_ns)
{
    return (struct run_history){.runs = {.items = runs, .count = COUNT_OF(runs)},
                                .complete_ns = complete_ns};
}

TEST(test_context_switches_give_exact_bounds)
{
    struct run_history history = make_history(0);
    struct sleep_bounds bounds = measure_sleep_bounds(&interval, &history);
    assert_int_equal(bounds.woke_ns, 1200);
    assert_int_equal(bounds.queued_until_ns, 1300);
    assert_int_equal(bounds.blocked_ns, 3600);
}

TEST(test_short_sleep_represents_unseen_sleep)
{
    struct run_history history = make_history(0);
    struct poll_interval loop_interval = interval;
    loop_interval.was_short_sleep = true;
    struct sleep_bounds bounds = measure_sleep_bounds(&loop_interval, &history);
    assert_int_equal(bounds.woke_ns, 1200 + (3000 - 1500));
    assert_int_equal(bounds.blocked_ns, 3600);
}

TEST(test_counters_replace_overwritten_log)
{
    struct run_history history = make_history(1300);
    struct sleep_bounds bounds = measure_sleep_bounds(&interval, &history);
    assert_int_equal(bounds.woke_ns - interval.from_ns, interval.to_ns - bounds.blocked_ns);
    assert_int_equal(bounds.blocked_ns - bounds.woke_ns, 900);
}

TEST(test_counters_bound_single_sleep)
{
    struct poll_interval ending = interval, beginning = interval;
    ending.is_asleep = beginning.was_asleep = false;
    const struct run_history empty_history = {};
    assert_int_equal(measure_sleep_bounds(&ending, &empty_history).woke_ns, 4000 - 900);
    assert_int_equal(measure_sleep_bounds(&beginning, &empty_history).blocked_ns, 1000 + 900);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_context_switches_give_exact_bounds),
        cmocka_unit_test(test_short_sleep_represents_unseen_sleep),
        cmocka_unit_test(test_counters_replace_overwritten_log),
        cmocka_unit_test(test_counters_bound_single_sleep),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
