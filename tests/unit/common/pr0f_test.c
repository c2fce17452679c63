/* Property tests of the extended layout, with fixed seeds. */
#include "common/os/os.h"
#include "common/profile/reader.h"
#include "common/profile/writer.h"

#include "tests/unit/unit.h"

#define START_NS (5 * NS_PER_SECOND)

/* Checksums of the samples that are independent of row IDs. */
struct digest {
    const struct profile *profile;
    uint64_t samples, weight_ns, content;
};

static void digest_samples(void *context, const struct sample *samples, size_t count)
{
    struct digest *digest = context;
    const struct profile *profile = digest->profile;
    for (const struct sample *sample = samples; sample < samples + count; sample++) {
        uint64_t hash = sample->time_ns * 31 + profile->threads.items[sample->thread].tid;
        for (stack_id id = sample->stack; id; id = profile->stacks.items[id].parent) {
            struct location location = profile->locations.items[profile->stacks.items[id].location];
            const char *path =
                profile_get_string(profile, profile->modules.items[location.module].path);
            hash = hash * 1000003 + location.address + hash_bytes(path, strlen(path));
        }
        digest->samples += sample->count;
        digest->weight_ns += sample->weight_ns;
        digest->content += hash;
    }
}

static stack_id add_random_stack(struct profile *profile, uint64_t *seed)
{
    static const char *const paths[] = {"/bin/game", "/lib/libc.so.6", "/lib/a b\n\xff"};
    stack_id stack = 0;
    for (uint64_t depth = 1 + get_random_below(seed, 6); depth; depth--) {
        struct module module = {.path =
                                    profile_add_string(profile, paths[get_random_below(seed, 3)]),
                                .kind = MODULE_ELF};
        uint64_t address = get_random_below(seed, 9) << get_random_below(seed, 61);
        location_id location =
            profile_add_location(profile, profile_add_module(profile, module), address);
        stack = profile_add_stack(profile, stack, location);
    }
    return stack;
}

static void write_random_flush(struct pr0f_writer *writer, struct profile *profile,
                               struct digest *expected, uint64_t *seed, uint64_t max_samples)
{
    CLEANUP(events_deinit) struct events events = {};
    for (uint32_t tid = 1; tid <= 2; tid++) {
        struct cpu_time time = {.thread = profile_add_thread(profile, (struct thread){.tid = tid}),
                                .samples = 1 + get_random_below(seed, max_samples),
                                .cpu_ns = get_random_below(seed, NS_PER_SECOND)};
        array_push(&events.cpu_times, time);
        expected->weight_ns += time.cpu_ns;
        for (uint32_t i = 0; i < time.samples; i++) {
            struct sample sample = {.time_ns = get_random_below(seed, 1000000) * NS_PER_US,
                                    .thread = time.thread,
                                    .stack = add_random_stack(profile, seed),
                                    .count = 1};
            digest_samples(expected, &sample, 1);
            sample.time_ns += START_NS;
            array_push(&events.samples, sample);
        }
    }
    pr0f_write_flush(writer, profile, &events);
}

static struct digest write_random_profile(struct pr0f_writer *writer, uint64_t seed,
                                          uint64_t max_samples)
{
    struct digest expected = {};
    pr0f_write_header(writer, (struct recording){.start_ns = START_NS, .period_ns = NS_PER_MS},
                      "./game", "ptrace");
    for (int epoch = 0; epoch < 2; epoch++) {
        CLEANUP(profile_deinit) struct profile profile;
        profile_init(&profile);
        expected.profile = &profile;
        pr0f_write_epoch(writer);
        for (int flush = 0; flush < 2; flush++)
            write_random_flush(writer, &profile, &expected, &seed, max_samples);
    }
    pr0f_write_done(writer);
    expected.profile = nullptr;
    return expected;
}

static void save_profile(const byte_array *bytes, size_t size)
{
    remove("profile");
    AUTO_FCLOSE FILE *file = fopen("profile", "wb");
    assert_true(file && fwrite(bytes->items, 1, size, file) == size);
}

/* Loads the file `copies` times. Returns false if it is rejected, with an error that names it. */
static bool load_digest(int copies, struct digest *digest, enum recording_ending *ending)
{
    CLEANUP(profile_deinit) struct profile profile;
    struct error error = {""};
    profile_init(&profile);
    *digest = (struct digest){};
    *ending = ENDING_DAMAGED;
    for (int i = 0; i < copies; i++)
        if (!profile_load(&profile, "profile", &error)) {
            assert_non_null(strstr(error.message, "profile "));
            return false;
        }
    *ending = profile.recordings.items[0].ending;
    digest->profile = &profile;
    assert_true(profile_scan_samples(&profile, digest_samples, digest, &error));
    digest->profile = nullptr;
    return true;
}

static void assert_file_matches(int copies, const struct digest *expected)
{
    struct digest actual;
    enum recording_ending ending;
    assert_true(load_digest(copies, &actual, &ending));
    assert_int_equal(ending, ENDING_COMPLETE);
    assert_int_equal(actual.samples, expected->samples * copies);
    assert_int_equal(actual.weight_ns, expected->weight_ns * copies);
    assert_int_equal(actual.content, expected->content * copies);
}

TEST(round_trip_and_merge_preserve_samples)
{
    for (uint64_t seed = 0; seed < 30; seed++) {
        CLEANUP(pr0f_writer_deinit) struct pr0f_writer writer = {};
        struct digest expected = write_random_profile(&writer, seed, seed ? 200 : MAX_CHUNK_ROWS);
        save_profile(&writer.bytes, writer.bytes.count);
        assert_file_matches(1, &expected);
        assert_file_matches(3, &expected);
    }
}

/* The rows that a scan visits in one second of a recording. */
struct second_scan {
    uint64_t second, weight_ns, visited_count;
};

static bool overlaps_second(void *context, uint64_t first_ns, uint64_t last_ns)
{
    uint64_t second = ((const struct second_scan *)context)->second;
    return first_ns / NS_PER_SECOND <= second && second <= last_ns / NS_PER_SECOND;
}

static void sum_second(void *context, const struct sample *samples, size_t count)
{
    struct second_scan *scan = context;
    scan->visited_count += count;
    for (const struct sample *row = samples; row < samples + count; row++)
        if (overlaps_second(scan, row->time_ns, row->time_ns + (row->count ? 0 : row->weight_ns)))
            scan->weight_ns += row->weight_ns;
}

/* Each second has a flush with one sample. Seconds 2n and 2n + 1 share a CPUT row, which gives each
 * sample a weight of n + 1. A wait lasts from second 0 to second 2. */
static void save_paired_seconds(uint64_t second_count, uint64_t wait_ns)
{
    CLEANUP(pr0f_writer_deinit) struct pr0f_writer writer = {};
    CLEANUP(profile_deinit) struct profile profile;
    CLEANUP(events_deinit) struct events events = {};
    profile_init(&profile);
    pr0f_write_header(&writer, (struct recording){.period_ns = NS_PER_MS}, "./game", "ptrace");
    pr0f_write_epoch(&writer);
    thread_id thread = profile_add_thread(&profile, (struct thread){.tid = 1});
    for (uint64_t second = 0; second < second_count; second++) {
        if (second % 2 == 0)
            array_push(&events.cpu_times,
                       (struct cpu_time){.thread = thread, .samples = 2, .cpu_ns = second + 2});
        array_push(&events.samples,
                   (struct sample){.time_ns = second * NS_PER_SECOND, .thread = thread});
        pr0f_write_flush(&writer, &profile, &events);
    }
    array_push(&events.waits,
               (struct sample){.weight_ns = wait_ns, .thread = thread, .state = STATE_BLOCKED});
    pr0f_write_flush(&writer, &profile, &events);
    pr0f_write_done(&writer);
    save_profile(&writer.bytes, writer.bytes.count);
}

TEST(indexed_scan_skips_other_times_and_keeps_weights)
{
    const uint64_t second_count = 8, wait_ns = 2 * NS_PER_SECOND, copies = 2;
    save_paired_seconds(second_count, wait_ns);
    CLEANUP(profile_deinit) struct profile profile;
    CLEANUP(sample_index_deinit) struct sample_index index = {};
    struct error error;
    profile_init(&profile);
    for (uint64_t i = 0; i < copies; i++)
        assert_true(profile_load(&profile, "profile", &error));
    struct second_scan scan = {};
    assert_true(profile_scan_indexed_samples(&profile, &index, nullptr, sum_second, &scan, &error));
    assert_int_equal(scan.visited_count, copies * (second_count + 1));
    assert_int_equal(index.last_start_ns[1], (second_count - 1) * NS_PER_SECOND);
    for (uint64_t second = 0; second < second_count; second++) {
        scan = (struct second_scan){.second = second};
        assert_true(profile_scan_indexed_samples(&profile, &index, overlaps_second, sum_second,
                                                 &scan, &error));
        bool has_wait = second <= 2;
        assert_int_equal(scan.weight_ns, copies * (second / 2 + 1 + (has_wait ? wait_ns : 0)));
        assert_int_equal(scan.visited_count, copies * (2 + has_wait));
    }
}

TEST(every_prefix_is_truncated_or_rejected)
{
    CLEANUP(pr0f_writer_deinit) struct pr0f_writer writer = {};
    struct digest expected = write_random_profile(&writer, 7, 5), actual;
    uint64_t samples_so_far = 0;
    for (size_t size = 0; size < writer.bytes.count; size++) {
        enum recording_ending ending;
        save_profile(&writer.bytes, size);
        if (load_digest(1, &actual, &ending))
            assert_int_equal(ending, ENDING_TRUNCATED);
        assert_true(actual.samples >= samples_so_far);
        samples_so_far = actual.samples;
    }
    assert_int_equal(samples_so_far, expected.samples);
}

TEST(corrupted_byte_is_detected)
{
    CLEANUP(pr0f_writer_deinit) struct pr0f_writer writer = {};
    struct digest actual;
    write_random_profile(&writer, 8, 5);
    array_for_each(byte, &writer.bytes) {
        enum recording_ending ending;
        *byte ^= 0x10;
        save_profile(&writer.bytes, writer.bytes.count);
        *byte ^= 0x10;
        load_digest(1, &actual, &ending);
        assert_int_not_equal(ending, ENDING_COMPLETE);
    }
}

TEST(unknown_chunk_is_skipped)
{
    CLEANUP(pr0f_writer_deinit) struct pr0f_writer writer = {};
    struct digest expected = write_random_profile(&writer, 9, 50);
    uint8_t chunk[CHUNK_HEADER_BYTES + 3] = {'N', 'E', 'W', '!', 3};
    uint32_t checksum = chunk_compute_checksum(chunk, chunk + CHUNK_HEADER_BYTES, 3);
    memcpy(chunk + 12, &checksum, 4);
    AUTO_ARRAY byte_array bytes = {};
    array_append(&bytes, writer.bytes.items, PR0F_HEADER_BYTES);
    array_append(&bytes, chunk, sizeof chunk);
    array_append(&bytes, writer.bytes.items + PR0F_HEADER_BYTES,
                 writer.bytes.count - PR0F_HEADER_BYTES);
    save_profile(&bytes, bytes.count);
    assert_file_matches(1, &expected);
}

TEST(saving_names_replaces_names_and_preserves_samples)
{
    CLEANUP(pr0f_writer_deinit) struct pr0f_writer writer = {};
    struct digest expected = write_random_profile(&writer, 10, 50);
    save_profile(&writer.bytes, writer.bytes.count);
    for (uint32_t round = 0; round < 3; round++) {
        CLEANUP(profile_deinit) struct profile profile;
        struct error error;
        profile_init(&profile);
        assert_true(profile_load(&profile, "profile", &error));
        assert_int_equal(profile.recordings.items[0].named, round > 0);
        for (location_id id = 1; id < profile.locations.count; id++) {
            struct location *location = &profile.locations.items[id];
            assert_int_equal(profile.source_locations.items[location->source_location].line,
                             round * id);
            struct function function = {.module = location->module,
                                        .name = profile_add_string(&profile, "f")};
            struct source_location source_location = {
                .function = profile_add_function(&profile, function), .line = (round + 1) * id};
            location->source_location = profile_add_source_location(&profile, source_location);
        }
        assert_true(profile_save_names(&profile, &error));
        assert_file_matches(1, &expected);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(round_trip_and_merge_preserve_samples),
        cmocka_unit_test(indexed_scan_skips_other_times_and_keeps_weights),
        cmocka_unit_test(every_prefix_is_truncated_or_rejected),
        cmocka_unit_test(corrupted_byte_is_detected),
        cmocka_unit_test(unknown_chunk_is_skipped),
        cmocka_unit_test(saving_names_replaces_names_and_preserves_samples),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
