/* Tests of the x86 instruction decoder and of its cache. */
#include "sampler/unwind/heuristic/decode_cache.h"

#include "tests/unit/unit.h"

#define BYTES(...) reader_from_bytes((uint8_t[]){__VA_ARGS__}, sizeof(uint8_t[]){__VA_ARGS__})
#define DECODE(cpu, ...) x86_decode_instruction(BYTES(__VA_ARGS__), cpu)

enum { RAX = 0, RBP = 6, RSP = 7, ESP = 4 };

static void assert_single_effect(struct instruction instruction, struct effect expected)
{
    assert_int_equal(instruction.effect_count, 1);
    assert_int_equal(instruction.effects[0].kind, expected.kind);
    assert_int_equal(instruction.effects[0].reg, expected.reg);
    assert_int_equal(instruction.effects[0].base, expected.base);
    assert_int_equal(instruction.effects[0].offset, expected.offset);
}

TEST(decoder_tracks_only_full_width_registers)
{
    /* sub $40, %rsp; and $-64, %rsp; mov %rbp, 8(%rsp); sub $40, %esp */
    assert_single_effect(DECODE(CPU_X86_64, 0x48, 0x83, 0xec, 40),
                         (struct effect){EFFECT_SET, RSP, RSP, -40});
    assert_single_effect(DECODE(CPU_X86_64, 0x48, 0x83, 0xe4, 0xc0),
                         (struct effect){EFFECT_ALIGN, RSP, RSP, 64});
    assert_single_effect(DECODE(CPU_X86_64, 0x48, 0x89, 0x6c, 0x24, 8),
                         (struct effect){EFFECT_STORE, RBP, RSP, 8});
    assert_single_effect(DECODE(CPU_I386, 0x83, 0xec, 40),
                         (struct effect){EFFECT_SET, ESP, ESP, -40});
    assert_int_equal(DECODE(CPU_X86_64, 0x83, 0xec, 40).clobbered, get_register_bit(RSP));
    /* mov $1, %ah, whose register number is that of SP */
    assert_int_equal(DECODE(CPU_X86_64, 0xb4, 1).clobbered, get_register_bit(RAX));
}

TEST(decoder_classifies_control_flow)
{
    assert_int_equal(DECODE(CPU_X86_64, 0x75, 0xfc).target_offset, -2);
    assert_int_equal(DECODE(CPU_X86_64, 0xff, 0x25, 0, 0, 0, 0).flow, FLOW_PLT_JUMP);
    assert_int_equal(DECODE(CPU_I386, 0xff, 0x63, 8).flow, FLOW_PLT_JUMP);
    assert_int_equal(DECODE(CPU_X86_64, 0xff, 0x63, 8).flow, FLOW_JUMP);
    assert_int_equal(DECODE(CPU_I386, 0xe8, 0, 0, 0, 0).flow, FLOW_NEXT);
    assert_int_equal(DECODE(CPU_X86_64, 0xe8, 0).flow, FLOW_STOP);
    assert_int_equal(DECODE(CPU_X86_64, 0xcc).flow, FLOW_STOP);
    assert_int_equal(DECODE(CPU_X86_64, 0xcb).flow, FLOW_STOP);
}

static void assert_cache_matches_decoder(struct decode_cache *cache, struct byte_reader code,
                                         enum cpu_kind cpu)
{
    struct instruction expected = x86_decode_instruction(code, cpu);
    struct instruction actual = decode_cache_get_instruction(cache, code, cpu);
    assert_int_equal(actual.length, expected.length);
    assert_int_equal(actual.flow, expected.flow);
    assert_int_equal(actual.target_offset, expected.target_offset);
    assert_int_equal(actual.clobbered, expected.clobbered);
    assert_int_equal(actual.effect_count, expected.effect_count);
    assert_int_equal(actual.effects[0].offset, expected.effects[0].offset);
}

/* Each iteration changes one byte, so most lookups select the entry of a similar instruction. */
TEST(cache_misses_when_bytes_or_cpu_change)
{
    static const uint8_t values[] = {0x48, 0x81, 0xec, 0x8b, 0x84, 0x24, 0x0f, 0xe8, 0x66, 0xf0};
    struct decode_cache cache = {};
    uint8_t bytes[MAX_INSTRUCTION_BYTES] = {};
    uint64_t seed = 1;
    for (int iteration = 0; iteration < 50000; iteration++) {
        size_t index = get_random_below(&seed, sizeof bytes);
        bytes[index] = values[get_random_below(&seed, sizeof values)];
        struct byte_reader code = reader_from_bytes(bytes, iteration % 8 ? sizeof bytes : index);
        assert_cache_matches_decoder(&cache, code, iteration % 5 ? CPU_X86_64 : CPU_I386);
    }
    assert_non_null(cache.entries);
    decode_cache_deinit(&cache);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(decoder_tracks_only_full_width_registers),
        cmocka_unit_test(decoder_classifies_control_flow),
        cmocka_unit_test(cache_misses_when_bytes_or_cpu_change),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
