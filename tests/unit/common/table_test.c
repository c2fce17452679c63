#include "common/base/string_pool.h"
#include "common/base/text.h"

#include "tests/unit/unit.h"

struct pair {
    uint32_t key, value;
};

TEST(table_matches_reference_array)
{
    TABLE_KEYED_BEFORE(struct pair, value) table = {};
    uint32_t expected[500] = {};
    uint64_t seed = 1;
    for (uint32_t step = 1; step < 200000; step++) {
        uint32_t key = get_random_below(&seed, COUNT_OF(expected)), id = table_find(&table, &key);
        assert_int_equal(id == NOT_FOUND ? 0 : table.items[id].value, expected[key]);
        if (id != NOT_FOUND && get_random_below(&seed, 2)) {
            table_remove(&table, id);
            expected[key] = 0;
        } else {
            table_intern_row(&table, &(struct pair){.key = key})->value = expected[key] = step;
        }
    }
    table_deinit(&table);
}

TEST(children_are_interned_with_and_without_a_hash_slot)
{
    enum { NODE_COUNT = 3000, LABEL_COUNT = 3 };
    struct child {
        uint32_t parent, label;
    };
    TABLE(struct child, sizeof(struct child)) table = {};
    static uint32_t expected[NODE_COUNT][LABEL_COUNT];
    array_push(&table, (struct child){});
    uint64_t seed = 1;
    for (uint32_t node = 0; table.count < NODE_COUNT;) {
        uint32_t parent = get_random_below(&seed, 12) ? node : 0;
        uint32_t label = get_random_below(&seed, LABEL_COUNT);
        if (!expected[parent][label])
            expected[parent][label] = (uint32_t)table.count;
        node = table_intern_child(&table, &(struct child){parent, label});
        assert_int_equal(node, expected[parent][label]);
    }
    assert_true(table.index.count < NODE_COUNT / 2);
    table_deinit(&table);
}

TEST(equal_strings_share_an_id)
{
    CLEANUP(string_pool_deinit) struct string_pool pool = {};
    assert_int_equal(string_pool_add(&pool, ""), 0);
    assert_int_equal(string_pool_add(&pool, "main"), 1);
    assert_int_equal(string_pool_add(&pool, "mai"), 2);
    assert_int_equal(string_pool_add(&pool, "main"), 1);
    assert_string_equal(string_pool_get(&pool, 2), "mai");
}

TEST(text_escape_escapes_control_and_invalid_bytes)
{
    AUTO_FREE char *text = text_escape("\xc3\xa9\x1b[0m\n\xff\xc2\x9b\xc0\xaf");
    assert_string_equal(text, "\xc3\xa9\\x1b[0m\\x0a\\xff\\xc2\\x9b\\xc0\\xaf");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(table_matches_reference_array),
        cmocka_unit_test(children_are_interned_with_and_without_a_hash_slot),
        cmocka_unit_test(equal_strings_share_an_id),
        cmocka_unit_test(text_escape_escapes_control_and_invalid_bytes),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
