/* The ARM64 stub clobbers x17, so it may return only to code in which x17 is dead. */
#include "sampler/linux/arch/arm64.h"
#include "tests/unit/unit.h"

struct code {
    const uint32_t *words;
    size_t size;
};

static bool read_word(void *context, uint64_t runtime_addr, uint32_t *word)
{
    const struct code *code = context;
    if (runtime_addr >= code->size)
        return false;
    *word = code->words[runtime_addr / INSTRUCTION_BYTES];
    return true;
}

#define CODE(...) (&(struct code){(uint32_t[]){__VA_ARGS__}, sizeof((uint32_t[]){__VA_ARGS__})})
#define IS_DEAD(start, ...)                                                                        \
    arm64_is_spare_register_dead((uint64_t)(start) * INSTRUCTION_BYTES, read_word,                 \
                                 CODE(__VA_ARGS__))

#define LDR_X17_FROM_X16 0xf9400211
#define RET 0xd65f03c0
#define RET_X17 0xd65f0220
#define BR_X3 0xd61f0060
#define BL 0x94000011
#define B_BACK_1 0x17ffffff
#define B_NE_ON_2 0x54000041
#define TBNZ_BACK_1 0xb7ffffe0
#define CBZ_X17_ON_1 0xb4000031
#define ADD_17 0x91004400
#define ADD_X17 0x8b110000
#define STP_X1_X17 0xa90047e1
#define LDR_FROM_X17 0xf9400220
#define CASP_X16 0x48307c40
#define CASP_NEW_X16 0x48207c50
#define AUTIA1716 0xd503219f
#define AUTIASP 0xd50323bf

TEST(register_is_dead_before_call_or_return)
{
    assert_true(IS_DEAD(0, ADD_17, AUTIASP, RET, ADD_X17));
    assert_true(IS_DEAD(0, BL, ADD_X17));
    assert_true(IS_DEAD(0, LDR_X17_FROM_X16, RET_X17));
    assert_true(IS_DEAD(1, ADD_17, TBNZ_BACK_1, RET));
    assert_true(IS_DEAD(1, RET, B_BACK_1, ADD_X17));
}

TEST(register_is_live_before_any_use)
{
    static const uint32_t uses[] = {RET_X17,      CBZ_X17_ON_1, ADD_X17,      STP_X1_X17,
                                    LDR_FROM_X17, CASP_X16,     CASP_NEW_X16, AUTIA1716};
    for (size_t i = 0; i < COUNT_OF(uses); i++) {
        assert_false(IS_DEAD(0, uses[i], RET));
        assert_false(IS_DEAD(0, B_NE_ON_2, RET, uses[i], RET));
        assert_false(IS_DEAD(1, uses[i], TBNZ_BACK_1, RET));
    }
}

TEST(register_is_live_before_unknown_control_flow)
{
    assert_false(IS_DEAD(0, BR_X3, RET));
    assert_false(IS_DEAD(0, ADD_17));
    assert_false(IS_DEAD(0, B_BACK_1, RET));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(register_is_dead_before_call_or_return),
        cmocka_unit_test(register_is_live_before_any_use),
        cmocka_unit_test(register_is_live_before_unknown_control_flow),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
