#include "net/grpc_text.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

static void timeouts_are_read_in_every_unit(void **state) {
    (void)state;
    static const struct {
        const char *text;
        int64_t nanoseconds;
    } cases[] = {
        {"0n", 0},
        {"99999999n", 99999999},
        {"7u", 7000},
        {"010m", 10000000},
        {"2S", 2000000000},
        {"3M", 180000000000},
        {"1H", 3600000000000},
        {"99999999M", GRPC_LONGEST_TIMEOUT_NS},
        {"99999999H", GRPC_LONGEST_TIMEOUT_NS},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int64_t nanoseconds = -1;
        assert_true(grpc_parse_timeout(cases[i].text, &nanoseconds));
        assert_int_equal(nanoseconds, cases[i].nanoseconds);
    }
}

static void malformed_timeouts_are_refused(void **state) {
    (void)state;
    static const char *const cases[] = {"",    "S",    "5",   "5s",        "-5S",
                                        " 5S", "1.5S", "5SS", "123456789n"};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int64_t nanoseconds = 0;
        assert_false(grpc_parse_timeout(cases[i], &nanoseconds));
    }
}

static void only_protobuf_content_types_pass(void **state) {
    (void)state;
    assert_true(grpc_is_content_type("application/grpc"));
    assert_true(grpc_is_content_type("application/grpc+proto; charset=utf-8"));
    assert_false(grpc_is_content_type("application/grpc+json"));
    assert_false(grpc_is_content_type("application/grpc-web"));
    assert_false(grpc_is_content_type("application/"));
}

static void messages_are_percent_encoded(void **state) {
    (void)state;
    char encoded[GRPC_MESSAGE_CAPACITY];
    grpc_encode_message(" 5% of \xc3\xa9\r\n\xff ", encoded);
    assert_string_equal(encoded, "%205%25 of %C3%A9\\u000d\\u000a\\ufffd%20");
}

static void a_long_message_is_cut_between_characters(void **state) {
    (void)state;
    char message[4001] = "";
    for (size_t i = 0; i < sizeof message - 1; i++) {
        message[i] = "\xf0\x9f\x98\x80"[i % 4];
    }
    char encoded[GRPC_MESSAGE_CAPACITY];
    grpc_encode_message(message, encoded);
    assert_int_equal(strlen(encoded), (GRPC_MESSAGE_CAPACITY - 1) / 12 * 12);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(timeouts_are_read_in_every_unit),
        cmocka_unit_test(malformed_timeouts_are_refused),
        cmocka_unit_test(only_protobuf_content_types_pass),
        cmocka_unit_test(messages_are_percent_encoded),
        cmocka_unit_test(a_long_message_is_cut_between_characters),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
