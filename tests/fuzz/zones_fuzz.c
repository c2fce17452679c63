/* Fuzzes the region reader. The input is a script of writes by the target and reads by the
 * recorder. The resulting profile must be valid for every input. */
#include "common/os/os.h"
#include "common/profile/reader.h"
#include "sampler/linux/zones/reader.h"
#include "tests/fuzz/fuzz.h"

#define PART(member, size) {offsetof(struct shared_region, member), size}
constexpr uint32_t FUZZED_ITEM_COUNT = 16;

/* Only the start of each array is written, so that the region is quick to clear. */
static const struct part {
    size_t offset, size;
} parts[] = {
    PART(magic, offsetof(struct shared_region, threads)),
    PART(threads, FUZZED_ITEM_COUNT * sizeof(struct shared_thread)),
    PART(zones, FUZZED_ITEM_COUNT * sizeof(struct shared_zone)),
    PART(frames, FUZZED_ITEM_COUNT * sizeof(struct shared_span)),
    PART(calls, FUZZED_ITEM_COUNT * sizeof(struct shared_span)),
    PART(intervals, FUZZED_ITEM_COUNT * sizeof(struct shared_span)),
    PART(names, 1024),
    PART(names[NAME_POOL_BYTES - 8], 8),
};

enum step {
    STEP_POLL = COUNT_OF(parts),
    STEP_FLUSH,
    STEP_EPOCH,
    STEP_PAUSE_OR_RESUME,
    STEP_SAMPLE,
    STEP_KINDS,
};

static struct recorded_module module;
static struct recorded_thread sampled;

static struct recorded_thread *find_thread(struct zone_reader *, uint32_t inner_tid, uint32_t slot)
{
    REQUIRE(slot < MAX_ZONE_THREADS);
    return inner_tid == sampled.tid ? &sampled : nullptr;
}

static struct recorded_frame resolve_address(struct zone_reader *, uint64_t runtime_addr)
{
    return (struct recorded_frame){runtime_addr & 1 ? nullptr : &module, runtime_addr};
}

static void ignore_frames(struct zone_reader *, uint32_t)
{
}

/* PART WORD LENGTH BYTES... */
static void write_part(struct shared_region *region, struct part part, struct byte_reader *script)
{
    size_t offset = reader_read_uint(script, 1) * sizeof(uint32_t) % part.size;
    size_t length = reader_read_uint(script, 1);
    length = MIN(length, MIN(part.size - offset, reader_get_remaining(script)));
    memcpy((char *)region + part.offset + offset, reader_read_bytes(script, length), length);
}

static void flush_reader(struct zone_reader *reader, bool last)
{
    zone_reader_flush(reader, last);
    builder_attribute_cpu_time(reader->builder, &sampled, NS_PER_MS, 0, MARKER_UNSAMPLED);
    builder_flush(reader->builder, reader->scale->now.ns);
}

static void run_step(struct zone_reader *reader, enum step step, uint32_t value)
{
    struct profile_builder *builder = reader->builder;
    if (step == STEP_POLL) {
        zone_reader_poll(reader);
    } else if (step == STEP_SAMPLE) {
        struct recorded_frame frame = {&module, value};
        thread_id thread = builder_intern_thread(builder, &sampled);
        zone_id zone = value & 1 ? zone_reader_intern_zone(reader, value / 2, thread)
                                 : zone_reader_find_zone_at(reader, value / 2 % FUZZED_ITEM_COUNT,
                                                            sampled.tid, thread, value);
        builder_add_sample(builder, &sampled, reader->scale->now.ns,
                           (struct recorded_stack){&frame, 1, false}, zone);
    } else if (step != STEP_PAUSE_OR_RESUME) {
        flush_reader(reader, false);
        if (step == STEP_EPOCH)
            builder_begin_epoch(builder);
    } else if (reader->recording) {
        zone_reader_pause(reader);
    } else {
        zone_reader_resume(reader, value & 1);
    }
}

static void check_calls(void *context, const struct call *calls, size_t count)
{
    const struct profile *profile = context;
    for (size_t i = 0; i < count; i++)
        REQUIRE(calls[i].zone < profile->zones.count);
}

static void check_totals(void *context, const struct zone_total *totals, size_t count)
{
    const struct profile *profile = context;
    for (size_t i = 0; i < count; i++)
        REQUIRE(totals[i].zone < profile->zones.count);
}

static void require_valid_profile(const byte_array *bytes)
{
    CLEANUP(profile_deinit) struct profile profile;
    struct error error;
    profile_init(&profile);
    REQUIRE(profile_load(&profile, write_memory_file(bytes->items, bytes->count), &error));
    REQUIRE(profile.recordings.items[0].ending == ENDING_COMPLETE);
    REQUIRE(profile_scan_calls(&profile, check_calls, &profile, &error));
    REQUIRE(profile_scan_zone_totals(&profile, check_totals, &profile, &error));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct zone_reader_ops ops = {find_thread, resolve_address, ignore_frames};
    static struct shared_region region;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        memset((char *)&region + parts[i].offset, 0, parts[i].size);
    region.magic = REGION_MAGIC;
    module = (struct recorded_module){.row.kind = MODULE_ELF, .path = "/game", .build_id = ""};
    sampled = (struct recorded_thread){.pid = 1, .tid = 1, .serial = 1};

    CLEANUP(builder_deinit) struct profile_builder builder;
    builder_init(&builder, NS_PER_MS, 0);
    pr0f_write_header(&builder.writer, (struct recording){.period_ns = NS_PER_MS}, "game", "");
    builder_begin_epoch(&builder);
    struct cycle_scale scale = {.ns_per_tick = 0.5};
    CLEANUP(zone_reader_deinit)
    struct zone_reader reader = {
        .ops = &ops, .region = &region, .builder = &builder, .scale = &scale, .pid = 1};
    zone_reader_resume(&reader, false);

    for (struct byte_reader script = reader_from_bytes(data, size);
         reader_get_remaining(&script);) {
        size_t step = reader_read_uint(&script, 1) % STEP_KINDS;
        if (step < COUNT_OF(parts)) {
            write_part(&region, parts[step], &script);
            continue;
        }
        uint32_t value = (uint32_t)reader_read_uint(&script, 1);
        scale.now.ns += (uint64_t)value * value * NS_PER_MS;
        scale.now.ticks = 2 * scale.now.ns;
        run_step(&reader, step, value);
    }
    flush_reader(&reader, true);
    pr0f_write_done(&builder.writer);
    require_valid_profile(&builder.writer.bytes);
    return 0;
}
