/* Name truncation and number formatting. */
#include "common/base/memory.h"
#include "report/format/digits.h"
#include "report/format/function_name.h"
#include "report/format/short_names.h"
#include "report/format/truncate.h"

#include <string.h>

#include "tests/unit/unit.h"

TEST(truncation_removes_least_significant_parts_first)
{
    static const struct {
        const char *name;
        size_t columns;
        const char *truncated;
    } cases[] = {
        {"map<int, long>::at(int const&)", 30, "map<int, long>::at(int const&)"},
        {"map<int, long>::at(int const&)", 29, "map<..>::at(int const&)"},
        {"map<int, long>::at(int const&)", 20, "map<..>::at(..)"},
        {"map<int, long>::at(int const&)", 12, "map<..>::at"},
        {"outer::inner::update(int)", 10, "..::update"},
        {"outer::inner::update(int) const", 18, "..::inner::update"},
        {"bool std::equal<int>(int, int)", 16, "std::equal<..>"},
        {"operator new<T>(unsigned long)", 16, "operator new<T>"},
        {"a_long_plain_name", 10, "a_long_p.."},
        {"(anonymous namespace)::step(int)", 20, "step(int)"},
        {"V<int, 3>::operator<(V<int, 3> const&)", 30, "V<..>::operator<(V<..> const&)"},
        {"V<int, 3>::operator()(long, long)", 22, "V<..>::operator()(..)"},
        {"P<Q<long> >::operator->()", 20, "P<..>::operator->()"},
        {"<Vec<Token> as Drop>::drop", 24, "<Vec<..> as Drop>::drop"},
        {"helper(long, long) (one.c)", 20, "helper(..) (one.c)"},
        {"py::score:/home/user/project/app.py", 20, "py::score:../app.py"},
        {"py::score:/home/user/project/app.py", 12, "py::score"},
        {"py::<module>:/home/user/project/app.py", 22, "py::<module>:../app.py"},
        {"JS:*render file:///srv/www/app.js:7:3", 26, "JS:*render ../app.js:7:3"},
        {"github.com/acme/store.(*Index).Lookup", 20, "..(*Index).Lookup"},
        {"org.example.search.Index.lookup(int, long)", 16, "..Index.lookup"},
        {"game::update_world(int)::{lambda(int)#1}::operator()(int) const", 16, "update_world::.."},
        {"game::update_world::{{closure}}", 12, "update_world"},
        {"unsigned long hash_bytes<char>(char const*) requires Byte<char>", 14, "hash_bytes<..>"},
        {"solve_constraints._omp_fn.0", 20, "solve_constraints..."},
        {"game::Level::save(int) | game::World::step(int)", 20, "..::save | ..::step"},
        {"save_level | step_world | draw_world", 28, "save_level | step_world | .."},
        {"関数関数", 7, "関数.."},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE char *truncated = truncate_function_name(cases[i].name, cases[i].columns);
        assert_string_equal(truncated, cases[i].truncated);
    }
}

TEST(truncated_names_never_exceed_width)
{
    static const char *const pieces[] = {"<",   ">",  "(", ")",   "::",   "operator",
                                         " ",   "->", "x", "関",  "\x1b", "\xff",
                                         "+0x", ".",  "/", " | ", "py::", "{"};
    uint64_t seed = 1;
    for (int round = 0; round < 20000; round++) {
        char name[256] = "";
        for (size_t count = get_random_below(&seed, 24), length = 0; count; count--)
            length += snprintf(name + length, sizeof name - length, "%s",
                               pieces[get_random_below(&seed, COUNT_OF(pieces))]);
        size_t columns = get_random_below(&seed, 40);
        char *truncated[] = {truncate_function_name(name, columns), truncate_text(name, columns),
                             truncate_path(name, columns)};
        for (size_t i = 0; i < COUNT_OF(truncated); i++) {
            assert_in_range(get_display_width(truncated[i]), 0, columns);
            assert_null(strpbrk(truncated[i], "\x1b\xff"));
            free(truncated[i]);
        }
    }
}

TEST(different_names_have_different_short_names)
{
    static const char *const names[] = {
        "Pool<Texture, Allocator<Texture> >::acquire(unsigned long)",
        "Pool<Sound, Allocator<Sound> >::acquire(unsigned long)",
        "Pool<Sound, Arena<Sound> >::acquire(unsigned long)",
        "Pool<Sound, Arena<Sound> >::acquire(unsigned long) const",
        "(anonymous namespace)::acquire",
        "acquire",
        "py::acquire:/srv/first/pool.py",
        "py::acquire:/srv/second/pool.py"};
    for (size_t columns = strlen("acquire #10"); columns < 60; columns++) {
        CLEANUP(short_names_deinit) struct short_names set = {};
        for (size_t i = 0; i < COUNT_OF(names); i++)
            short_names_add(&set, names[i], columns);
        short_names_build(&set);
        for (size_t i = 0; i < COUNT_OF(names); i++) {
            const char *text = short_names_get(&set, names[i], columns);
            assert_non_null(strstr(text, "acquire"));
            assert_in_range(get_display_width(text), 0, columns);
            for (size_t j = 0; j < i; j++)
                assert_string_not_equal(text, short_names_get(&set, names[j], columns));
        }
    }
}

TEST(formatted_numbers_match_printf)
{
    uint64_t seed = 2;
    for (int round = 0; round < 20000; round++) {
        /* A multiple of 1/7 is never a rounding tie. */
        double number = (double)get_random_below(&seed, 1 << get_random_below(&seed, 20)) / 7;
        int decimals = (int)get_random_below(&seed, 10);
        if (number >= 1 && round % 2)
            number = -number;
        char expected[64];
        snprintf(expected, sizeof expected, "%.*f", decimals, number);
        assert_string_equal(digits_format_fixed(number, decimals).text, expected);
    }
    for (uint64_t power = 1, exponent = 0; exponent < MAX_COUNT_DIGITS; exponent++, power *= 10)
        for (uint64_t count = power - 1; count <= power; count++) {
            char expected[64];
            snprintf(expected, sizeof expected, "%llu", (unsigned long long)count);
            assert_string_equal(digits_format_count(count).text, expected);
        }
    assert_string_equal(digits_format_count(UINT64_MAX).text, "18446744073709551615");
    assert_string_equal(digits_format_trimmed(100, 4).text, "100");
    assert_string_equal(digits_format_trimmed(-0.25, 9).text, "-0.25");
    assert_string_equal(digits_format_trimmed(1e12, 9).text, "1000000000000");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(truncation_removes_least_significant_parts_first),
        cmocka_unit_test(truncated_names_never_exceed_width),
        cmocka_unit_test(different_names_have_different_short_names),
        cmocka_unit_test(formatted_numbers_match_printf),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
