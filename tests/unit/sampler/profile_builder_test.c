#include "sampler/record/profile_builder.h"

#include "tests/unit/unit.h"

#include <unistd.h>

TEST(all_warnings_are_stored_and_logging_is_limited)
{
    CLEANUP(builder_deinit) struct profile_builder builder;
    builder_init(&builder, NS_PER_MS, 0);
    AUTO_FCLOSE FILE *printed = tmpfile();
    assert_non_null(printed);
    int saved_stderr = dup(STDERR_FILENO);
    dup2(fileno(printed), STDERR_FILENO);
    for (int i = 0; i < 1000; i++)
        builder_add_warning(&builder, "tool", "tool is not sampled", "unsupported ABI");
    dup2(saved_stderr, STDERR_FILENO);
    close(saved_stderr);

    size_t lines = 0;
    char line[256] = "";
    for (rewind(printed); fgets(line, sizeof line, printed);)
        lines++;
    assert_int_equal(lines, 6);
    assert_non_null(strstr(line, "more processes"));
    assert_int_equal(builder.events.notes.count, 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(all_warnings_are_stored_and_logging_is_limited)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
