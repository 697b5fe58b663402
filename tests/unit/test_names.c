#include "graph/names.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>

typedef struct {
    const char *wanted;
    const char *given;
} Naming;

// The rows are the nodes of one model, in order.
static void check_model(const Naming *rows, size_t count) {
    Arena *arena = arena_create();
    NodeNames names = node_names_start(arena);
    for (size_t i = 0; i < count; i++) {
        assert_string_equal(node_names_take(&names, rows[i].wanted, "Relu"), rows[i].given);
    }
    arena_destroy(arena);
}

#define CHECK_MODEL(...) check_model((Naming[]){__VA_ARGS__}, COUNT_OF(((Naming[]){__VA_ARGS__})))

static void empty_names_become_the_op_type(void **state) {
    (void)state;
    CHECK_MODEL({"", "Relu"}, {"", "Relu__1"}, {"Relu", "Relu__2"});
}

static void unsafe_characters_become_underscores(void **state) {
    (void)state;
    CHECK_MODEL({"/layer.0/conv-a", "_layer.0_conv-a"}, {"a b\n\"c", "a_b__c"}, {"7up", "_up"},
                {".x", "_x"}, {"-y", "_y"}, {"caf\xc3\xa9s", "caf_s"}, {"z\xff", "z_"},
                {"a/b", "a_b"}, {"a:b", "a_b__1"});
}

static void type_names_are_avoided(void **state) {
    (void)state;
    CHECK_MODEL({"f32", "f32_"}, {"bf16", "bf16_"}, {"pred", "pred_"}, {"u8", "u8_"},
                {"F32", "F32"}, {"s64x", "s64x"}, {"f32_", "f32___1"}, {"none", "none"});
}

static void only_the_reserved_prefix_starts_with_two_underscores(void **state) {
    (void)state;
    CHECK_MODEL({"__x", "a_x"}, {"//y", "a_y"}, {"__opgate_z", "__opgate_z"},
                {"__opgate_reorder_1", "a_opgate_reorder_1"}, {"__opgate", "a_opgate"}, {"_", "_"},
                {"/", "a__0"}, {"a", "a__1"});
}

static void repeats_take_the_lowest_unused_number(void **state) {
    (void)state;
    CHECK_MODEL({"mul", "mul"}, {"mul", "mul__1"}, {"mul__7", "mul__7"}, {"mul__7", "mul__2"});
    CHECK_MODEL({"a__1", "a__1"}, {"a__1", "a__0"}, {"a", "a__2"}, {"a__0", "a__3"});
    CHECK_MODEL({"a__-1", "a__-1"}, {"a__-1", "a__0"}, {"a__01", "a__01"}, {"a__1", "a__2"});
    CHECK_MODEL({"a__1__2", "a__1__2"}, {"a__1__2", "a__1__0"}, {"a__1", "a__1"});
}

static void only_an_integer_is_a_suffix(void **state) {
    (void)state;
    CHECK_MODEL({"a__", "a__"}, {"a__", "a____1"}, {"a__-", "a__-"}, {"a__-", "a__-__1"},
                {"a__1x", "a__1x"}, {"a__1x", "a__1x__1"}, {"a_1", "a_1"}, {"a_1", "a_1__1"},
                {"a__99999999999999999999", "a__99999999999999999999"},
                {"a__99999999999999999999", "a__99999999999999999999__1"});
}

// Each number that is tried leaves its key in the arena, so memory stands in for time.
static void many_repeats_take_linear_work(void **state) {
    (void)state;
    enum { REPEATS = 5000, BYTES_EACH = 1000 };
    Arena *arena = arena_create();
    NodeNames names = node_names_start(arena);
    const char *last = NULL;
    for (int i = 0; i <= REPEATS; i++) {
        last = node_names_take(&names, "n", "Relu");
    }
    assert_string_equal(last, "n__5000");
    assert_in_range(arena_bytes(arena), 1, REPEATS * BYTES_EACH);
    arena_destroy(arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(empty_names_become_the_op_type),
        cmocka_unit_test(unsafe_characters_become_underscores),
        cmocka_unit_test(type_names_are_avoided),
        cmocka_unit_test(only_the_reserved_prefix_starts_with_two_underscores),
        cmocka_unit_test(repeats_take_the_lowest_unused_number),
        cmocka_unit_test(only_an_integer_is_a_suffix),
        cmocka_unit_test(many_repeats_take_linear_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
