/* Feeds synthetic readings to the CPU accounting, and checks the rows that it writes. */
#include "sampler/linux/process/registry.h"

#include "tests/unit/unit.h"

constexpr uint64_t PERIOD_NS = NS_PER_MS;
/* No such process exists, so nothing is read from /proc. */
constexpr pid_t ROOT_PID = INT32_MAX - 100;

struct fixture {
    struct options options;
    struct target target;
    struct profile_builder builder;
};

struct attributed_time {
    uint64_t sampled_ns, last_sample_ns, unsampled_ns, kernel_ns;
};

static void fixture_init(struct fixture *fixture)
{
    fixture->options = (struct options){};
    target_init(&fixture->target, &fixture->options, ROOT_PID);
    builder_init(&fixture->builder, PERIOD_NS, 0);
    builder_begin_epoch(&fixture->builder);
}

static void fixture_deinit(struct fixture *fixture)
{
    target_deinit(&fixture->target);
    builder_deinit(&fixture->builder);
}

static struct target_thread *add_thread(struct fixture *fixture, pid_t pid, pid_t tid)
{
    struct target_thread *thread = target_intern_thread(&fixture->target, pid, tid, nullptr);
    thread->is_gone = false;
    thread->process->is_gone = false;
    accounting_set_policy(thread->process, (struct accounting_policy){.ticks_on_wall_clock = true});
    target_merge_pending(&fixture->target);
    return thread;
}

static void add_samples(struct fixture *fixture, struct target_thread *thread, unsigned count)
{
    while (count--)
        builder_add_sample(&fixture->builder, &thread->recorded, 0, (struct recorded_stack){}, 0);
}

/* Advances the process clock and the thread's own reading alike. */
static void add_run_time(struct target_thread *thread, uint64_t time_ns)
{
    accounting_update_process(thread->process, accounting_get_clock_ns(thread->process) + time_ns);
    accounting_update_thread(thread, accounting_get_run_ns(thread) + time_ns);
}

static void attribute_span(struct fixture *fixture, bool is_final)
{
    accounting_attribute_cpu_time(
        &fixture->target, &fixture->builder,
        (struct attribution_options){.is_final = is_final, .has_consistent_readings = true});
}

static stack_id find_marker_stack(struct fixture *fixture, const char *marker)
{
    struct profile *profile = &fixture->builder.profile;
    return profile_add_stack(profile, 0, profile_add_marker(profile, marker));
}

static void assert_attributed(struct fixture *fixture, struct target_thread *thread,
                              struct attributed_time expected)
{
    struct attributed_time actual = {};
    array_for_each(row, &fixture->builder.events.cpu_times) {
        if (row->thread != builder_intern_thread(&fixture->builder, &thread->recorded))
            continue;
        actual.sampled_ns += row->cpu_ns;
        if (row->unattributed_stack == find_marker_stack(fixture, MARKER_UNSAMPLED))
            actual.unsampled_ns += row->unattributed_ns;
        else if (row->unattributed_stack == find_marker_stack(fixture, MARKER_KERNEL))
            actual.kernel_ns += row->unattributed_ns;
        else
            actual.last_sample_ns += row->unattributed_ns;
    }
    assert_int_equal(actual.sampled_ns, expected.sampled_ns);
    assert_int_equal(actual.last_sample_ns, expected.last_sample_ns);
    assert_int_equal(actual.unsampled_ns, expected.unsampled_ns);
    assert_int_equal(actual.kernel_ns, expected.kernel_ns);
}

#define DECLARE_FIXTURE(fixture, thread)                                                           \
    CLEANUP(fixture_deinit) struct fixture fixture;                                                \
    fixture_init(&fixture);                                                                        \
    struct target_thread *thread = add_thread(&fixture, ROOT_PID, ROOT_PID)

TEST(test_excludes_history_of_preexisting_thread)
{
    DECLARE_FIXTURE(fixture, thread);
    accounting_skip_thread_history(thread, 900 * PERIOD_NS);
    accounting_skip_process_history(thread->process, 900 * PERIOD_NS, 0);
    add_run_time(thread, 30 * PERIOD_NS);
    add_samples(&fixture, thread, 20);
    attribute_span(&fixture, true);
    assert_attributed(&fixture, thread, (struct attributed_time){.sampled_ns = 30 * PERIOD_NS});
}

/* Returns the summed weight of the first of two phases, which run for 480 periods each and get the
 * given numbers of samples. With `has_exec`, the readings restart between them. */
static uint64_t weigh_first_phase(unsigned first_count, unsigned second_count, bool has_exec)
{
    DECLARE_FIXTURE(fixture, thread);
    for (unsigned i = 0; i < first_count + second_count; i++) {
        if (has_exec && i == first_count)
            accounting_update_thread(thread, 0);
        add_run_time(thread, 480 * PERIOD_NS / (i < first_count ? first_count : second_count));
        add_samples(&fixture, thread, 1);
        accounting_count_sample(thread, accounting_get_run_ns(thread), PERIOD_NS);
    }
    attribute_span(&fixture, false);
    assert_attributed(&fixture, thread, (struct attributed_time){.sampled_ns = 960 * PERIOD_NS});
    uint64_t sum_ns = 0;
    for (unsigned i = 0; i < first_count; i++)
        sum_ns += fixture.builder.events.samples.items[i].weight_ns;
    return sum_ns;
}

TEST(test_phase_with_lost_ticks_keeps_its_time)
{
    /* One group spans both phases. Equal weights would give 192 periods. */
    assert_in_range(weigh_first_phase(120, 480, false), 460 * PERIOD_NS, 480 * PERIOD_NS);
    assert_int_equal(weigh_first_phase(480, 480, false),
                     0); /* the reader divides the time equally */
}

TEST(test_phase_keeps_its_time_when_extra_samples_offset_lost_ones)
{
    /* Equal weights would give 384 periods. */
    assert_in_range(weigh_first_phase(400, 600, false), 475 * PERIOD_NS, 480 * PERIOD_NS);
    assert_in_range(weigh_first_phase(400, 600, true), 475 * PERIOD_NS, 480 * PERIOD_NS);
}

TEST(test_keeps_time_for_next_sample)
{
    DECLARE_FIXTURE(fixture, thread);
    add_run_time(thread, 3 * PERIOD_NS);
    attribute_span(&fixture, false);
    assert_attributed(&fixture, thread, (struct attributed_time){});
    add_run_time(thread, PERIOD_NS);
    add_samples(&fixture, thread, 1);
    attribute_span(&fixture, false);
    assert_attributed(&fixture, thread, (struct attributed_time){.sampled_ns = 4 * PERIOD_NS});
}

TEST(test_last_sample_represents_only_short_remainder)
{
    DECLARE_FIXTURE(fixture, thread);
    add_samples(&fixture, thread, 1);
    attribute_span(&fixture, false);
    add_run_time(thread, 2 * PERIOD_NS);
    attribute_span(&fixture, true);
    add_run_time(thread, 50 * PERIOD_NS);
    attribute_span(&fixture, true);
    assert_attributed(
        &fixture, thread,
        (struct attributed_time){.last_sample_ns = 2 * PERIOD_NS, .unsampled_ns = 50 * PERIOD_NS});
}

TEST(test_separates_kernel_and_missed_time)
{
    DECLARE_FIXTURE(fixture, thread);
    accounting_set_policy(thread->process, (struct accounting_policy){});
    add_run_time(thread, 100 * PERIOD_NS);
    add_samples(&fixture, thread, 50);
    accounting_add_kernel_time(thread, 40 * PERIOD_NS);
    accounting_add_missed_time(thread, 10 * PERIOD_NS);
    attribute_span(&fixture, false);
    assert_attributed(&fixture, thread,
                      (struct attributed_time){.sampled_ns = 50 * PERIOD_NS,
                                               .unsampled_ns = 10 * PERIOD_NS,
                                               .kernel_ns = 40 * PERIOD_NS});
}

TEST(test_short_threads_share_process_clock)
{
    DECLARE_FIXTURE(fixture, main_thread);
    struct target_thread *first = add_thread(&fixture, ROOT_PID, ROOT_PID + 1);
    struct target_thread *second = add_thread(&fixture, ROOT_PID, ROOT_PID + 2);
    accounting_update_process(main_thread->process, 6 * PERIOD_NS);
    add_samples(&fixture, first, 1);
    add_samples(&fixture, second, 2);
    first->is_gone = true;
    second->is_gone = true;
    attribute_span(&fixture, false);
    assert_attributed(&fixture, first, (struct attributed_time){.sampled_ns = 2 * PERIOD_NS});
    assert_attributed(&fixture, second, (struct attributed_time){.sampled_ns = 4 * PERIOD_NS});
}

TEST(test_thinned_threads_share_their_total)
{
    DECLARE_FIXTURE(fixture, sampled);
    struct target_thread *unsampled = add_thread(&fixture, ROOT_PID, ROOT_PID + 1);
    accounting_set_thinned(sampled, true);
    accounting_set_thinned(unsampled, true);
    add_run_time(sampled, 100 * PERIOD_NS);
    add_run_time(unsampled, 100 * PERIOD_NS);
    add_samples(&fixture, sampled, 5);
    attribute_span(&fixture, true);
    assert_attributed(&fixture, sampled, (struct attributed_time){.sampled_ns = 200 * PERIOD_NS});
    assert_attributed(&fixture, unsampled, (struct attributed_time){});
}

TEST(test_undiscovered_children_are_unsampled)
{
    DECLARE_FIXTURE(fixture, thread);
    accounting_update_children(thread->process, 200 * PERIOD_NS);
    attribute_span(&fixture, false);
    assert_attributed(&fixture, thread, (struct attributed_time){.unsampled_ns = 200 * PERIOD_NS});
}

TEST(test_exec_from_secondary_thread_counts_once)
{
    DECLARE_FIXTURE(fixture, main_thread);
    struct target_thread *secondary = add_thread(&fixture, ROOT_PID, ROOT_PID + 1);
    add_run_time(secondary, 100 * PERIOD_NS);
    add_samples(&fixture, secondary, 100);
    attribute_span(&fixture, false);
    secondary->is_gone = true;
    accounting_update_process(main_thread->process, 110 * PERIOD_NS);
    accounting_update_thread(main_thread, 110 * PERIOD_NS);
    add_samples(&fixture, main_thread, 10);
    accounting_correct_exec(main_thread->process, 110 * PERIOD_NS);
    attribute_span(&fixture, true);
    assert_attributed(&fixture, main_thread,
                      (struct attributed_time){.sampled_ns = 10 * PERIOD_NS});
}

TEST(test_late_reading_after_exec_loses_no_time)
{
    DECLARE_FIXTURE(fixture, thread);
    add_run_time(thread, 200 * PERIOD_NS);
    accounting_update_process(thread->process, 330 * PERIOD_NS);
    accounting_update_thread(thread, 130 * PERIOD_NS);
    add_samples(&fixture, thread, 330);
    accounting_correct_exec(thread->process, 330 * PERIOD_NS);
    attribute_span(&fixture, true);
    assert_attributed(&fixture, thread, (struct attributed_time){.sampled_ns = 330 * PERIOD_NS});
}

TEST(test_conserves_total_time)
{
    DECLARE_FIXTURE(fixture, main_thread);
    struct target_thread *threads[] = {main_thread, add_thread(&fixture, ROOT_PID, ROOT_PID + 1)};
    uint64_t seed = 1;
    for (int step = 0; step < 2000; step++) {
        struct target_thread *thread = threads[get_random_below(&seed, COUNT_OF(threads))];
        add_run_time(thread, get_random_below(&seed, 5 * PERIOD_NS));
        add_samples(&fixture, thread, (unsigned)get_random_below(&seed, 2));
        if (!get_random_below(&seed, 10))
            accounting_add_missed_time(thread, get_random_below(&seed, 9 * PERIOD_NS));
        if (!get_random_below(&seed, 4))
            attribute_span(&fixture, false);
    }
    attribute_span(&fixture, true);
    assert_int_equal(fixture.builder.span.cpu_ns, accounting_get_clock_ns(main_thread->process));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_excludes_history_of_preexisting_thread),
        cmocka_unit_test(test_phase_with_lost_ticks_keeps_its_time),
        cmocka_unit_test(test_phase_keeps_its_time_when_extra_samples_offset_lost_ones),
        cmocka_unit_test(test_keeps_time_for_next_sample),
        cmocka_unit_test(test_last_sample_represents_only_short_remainder),
        cmocka_unit_test(test_separates_kernel_and_missed_time),
        cmocka_unit_test(test_short_threads_share_process_clock),
        cmocka_unit_test(test_thinned_threads_share_their_total),
        cmocka_unit_test(test_undiscovered_children_are_unsampled),
        cmocka_unit_test(test_exec_from_secondary_thread_counts_once),
        cmocka_unit_test(test_late_reading_after_exec_loses_no_time),
        cmocka_unit_test(test_conserves_total_time),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
