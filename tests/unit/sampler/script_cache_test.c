/* The caches that shorten the stop of a script's thread, over simulated memory. */
#include "sampler/script/lua/call_cache.h"

#include "tests/unit/unit.h"

constexpr uint64_t HEAP_ADDR = 0x100000;
constexpr uint64_t RETURN_ADDR = 0x2004;
constexpr uint64_t CLOSURE_ADDR = 0x3000;
constexpr unsigned WALK_COUNT = 10000;

struct simulated_memory {
    struct memory_cache *cache;
    struct memory_plan plan;
    uint8_t generation; /* the value of every byte */
    uint64_t unmapped_page;
    size_t call_count, copied_bytes; /* in the latest walk */
};

static size_t read_ranges(void *context, const struct memory_range *ranges, size_t count,
                          uint8_t *bytes)
{
    struct simulated_memory *memory = context;
    size_t size = 0;
    for (size_t i = 0; i < count && ranges[i].start / PAGE_BYTES != memory->unmapped_page; i++)
        size += ranges[i].size;
    memset(bytes, memory->generation, size);
    memory->call_count++;
    memory->copied_bytes += size;
    return size;
}

static uint64_t get_object_address(unsigned index)
{
    return HEAP_ADDR + UINT64_C(4) * PAGE_BYTES * index;
}

/* Reads the objects whose bits are set in `object_mask`, after the memory has changed. */
static void read_objects(struct simulated_memory *memory, uint32_t object_mask)
{
    memory->generation++;
    memory->call_count = memory->copied_bytes = 0;
    memory_cache_begin_walk(memory->cache, (struct memory_source){read_ranges, memory},
                            &memory->plan);
    for (; object_mask; object_mask &= object_mask - 1) {
        uint64_t runtime_addr = get_object_address((unsigned)__builtin_ctz(object_mask));
        uint8_t byte = 0;
        assert_true(memory_cache_read(memory->cache, runtime_addr, &byte, 1));
        assert_int_equal(byte, memory->generation);
    }
    memory_cache_end_walk(memory->cache);
}

static void test_alternating_stacks_need_one_read(void **)
{
    struct simulated_memory memory = {.cache = memory_cache_create()};
    for (unsigned i = 0; i < 20; i++) {
        read_objects(&memory, i % 2 ? 0x0f : 0xf1);
        assert_true(i < 2 || memory.call_count == 1);
    }
    memory_cache_destroy(memory.cache);
}

static void test_plan_drops_unused_and_unmapped_ranges(void **)
{
    struct simulated_memory memory = {.cache = memory_cache_create()};
    read_objects(&memory, 0xff);
    memory.unmapped_page = get_object_address(0) / PAGE_BYTES;
    read_objects(&memory, 0xfe);
    read_objects(&memory, 0xfe);
    assert_int_equal(memory.call_count, 1);
    size_t initial_bytes = memory.copied_bytes;
    for (unsigned i = 0; i < 10; i++)
        read_objects(&memory, 0x02);
    assert_int_equal(memory.copied_bytes, initial_bytes / 7);
    memory_cache_destroy(memory.cache);
}

static uint32_t current_function_index;

static uint32_t identify_closure(struct script_walk *, struct function_cache *, uint64_t)
{
    return current_function_index;
}

struct sample_counts {
    unsigned trusted, discarded;
};

/* Samples one call, whose function is replaced every `lifetime` walks. If `moves` is true, its
 * return address changes at every second replacement. */
static struct sample_counts sample_call(unsigned lifetime, bool moves)
{
    struct call_cache cache = {};
    struct script_walk walk = {.defers_checks = true};
    struct sample_counts counts = {};
    for (unsigned i = 0; i < WALK_COUNT; i++) {
        uint32_t function_index = current_function_index = i / lifetime;
        uint64_t pc = RETURN_ADDR + (moves ? function_index / 2 * 4 : 0);
        call_cache_begin_walk(&cache);
        struct cached_call *call = call_cache_find(&cache, &walk, pc);
        if (call) {
            call_cache_use(&cache, call);
            function_index = call->function_index;
            counts.trusted++;
        } else {
            call_cache_add(&cache, &walk, pc, CLOSURE_ADDR, function_index, 0);
        }
        if (call_cache_verify(&cache, &walk, nullptr, identify_closure))
            assert_int_equal(function_index, current_function_index);
        else
            counts.discarded++;
    }
    call_cache_deinit(&cache);
    return counts;
}

static void test_long_lived_call_is_trusted(void **)
{
    struct sample_counts counts = sample_call(WALK_COUNT, false);
    assert_true(counts.trusted > WALK_COUNT * 99 / 100);
    assert_int_equal(counts.discarded, 0);
}

static void test_replaced_function_is_never_reported_and_loses_few_samples(void **)
{
    for (unsigned lifetime = 1; lifetime < 1000; lifetime *= 2) {
        assert_true(sample_call(lifetime, false).discarded < WALK_COUNT / 100);
        assert_true(sample_call(lifetime, true).discarded < WALK_COUNT / 100);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_alternating_stacks_need_one_read),
        cmocka_unit_test(test_plan_drops_unused_and_unmapped_ranges),
        cmocka_unit_test(test_long_lived_call_is_trusted),
        cmocka_unit_test(test_replaced_function_is_never_reported_and_loses_few_samples),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
