/* Compares time-range selection with a per-millisecond reference implementation. */
#include "common/os/os.h"
#include "common/profile/writer.h"
#include "report/model/model.h"

#include "tests/unit/unit.h"

enum { THREADS = 2, LENGTH_MS = 100, WAIT_MS = 20 };

/* Each thread has both a sample and a wait in every millisecond. */
static void write_uniform_profile(const char *path)
{
    CLEANUP(profile_deinit) struct profile profile;
    CLEANUP(pr0f_writer_deinit) struct pr0f_writer writer = {};
    CLEANUP(events_deinit) struct events events = {};
    profile_init(&profile);
    for (uint32_t tid = 1; tid <= THREADS; tid++)
        for (uint64_t ms = 0; ms < LENGTH_MS; ms++) {
            struct sample sample = {.time_ns = ms * NS_PER_MS,
                                    .weight_ns = WAIT_MS * NS_PER_MS,
                                    .thread =
                                        profile_add_thread(&profile, (struct thread){.tid = tid}),
                                    .state = STATE_BLOCKED};
            array_push(&events.samples,
                       (struct sample){.time_ns = sample.time_ns, .thread = sample.thread});
            if (ms % WAIT_MS == 0)
                array_push(&events.waits, sample);
        }
    pr0f_write_header(&writer, (struct recording){.period_ns = NS_PER_MS}, "", "");
    pr0f_write_epoch(&writer);
    pr0f_write_flush(&writer, &profile, &events);
    pr0f_write_done(&writer);
    pr0f_write_names(&writer, &profile);
    AUTO_FCLOSE FILE *file = fopen(path, "wb");
    assert_int_equal(fwrite(writer.bytes.items, writer.bytes.count, 1, file), 1);
}

static bool is_selected(const struct selection *selection, thread_id thread, uint64_t time_ns)
{
    bool inside = false;
    array_for_each(range, &selection->ranges)
        inside |= range->recording == (thread - 1) / THREADS && time_ns >= range->from_ns &&
                  time_ns < range->to_ns;
    return inside && time_ns >= selection->from_ns &&
           (!selection->only_thread || selection->only_thread == thread);
}

TEST(ranges_select_union_and_clip_waits)
{
    const char *path = "steady";
    write_uniform_profile(path);
    struct error error;
    CLEANUP(model_deinit) struct model model;
    const char *const paths[] = {path, path};
    assert_true(model_load(&model, paths, COUNT_OF(paths), &(struct symbolize_options){}, &error));
    uint64_t seed = 1;
    for (int round = 0; round < 300; round++) {
        struct selection selection = {.use_ranges = true, .time = TIME_WALL};
        selection.from_ns = get_random_below(&seed, 30) * NS_PER_MS;
        selection.only_thread = get_random_below(&seed, THREADS + 1);
        for (uint64_t count = get_random_below(&seed, 8); count; count--) {
            struct time_range range = {.from_ns = get_random_below(&seed, LENGTH_MS) * NS_PER_MS};
            range.to_ns = range.from_ns + get_random_below(&seed, 30) * NS_PER_MS;
            range.recording = get_random_below(&seed, COUNT_OF(paths));
            array_push(&selection.ranges, range);
        }
        assert_true(model_apply_selection(&model, &selection, &error));
        for (thread_id thread = 1; thread <= COUNT_OF(paths) * THREADS; thread++) {
            uint64_t selected_ms = 0;
            for (uint64_t ms = 0; ms < LENGTH_MS; ms++)
                selected_ms += is_selected(&selection, thread, ms * NS_PER_MS);
            assert_int_equal(model.by_thread[thread].samples, selected_ms);
            assert_int_equal(model.by_thread[thread].blocked_ns, selected_ms * NS_PER_MS);
        }
        array_deinit(&selection.ranges);
    }
    assert_true(model_apply_selection(&model, &(struct selection){}, &error));
    assert_false(model_apply_selection(&model, &(struct selection){.focus = "("}, &error));
    assert_int_equal(model.total.weight, NS_PER_MS * COUNT_OF(paths) * THREADS * LENGTH_MS);
    assert_string_equal(model_get_function_name(&model, model.functions.items[0].id), "[unknown]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(ranges_select_union_and_clip_waits)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
