#include "common/protocol/control.h"

#include "common/base/memory.h"

#include <string.h>

#include "tests/unit/unit.h"

#define PARSE(text, request) control_parse_request(text, sizeof(text), request)

TEST(parser_accepts_valid_requests)
{
    struct control_request request;
    assert_true(PARSE("csamp1 stop\0", &request));
    assert_int_equal(request.command, COMMAND_STOP);
    assert_string_equal(request.path, "");
    assert_true(PARSE("csamp1 dump\0/a b", &request));
    assert_int_equal(request.command, COMMAND_DUMP);
    assert_string_equal(request.path, "/a b");
}

TEST(parser_rejects_malformed_requests)
{
    struct control_request request;
    assert_false(control_parse_request(nullptr, 0, &request));
    assert_false(PARSE("csamp1 stop", &request));
    assert_false(PARSE("csamp2 stop\0", &request));
    assert_false(PARSE("csamp1 halt\0", &request));
    assert_false(PARSE("csamp1 stop\0/path", &request));
    assert_false(PARSE("csamp1 dump\0relative", &request));
    assert_false(PARSE("csamp1 dump\0/path\0more", &request));
}

TEST(parser_enforces_path_length_limit)
{
    static const char start[] = "csamp1 dump";
    for (size_t length = PATH_MAX - 2; length < PATH_MAX + 2; length++) {
        AUTO_FREE char *bytes = allocate(1, sizeof start + length + 1);
        memcpy(bytes, start, sizeof start);
        memset(bytes + sizeof start, '/', length);
        struct control_request request;
        assert_int_equal(control_parse_request(bytes, sizeof start + length + 1, &request),
                         length < PATH_MAX);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(parser_accepts_valid_requests),
                                       cmocka_unit_test(parser_rejects_malformed_requests),
                                       cmocka_unit_test(parser_enforces_path_length_limit)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
