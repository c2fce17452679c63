/* Tests the region reader on plain buffers with valid and corrupt contents. */
#include "common/os/os.h"
#include "common/profile/reader.h"
#include "sampler/linux/zones/reader.h"

#include <sys/mman.h>

#include "tests/unit/unit.h"

constexpr uint64_t START_NS = 1000 * NS_PER_SECOND;
constexpr uint32_t TID = 77;

struct fixture {
    struct profile_builder builder;
    struct cycle_scale scale;
    struct zone_reader reader;
    struct shared_region *region;
};

static struct recorded_thread *find_no_thread(struct zone_reader *, uint32_t, uint32_t slot)
{
    assert_true(slot < MAX_ZONE_THREADS);
    return nullptr;
}

static struct recorded_frame resolve_no_module(struct zone_reader *, uint64_t)
{
    return (struct recorded_frame){};
}

static void ignore_frames(struct zone_reader *, uint32_t)
{
}

/* One tick is one nanosecond, and tick 0 is START_NS. */
static void set_clock(struct fixture *fixture, uint64_t ticks)
{
    fixture->scale = (struct cycle_scale){{0, START_NS}, {ticks, START_NS + ticks}, 1};
}

static void add_zone(struct shared_region *region, uint32_t index, uint32_t parent)
{
    region->zones[index] =
        (struct shared_zone){.name_offset = 2 * index, .parent = parent, .thread_plus_one = 1};
    region->names[2 * index] = (char)('a' + index);
    region->zone_count++;
}

static void fixture_init(struct fixture *fixture)
{
    static const struct zone_reader_ops ops = {find_no_thread, resolve_no_module, ignore_frames};
    struct shared_region *region =
        mmap(nullptr, sizeof *region, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *fixture = (struct fixture){
        .reader = {&ops, region, &fixture->builder, &fixture->scale, .pid = TID}, .region = region};
    region->magic = REGION_MAGIC;
    region->thread_count = 1;
    region->threads[0] = (struct shared_thread){.state = SLOT_LIVE, .tid = TID};
    add_zone(region, 0, 0);
    builder_init(&fixture->builder, NS_PER_MS, 0);
    pr0f_write_header(&fixture->builder.writer,
                      (struct recording){.start_ns = START_NS, .period_ns = NS_PER_MS}, "", "");
    builder_begin_epoch(&fixture->builder);
    set_clock(fixture, 0);
    zone_reader_resume(&fixture->reader, false);
}

static void fixture_deinit(struct fixture *fixture)
{
    zone_reader_deinit(&fixture->reader);
    builder_deinit(&fixture->builder);
    munmap(fixture->region, sizeof *fixture->region);
}

#define FIXTURE(name)                                                                              \
    CLEANUP(fixture_deinit) struct fixture name;                                                   \
    fixture_init(&(name))

/* Flushes at `ticks`, asserts that exactly one total results, and returns it. */
static struct zone_total flush_single_total(struct fixture *fixture, uint64_t ticks)
{
    set_clock(fixture, ticks);
    zone_reader_flush(&fixture->reader, false);
    assert_int_equal(fixture->builder.events.zone_totals.count, 1);
    fixture->builder.events.zone_totals.count = 0;
    return fixture->builder.events.zone_totals.items[0];
}

TEST(open_call_is_split_across_flushes_and_epochs)
{
    FIXTURE(fixture);
    add_zone(fixture.region, 1, 0);
    struct shared_zone *zone = &fixture.region->zones[1];
    zone->calls = 1;
    zone->clock = (uint64_t)(1 - 2 * 100);
    struct zone_total total = flush_single_total(&fixture, 1000);
    assert_true(total.calls == 1 && total.total_ns == 900 && total.max_ns == 0);

    builder_begin_epoch(&fixture.builder);
    zone->clock += 2 * 1500 - 1;
    zone->max_ticks = 1400;
    total = flush_single_total(&fixture, 2000);
    assert_true(total.calls == 0 && total.total_ns == 500 && total.max_ns == 1400);
    const struct profile *profile = &fixture.builder.profile;
    assert_string_equal(profile_get_string(profile, profile->zones.items[total.zone].name), "b");
}

TEST(uninitialized_zone_does_not_block_later_zones)
{
    FIXTURE(fixture);
    add_zone(fixture.region, 2, 0);
    fixture.region->zones[2].calls = 5;
    assert_int_equal(flush_single_total(&fixture, 10).calls, 5);
    add_zone(fixture.region, 1, 0);
    fixture.region->zones[1].calls = 3;
    assert_int_equal(flush_single_total(&fixture, 20).calls, 3);
}

TEST(resume_discards_counts_from_pause)
{
    FIXTURE(fixture);
    add_zone(fixture.region, 1, 0);
    zone_reader_pause(&fixture.reader);
    fixture.region->zones[1].calls = 40;
    fixture.region->frames[0] = (struct shared_span){1, 2, 0, ++fixture.region->frame_count};
    set_clock(&fixture, 10);
    zone_reader_resume(&fixture.reader, true);
    fixture.region->zones[1].calls = 42;
    assert_int_equal(flush_single_total(&fixture, 20).calls, 2);
    assert_int_equal(fixture.builder.events.frames.count, 0);
}

TEST(frame_ring_overrun_adds_note)
{
    FIXTURE(fixture);
    for (uint32_t i = 0; i < 3 * FRAME_RING_SPANS; i++)
        fixture.region->frames[i % FRAME_RING_SPANS] =
            (struct shared_span){i, i + 1, 0, ++fixture.region->frame_count};
    set_clock(&fixture, NS_PER_SECOND);
    zone_reader_flush(&fixture.reader, false);
    assert_int_equal(array_get_last(&fixture.builder.events.frames).time_ns,
                     START_NS + 3 * FRAME_RING_SPANS - 1);
    assert_int_equal(fixture.builder.events.notes.count, 1);
}

static void add_interval(struct shared_region *region, uint64_t start_ticks, uint64_t end_ticks,
                         uint32_t zone)
{
    struct interval_ring *ring = &region->intervals[0];
    uint32_t position = ring->count++;
    ring->spans[position % INTERVAL_RING_SPANS] =
        (struct shared_span){start_ticks, end_ticks, zone, position + 1};
    region->threads[0].interval_start_ticks = end_ticks;
}

/* Returns the first letter of the name of the zone open at `ticks`, or 0. */
static char find_zone_at(struct fixture *fixture, uint32_t tid, uint64_t ticks)
{
    const struct profile *profile = &fixture->builder.profile;
    zone_id zone = zone_reader_find_zone_at(&fixture->reader, 0, tid, 0, START_NS + ticks);
    return *profile_get_string(profile, profile->zones.items[zone].name);
}

TEST(delayed_sample_resolves_zone_by_timestamp)
{
    FIXTURE(fixture);
    struct shared_region *region = fixture.region;
    for (uint32_t zone = 1; zone <= 3; zone++)
        add_zone(region, zone, 0);
    region->threads[0].acquired_ticks = 2 * NS_PER_MS;
    region->threads[0].open_zone = 3;
    add_interval(region, 0, 2 * NS_PER_MS, 3);
    add_interval(region, 2 * NS_PER_MS, 4 * NS_PER_MS, 1);
    add_interval(region, 6 * NS_PER_MS, 8 * NS_PER_MS, 2);
    set_clock(&fixture, 10 * NS_PER_MS);
    assert_int_equal(find_zone_at(&fixture, TID - 1, NS_PER_MS), 'd');
    assert_int_equal(find_zone_at(&fixture, TID, NS_PER_MS), 0);
    assert_int_equal(find_zone_at(&fixture, TID, 3 * NS_PER_MS), 'b');
    assert_int_equal(find_zone_at(&fixture, TID, 3 * NS_PER_MS + 1), 'b');
    assert_int_equal(find_zone_at(&fixture, TID, 5 * NS_PER_MS), 0);
    assert_int_equal(find_zone_at(&fixture, TID, 7 * NS_PER_MS), 'c');
    assert_int_equal(find_zone_at(&fixture, TID - 1, 9 * NS_PER_MS), 0);
    assert_int_equal(find_zone_at(&fixture, TID, 9 * NS_PER_MS), 'd');
}

TEST(interval_ring_overrun_adds_note)
{
    FIXTURE(fixture);
    add_zone(fixture.region, 1, 0);
    uint64_t ticks = 0;
    for (; ticks < NS_PER_US * 2 * INTERVAL_RING_SPANS; ticks += NS_PER_US)
        add_interval(fixture.region, ticks, ticks + NS_PER_US, 1);
    set_clock(&fixture, ticks);
    assert_int_equal(find_zone_at(&fixture, TID, NS_PER_MS), 0);
    assert_int_equal(find_zone_at(&fixture, TID, ticks - NS_PER_MS), 'b');
    zone_reader_flush(&fixture.reader, false);
    assert_int_equal(fixture.builder.events.notes.count, 1);
}

/* Overwrites a random word. Prefers small values, which are the most likely to pass validation. */
static void corrupt_random_word(void *memory, size_t size, uint64_t *seed)
{
    uint32_t *word = (uint32_t *)memory + get_random_below(seed, size / sizeof *word);
    *word = (uint32_t)get_random_below(seed, get_random_below(seed, 4) ? 12 : UINT64_C(1) << 32);
}

static void check_totals(void *, const struct zone_total *totals, size_t count)
{
    for (const struct zone_total *total = totals; total < totals + count; total++)
        assert_true(total->zone && total->total_ns < 20 * NS_PER_SECOND);
}

static void assert_profile_is_valid(struct profile_builder *builder)
{
    pr0f_write_done(&builder->writer);
    FILE *file = fopen("corrupted", "wb");
    if (!file) {
        fail_msg("cannot create the profile");
        return;
    }
    fwrite(builder->writer.bytes.items, 1, builder->writer.bytes.count, file);
    fclose(file);
    CLEANUP(profile_deinit) struct profile profile;
    struct error error;
    profile_init(&profile);
    assert_true(profile_load(&profile, "corrupted", &error));
    assert_int_equal(profile.recordings.items[0].ending, ENDING_COMPLETE);
    array_for_each(frame, &profile.frames)
        assert_true(frame->time_ns + frame->duration_ns < 2 * NS_PER_SECOND);
    assert_true(profile_scan_zone_totals(&profile, check_totals, nullptr, &error));
}

TEST(corrupt_region_produces_valid_profile)
{
    enum { ZONE_COUNT = 10 };
    for (uint64_t trial = 0; trial < 300; trial++) {
        FIXTURE(fixture);
        struct shared_region *region = fixture.region;
        uint64_t seed = trial;
        for (uint32_t i = 1; i < ZONE_COUNT; i++) {
            add_zone(region, i, (uint32_t)get_random_below(&seed, i));
            region->frames[i - 1] = (struct shared_span){i, i + 1, 0, ++region->frame_count};
            region->calls[i - 1] = (struct shared_span){i, i + 1, i, ++region->call_count};
        }
        for (uint64_t round = 1; round < 20; round++) {
            corrupt_random_word(&region->heartbeat,
                                offsetof(struct shared_region, threads) -
                                    offsetof(struct shared_region, heartbeat),
                                &seed);
            corrupt_random_word(region->threads, 2 * sizeof *region->threads, &seed);
            corrupt_random_word(region->frames, ZONE_COUNT * sizeof *region->frames, &seed);
            corrupt_random_word(region->calls, ZONE_COUNT * sizeof *region->calls, &seed);
            for (int i = 0; i < 4; i++)
                corrupt_random_word(region->zones, (ZONE_COUNT + 2) * sizeof *region->zones, &seed);
            set_clock(&fixture, round * NS_PER_MS);
            zone_reader_intern_zone(&fixture.reader,
                                    (uint32_t)get_random_below(&seed, 2 * ZONE_COUNT), 0);
            zone_reader_flush(&fixture.reader, round == 19);
            builder_flush(&fixture.builder, fixture.scale.now.ns);
            if (!get_random_below(&seed, 5))
                builder_begin_epoch(&fixture.builder);
        }
        assert_profile_is_valid(&fixture.builder);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(open_call_is_split_across_flushes_and_epochs),
        cmocka_unit_test(uninitialized_zone_does_not_block_later_zones),
        cmocka_unit_test(resume_discards_counts_from_pause),
        cmocka_unit_test(frame_ring_overrun_adds_note),
        cmocka_unit_test(delayed_sample_resolves_zone_by_timestamp),
        cmocka_unit_test(interval_ring_overrun_adds_note),
        cmocka_unit_test(corrupt_region_produces_valid_profile),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
