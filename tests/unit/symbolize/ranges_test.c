#include "symbolize/core/demangle_languages.h"
#include "symbolize/core/symbol_table.h"
#include "symbolize/dwarf/source_path.h"

#include "tests/unit/unit.h"

TEST(range_lookup_matches_linear_scan)
{
    uint64_t seed = 1;
    for (int round = 0; round < 200; round++) {
        AUTO_ARRAY range_map map = {};
        for (uint64_t value = get_random_below(&seed, 60); value; value--) {
            uint64_t start = get_random_below(&seed, 200);
            range_map_add(&map, start, start + get_random_below(&seed, round % 2 ? 10 : 150),
                          value);
        }
        range_map_build_index(&map);
        for (uint64_t address = 0; address < 360; address++) {
            uint64_t greatest = 0, started = 0;
            array_for_each(range, &map) {
                started += range->start <= address;
                if (range->start <= address && address < range->end)
                    greatest = MAX(greatest, range->value);
            }
            const struct range *found = range_map_find(&map, address);
            assert_int_equal(found ? found->value : 0, greatest);
            assert_int_equal(range_map_count_preceding(&map, address), started);
        }
    }
}

static void fill_symbol_table(struct symbol_table *table, const struct symbol *symbols,
                              size_t count)
{
    array_append(&table->symbols, symbols, count);
    symbol_table_build_index(table);
}

TEST(lookup_prefers_public_alias)
{
    const struct symbol symbols[] = {
        {100, 10, "__GI___libc_malloc", RANK_LOCAL, 1, 0},
        {100, 10, "__libc_malloc", RANK_GLOBAL, 0, 0},
        {100, 10, "malloc", RANK_WEAK, 0, 0},
        {100, 0, "a", RANK_LABEL, 0, 0},
        {104, 0, "loop", RANK_LABEL, 0, 0},
    };
    CLEANUP(symbol_table_deinit) struct symbol_table table = {};
    fill_symbol_table(&table, symbols, COUNT_OF(symbols));
    for (uint64_t address = 100; address < 110; address++)
        assert_string_equal(symbol_table_find_containing(&table, address)->name, "malloc");
    assert_null(symbol_table_find_containing(&table, 99));
    assert_null(symbol_table_find_containing(&table, 110));
}

TEST(clones_merge_with_original_in_same_file)
{
    const struct symbol symbols[] = {
        {10, 5, "step.cold", RANK_LOCAL, 1, 0},   {20, 5, "step.cold", RANK_LOCAL, 2, 0},
        {30, 5, "step", RANK_LOCAL, 1, 0},        {40, 5, "step", RANK_GLOBAL, 0, 0},
        {50, 5, "draw.isra.0", RANK_LOCAL, 1, 0}, {60, 5, "draw.part.0", RANK_LOCAL, 1, 0},
        {70, 5, "draw.isra.0", RANK_LOCAL, 2, 0}, {80, 5, "step.lto_priv.0", RANK_LOCAL, 1, 0},
    };
    const uint64_t expected[] = {30, 40, 30, 40, 50, 50, 70, 80};
    CLEANUP(symbol_table_deinit) struct symbol_table table = {};
    fill_symbol_table(&table, symbols, COUNT_OF(symbols));
    for (size_t i = 0; i < COUNT_OF(symbols); i++)
        assert_int_equal(symbol_table_find_containing(&table, symbols[i].start)->function_start,
                         expected[i]);
}

TEST(function_names_are_demangled_without_suffixes)
{
    const char *const cases[][2] = {
        {"step.lto_priv.3.cold", "step"},
        {"_ZN4game4stepEi.constprop.0.isra.0", "game::step(int)"},
        {"memcpy@@GLIBC_2.14", "memcpy"},
        {"runtime.partition", "runtime.partition"},
        {"_ZN4core3fmt5write17h0123456789abcdefE.llvm.42", "core::fmt::write"},
        {"_RNvNtCs1234_4game5world4step", "game::world::step"},
        {"_Znot_a_name", "_Znot_a_name"},
        {"", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE char *name = format_function_name(cases[i][0]);
        assert_string_equal(name, cases[i][1]);
    }
}

TEST(other_languages_are_demangled_and_c_is_not)
{
    const char *const cases[][2] = {
        {"_D4game5World4stepMFiZv", "game.World.step(int)"},
        {"__physics_MOD_settle", "physics::settle"},
        {"SYSUTILS_$$_STRTOINT64$ANSISTRING$$INT64", "SYSUTILS.STRTOINT64"},
        {"P$GAME$_$TWORLD_$__$$_STEP$LONGINT", "GAME.TWORLD.STEP"},
        {"CLASSES$_$TLIST_$_MERGE$TLIST$TLIST_$$_MOVE$TLIST", "CLASSES.TLIST.MERGE.MOVE"},
        {"SYSTEM_$$_$assign$VARIANT$$SINGLE", "SYSTEM.assign"},
        {"_Decode", ""},
        {"__EPOLL_MOD_handler", ""},
        {"__MOD_x", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE char *name = demangle_in_worker(cases[i][0]);
        assert_string_equal(name ? name : "", cases[i][1]);
    }
}

TEST(source_paths_are_normalized)
{
    const char *const cases[][3] = {
        {"/src/build/../lib/./a.c", "/src/build", "/src/lib/a.c"},
        {"./io/./io/read.c", "./io", "io/read.c"},
        {"./io/../sysdeps//x.h", "./io", "sysdeps/x.h"},
        {"a/../../b.c", nullptr, "../b.c"},
        {"../../b.c", nullptr, "../../b.c"},
        {"/bin/../lib/gcc/../../include/x", nullptr, "/bin/../lib/gcc/../../include/x"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE char *path = normalize_source_path(cases[i][0], cases[i][1]);
        assert_string_equal(path, cases[i][2]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(range_lookup_matches_linear_scan),
        cmocka_unit_test(lookup_prefers_public_alias),
        cmocka_unit_test(clones_merge_with_original_in_same_file),
        cmocka_unit_test(function_names_are_demangled_without_suffixes),
        cmocka_unit_test(other_languages_are_demangled_and_c_is_not),
        cmocka_unit_test(source_paths_are_normalized),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
