/* Drives the ticker's planner with 128 simulated CPUs, and its filters with synthetic ticks. */
#include "common/os/os.h"
#include "sampler/linux/ptrace/latency_filter.h"
#include "sampler/linux/ptrace/strategy.h"

#include "tests/unit/unit.h"

constexpr int CPU_COUNT = 128;

struct simulation {
    struct cpu_activity cpus[CPU_COUNT];
    struct plan_input input;
    struct plan plan;
};

static void simulation_init(struct simulation *simulation, int cpu_count)
{
    *simulation = (struct simulation){
        .input = {.cpus = simulation->cpus, .cpu_count = cpu_count, .now_ns = 10 * NS_PER_SECOND}};
    for (int cpu = 0; cpu < cpu_count; cpu++)
        simulation->cpus[cpu].is_allowed = true;
}

static void simulation_deinit(struct simulation *simulation)
{
    array_deinit(&simulation->plan.lanes);
}

#define DECLARE_SIMULATION(name, cpu_count)                                                        \
    CLEANUP(simulation_deinit) struct simulation name;                                             \
    simulation_init(&name, cpu_count)

static void run_on_cpu(struct simulation *simulation, int cpu, double load)
{
    simulation->cpus[cpu].last_seen_ns = simulation->input.now_ns += NS_PER_US;
    simulation->cpus[cpu].load = load;
}

/* Returns the number of ticker threads that the plan needs. */
static size_t update_plan(struct simulation *simulation, size_t thread_count, double idle_cpu_count)
{
    simulation->input.active_thread_count = thread_count;
    simulation->input.idle_cpu_count = idle_cpu_count;
    plan_lanes(&simulation->input, &simulation->plan);
    size_t ticker_count = 0;
    array_for_each(lane, &simulation->plan.lanes)
        ticker_count += (lane->cpu != NO_CPU) + lane->has_server;
    return ticker_count;
}

static const struct planned_lane *find_lane(const struct simulation *simulation, int cpu)
{
    array_for_each(lane, &simulation->plan.lanes)
        if (lane->cpu == cpu)
            return lane;
    return nullptr;
}

TEST(test_migrating_thread_needs_at_most_two_tickers)
{
    DECLARE_SIMULATION(simulation, CPU_COUNT);
    uint64_t seed = 1;
    for (int step = 0; step < 5000; step++) {
        int cpu = (int)get_random_below(&seed, CPU_COUNT);
        double idle_cpu_count = step % 2 ? (double)get_random_below(&seed, CPU_COUNT) : 0;
        simulation.input.now_ns += 10 * NS_PER_MS;
        run_on_cpu(&simulation, cpu, (double)get_random_below(&seed, 101) / 100);
        assert_in_range(update_plan(&simulation, 1, idle_cpu_count), 1, 2);
        assert_non_null(find_lane(&simulation, cpu));
        assert_int_equal(simulation.plan.lanes.items[0].has_server, idle_cpu_count >= 1);
    }
}

TEST(test_every_busy_cpu_has_lane)
{
    for (int busy_count = 1; busy_count <= CPU_COUNT; busy_count++) {
        DECLARE_SIMULATION(simulation, CPU_COUNT);
        for (int cpu = 0; cpu < busy_count; cpu++)
            run_on_cpu(&simulation, cpu, 1);
        int idle_count = CPU_COUNT - busy_count;
        size_t server_count = update_plan(&simulation, busy_count, idle_count) - busy_count;
        assert_int_equal(simulation.plan.lanes.count, busy_count);
        assert_int_equal(server_count, MIN(busy_count, 4 * idle_count));
        /* The servers that tick together never outnumber the idle CPUs. */
        int simultaneous_counts[CPU_COUNT] = {};
        array_for_each(lane, &simulation.plan.lanes)
            if (lane->has_server)
                assert_in_range(++simultaneous_counts[lane->clock_index], 1, idle_count);
    }
}

TEST(test_nearly_idle_cpu_runs_server)
{
    DECLARE_SIMULATION(simulation, 2);
    run_on_cpu(&simulation, 0, 1);
    run_on_cpu(&simulation, 1, 0.02);
    assert_int_equal(update_plan(&simulation, 2, 0.95), 2);
    assert_true(find_lane(&simulation, 0)->has_server);
    run_on_cpu(&simulation, 1, 0.9);
    assert_int_equal(update_plan(&simulation, 2, 0.1), 2);
    assert_false(find_lane(&simulation, 0)->has_server);
    assert_false(find_lane(&simulation, 1)->has_server);
}

TEST(test_server_stays_within_affinity_mask)
{
    DECLARE_SIMULATION(simulation, CPU_COUNT);
    for (int cpu = 1; cpu < CPU_COUNT; cpu++)
        simulation.cpus[cpu].is_allowed = false;
    run_on_cpu(&simulation, 0, 1);
    assert_int_equal(update_plan(&simulation, 1, CPU_COUNT - 1), 1);
}

TEST(test_scout_covers_unusable_cpu)
{
    DECLARE_SIMULATION(simulation, CPU_COUNT);
    assert_int_equal(update_plan(&simulation, 1, CPU_COUNT), 0);
    run_on_cpu(&simulation, 7, 1);
    simulation.cpus[7].is_unusable = true;
    assert_int_equal(update_plan(&simulation, 1, CPU_COUNT - 1), 1);
    assert_true(find_lane(&simulation, NO_CPU)->has_server);
}

TEST(test_idle_target_keeps_only_its_last_cpu)
{
    DECLARE_SIMULATION(simulation, CPU_COUNT);
    for (int cpu = 0; cpu < 50; cpu++)
        run_on_cpu(&simulation, cpu, 0);
    simulation.input.now_ns += 5 * NS_PER_SECOND;
    assert_int_equal(update_plan(&simulation, 50, 0), 1);
    assert_non_null(find_lane(&simulation, 49));
}

struct simulated_shares {
    double remote, in_syscall;
};

/* A remote stop is in a system call with the probability of any stop, plus `excess_per_mille`. */
static struct simulated_shares simulate_credit(unsigned true_per_mille, unsigned excess_per_mille,
                                               int tick_count)
{
    constexpr int TOTAL_TICK_COUNT = 100000;
    struct remote_credit credit = {};
    struct simulated_shares shares = {};
    uint64_t seed = true_per_mille * 1000 + excess_per_mille;
    for (int tick = 0; tick < TOTAL_TICK_COUNT; tick++) {
        if (tick % tick_count == 0)
            credit = (struct remote_credit){};
        bool is_remote = credit_allows_remote(&credit);
        bool is_in_syscall =
            get_random_below(&seed, 1000) < true_per_mille + is_remote * excess_per_mille;
        credit_count_stop(&credit, is_remote, is_in_syscall);
        shares.remote += (double)is_remote / TOTAL_TICK_COUNT;
        shares.in_syscall += (double)is_in_syscall / TOTAL_TICK_COUNT;
    }
    return shares;
}

TEST(test_credit_bounds_misplaced_samples)
{
    static const unsigned true_shares[] = {0, 5, 20, 50, 90, 150, 400};
    static const unsigned excess_shares[] = {0, 10, 15, 20, 25, 30, 40, 60, 100, 500};
    for (size_t i = 0; i < COUNT_OF(true_shares); i++)
        for (size_t j = 0; j < COUNT_OF(excess_shares); j++) {
            struct simulated_shares shares =
                simulate_credit(true_shares[i], excess_shares[j], 4000);
            assert_true(shares.in_syscall < true_shares[i] / 1000.0 + 1.0 / 64);
        }
}

TEST(test_credit_allows_remote_ticks_for_long_system_calls)
{
    assert_true(simulate_credit(2, 3, 4000).remote > 0.95);
    assert_true(simulate_credit(55, 9, 4000).remote > 0.6);
}

static bool accepts_switch(struct latency_filter *filter, uint64_t latency_us, bool has_blocked)
{
    struct switch_timing timing = {.latency_ns = latency_us * NS_PER_US,
                                   .has_blocked = has_blocked};
    return latency_filter_accepts(filter, timing, false);
}

TEST(test_filter_narrows_when_ticker_is_delayed)
{
    struct latency_filter filter = {.max_base_ns = 20 * NS_PER_US};
    assert_true(accepts_switch(&filter, 6, false));
    assert_true(accepts_switch(&filter, 150, false));
    assert_true(accepts_switch(&filter, 24, true));
    assert_false(accepts_switch(&filter, 150, true));
    for (int i = 0; i < 3; i++)
        assert_false(accepts_switch(&filter, 1000, false));
    assert_false(accepts_switch(&filter, 150, false));
    assert_false(accepts_switch(&filter, 24, true));
    assert_true(accepts_switch(&filter, 10, false));
}

TEST(test_narrow_filter_accepts_kernel_section_of_long_running_thread)
{
    struct latency_filter filter = {.max_base_ns = 20 * NS_PER_US};
    assert_true(accepts_switch(&filter, 6, false));
    for (int i = 0; i < 4; i++)
        assert_false(accepts_switch(&filter, 1000, false));
    struct switch_timing timing = {.latency_ns = 50 * NS_PER_US, .running_ns = 30 * NS_PER_US};
    assert_false(latency_filter_accepts(&filter, timing, false));
    timing.running_ns = 800 * NS_PER_US;
    assert_true(latency_filter_accepts(&filter, timing, false));
}

TEST(test_filter_adapts_to_slow_timer)
{
    struct latency_filter filter = {.max_base_ns = NS_PER_MS};
    uint64_t seed = 1;
    for (int i = 0; i < 1000; i++)
        assert_true(accepts_switch(&filter, 600 + get_random_below(&seed, 400), false));
}

TEST(test_filter_recovers_from_outlier)
{
    struct latency_filter filter = {.max_base_ns = 20 * NS_PER_US};
    for (int i = 0; i < 200; i++)
        accepts_switch(&filter, i % 50 ? 10 : 0, false);
    assert_in_range(filter.base_ns, 8 * NS_PER_US, 11 * NS_PER_US);
}

TEST(test_filter_rejects_constant_scheduler_delay)
{
    struct latency_filter filter = {.max_base_ns = 20 * NS_PER_US};
    uint64_t seed = 1;
    unsigned accepted_count = 0;
    for (int i = 0; i < 1000; i++)
        accepted_count += accepts_switch(&filter, get_random_below(&seed, 3000), false);
    assert_in_range(accepted_count, 0, 30);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_migrating_thread_needs_at_most_two_tickers),
        cmocka_unit_test(test_every_busy_cpu_has_lane),
        cmocka_unit_test(test_nearly_idle_cpu_runs_server),
        cmocka_unit_test(test_server_stays_within_affinity_mask),
        cmocka_unit_test(test_scout_covers_unusable_cpu),
        cmocka_unit_test(test_idle_target_keeps_only_its_last_cpu),
        cmocka_unit_test(test_credit_bounds_misplaced_samples),
        cmocka_unit_test(test_credit_allows_remote_ticks_for_long_system_calls),
        cmocka_unit_test(test_filter_narrows_when_ticker_is_delayed),
        cmocka_unit_test(test_narrow_filter_accepts_kernel_section_of_long_running_thread),
        cmocka_unit_test(test_filter_adapts_to_slow_timer),
        cmocka_unit_test(test_filter_recovers_from_outlier),
        cmocka_unit_test(test_filter_rejects_constant_scheduler_delay),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
