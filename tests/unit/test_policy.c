#include "base/spelling.h"
#include "policy/level.h"
#include "policy/op_names.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define NAMES(...) \
    { .entries = (const char *[]){__VA_ARGS__}, .count = COUNT_OF(((const char *[]){__VA_ARGS__})) }
#define LEVEL(...) ((PolicyLevel){.lists = {__VA_ARGS__}})
#define POLICY(...)                                                                               \
    policy_create((PolicyLevel[]){__VA_ARGS__}, COUNT_OF(((PolicyLevel[]){__VA_ARGS__})), &model, \
                  *state)

static Node conv = {.name = "_stem_Conv", .file_name = " /stem/Conv", .op_type = "Conv"};
static Node lower = {.name = "act", .file_name = "act", .op_type = "Relu"};
static Node upper = {.name = "Act", .file_name = "Act", .op_type = "Relu"};
static Node *nodes[] = {&conv, &lower, &upper};
static const Model model = {.nodes = nodes, .node_count = COUNT_OF(nodes)};

static void empty_lists_allow_everything(void **state) {
    const Policy *policy = POLICY((PolicyLevel){0});
    assert_int_equal(policy_judge_node(policy, &conv), REASON_NONE);
    assert_int_equal(policy_judge_op(policy, "NoSuchOp"), REASON_NONE);
    assert_int_equal(policy_judge_reorder(policy), REASON_NONE);
    assert_false(policy_prefers_onednn(policy, &conv));
}

static void names_match_whole_in_any_case(void **state) {
    const Policy *policy = POLICY(LEVEL([LIST_OPS_OFF] = NAMES("convtranspose", "RELU6", "mul")));
    assert_int_equal(policy_judge_op(policy, "ConvTranspose"), REASON_OPS_OFF);
    assert_int_equal(policy_judge_op(policy, "Clip"), REASON_OPS_OFF);
    assert_int_equal(policy_judge_op(policy, "Mul"), REASON_OPS_OFF);
    assert_int_equal(policy_judge_op(policy, "Conv"), REASON_NONE);
    assert_int_equal(policy_judge_op(policy, "Relu"), REASON_NONE);
    assert_int_equal(policy_judge_op(policy, "MatMul"), REASON_NONE);
}

static void ops_on_decides_alone_within_its_level(void **state) {
    const Policy *policy =
        POLICY(LEVEL([LIST_OPS_ON] = NAMES("Conv"), [LIST_OPS_OFF] = NAMES("Conv", "Reorder")));
    assert_int_equal(policy_judge_node(policy, &conv), REASON_NONE);
    assert_int_equal(policy_judge_node(policy, &lower), REASON_NOT_IN_OPS_ON);
    assert_int_equal(policy_judge_op(policy, "NoSuchOp"), REASON_NOT_IN_OPS_ON);
    assert_int_equal(policy_judge_reorder(policy), REASON_NONE);
}

static void every_level_must_allow_and_the_first_rule_is_the_reason(void **state) {
    PolicyLevel off =
        LEVEL([LIST_OPS_OFF] = NAMES("Conv", "Relu", "Reorder"), [LIST_NODES_OFF] = NAMES("act"));
    PolicyLevel on = LEVEL([LIST_OPS_ON] = NAMES("Relu", "Add"));
    const Policy *policy = POLICY(off, on, LEVEL([LIST_OPS_ON] = NAMES("Relu", "Conv")));
    assert_int_equal(policy_judge_node(policy, &conv), REASON_NOT_IN_OPS_ON);
    assert_int_equal(policy_judge_node(policy, &lower), REASON_OPS_OFF);
    assert_int_equal(policy_judge_op(policy, "Add"), REASON_NOT_IN_OPS_ON);
    assert_int_equal(policy_judge_reorder(policy), REASON_OPS_OFF);

    policy = POLICY(on, (PolicyLevel){.disabled = true}, on);
    assert_int_equal(policy_judge_node(policy, &lower), REASON_DISABLED);
    assert_int_equal(policy_judge_reorder(policy), REASON_DISABLED);
}

static void case_tells_nodes_apart_only_where_it_must(void **state) {
    const Policy *policy = POLICY(LEVEL([LIST_NODES_OFF] = NAMES("Act", "/STEM/conv")));
    assert_int_equal(policy_judge_node(policy, &upper), REASON_NODES_OFF);
    assert_int_equal(policy_judge_node(policy, &lower), REASON_NONE);
    assert_int_equal(policy_judge_node(policy, &conv), REASON_NODES_OFF);
    assert_int_equal(entry_count_nodes(LIST_NODES_OFF, "ACT", &model), 2);
    assert_int_equal(entry_count_nodes(LIST_NODES_OFF, "ac", &model), 0);
    assert_int_equal(entry_count_nodes(LIST_NODES_OFF, "Relu", &model), 0);
}

static void prefer_takes_ops_and_nodes(void **state) {
    const Policy *policy = POLICY(LEVEL([LIST_PREFER] = NAMES("conv2d", "act")));
    assert_true(policy_prefers_onednn(policy, &conv));
    assert_true(policy_prefers_onednn(policy, &lower));
    assert_false(policy_prefers_onednn(policy, &upper));
}

static void impl_patterns_match_whole(void **state) {
    const Policy *policy =
        POLICY(LEVEL([LIST_IMPLS_OFF] = NAMES("brgconv_1x1*", "*:AVX2", "gemm")));
    assert_true(policy_impl_is_off(policy, "brgconv_1x1:avx512_core"));
    assert_true(policy_impl_is_off(policy, "jit:avx2"));
    assert_false(policy_impl_is_off(policy, "jit:avx2_vnni"));
    assert_false(policy_impl_is_off(policy, "gemm:jit"));
}

static void equality_ignores_how_lists_are_written(void **state) {
    const Policy *policy = POLICY(
        LEVEL([LIST_OPS_OFF] = NAMES("matmul_v2"), [LIST_NODES_OFF] = NAMES("act", "/stem/Conv")));
    const Policy *same =
        POLICY(LEVEL([LIST_OPS_OFF] = NAMES("Gemm"), [LIST_NODES_OFF] = NAMES("_stem_Conv", "act")),
               LEVEL([LIST_OPS_OFF] = NAMES("matmul"), [LIST_NODES_OFF] = NAMES("act")));
    assert_true(policy_equal(policy, same));
    assert_true(policy_equal(policy, policy_copy(same, *state)));
    assert_false(policy_equal(policy, POLICY(LEVEL([LIST_OPS_OFF] = NAMES("matmul_v2")))));
    assert_false(
        policy_equal(POLICY(LEVEL([LIST_OPS_ON] = NAMES("relu_grad"))), POLICY((PolicyLevel){0})));
}

static void every_paddle_name_gives_its_ops(void **state) {
    (void)state;
    for (const PaddleName *row = PADDLE_NAMES; row < PADDLE_NAMES + PADDLE_NAME_COUNT; row++) {
        OpSet set = {0};
        assert_true(op_set_add(&set, row->name));
        assert_false(op_set_has(&set, row->name)); // else ONNX's name would hide the row
        for (int i = 0; i < MAX_OPS_PER_NAME && row->ops[i]; i++) {
            assert_true(op_set_has(&set, row->ops[i]));
        }
    }
}

static void the_nearest_spelling_is_found(void **state) {
    (void)state;
    assert_string_equal(op_name_nearest("sofmtax"), "Softmax");
    assert_string_equal(op_name_nearest("elementwise_ad"), "elementwise_add");
    Spelling spelling = {.typed = "kitten"};
    spelling_offer(&spelling, "Sitting");
    assert_int_equal(spelling.distance, 3);
    spelling_offer(&spelling, "KITTNE");
    assert_int_equal(spelling.distance, 1);
}

static int create_arena(void **state) {
    *state = arena_create();
    return *state == NULL;
}

static int destroy_arena(void **state) {
    arena_destroy(*state);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(empty_lists_allow_everything),
        cmocka_unit_test(names_match_whole_in_any_case),
        cmocka_unit_test(ops_on_decides_alone_within_its_level),
        cmocka_unit_test(every_level_must_allow_and_the_first_rule_is_the_reason),
        cmocka_unit_test(case_tells_nodes_apart_only_where_it_must),
        cmocka_unit_test(prefer_takes_ops_and_nodes),
        cmocka_unit_test(impl_patterns_match_whole),
        cmocka_unit_test(equality_ignores_how_lists_are_written),
        cmocka_unit_test(every_paddle_name_gives_its_ops),
        cmocka_unit_test(the_nearest_spelling_is_found),
    };
    return cmocka_run_group_tests(tests, create_arena, destroy_arena);
}
