// oneDNN's int8 LSTM, which no request can reach, against the native f32 kernel.
#include "dnn/rnn.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { STEPS = 6, BATCH = 3, INPUTS = 50, HIDDEN = 40, WIDTH = 4 * HIDDEN };

static const float RANGE = 2;

// `skew` moves the values up: large products of one sign are what would saturate.
static Tensor random_tensor(Arena *arena, Shape shape, float size, float skew) {
    static uint32_t state = 1;
    float *values = ARENA_ARRAY(arena, float, shape_count(&shape));
    assert_non_null(values);
    for (int64_t i = 0; i < shape_count(&shape); i++) {
        state = state * 1664525 + 1013904223;
        values[i] = size * fminf((float)(state >> 8) * 0x1p-23F - 1 + skew, 1);
    }
    return (Tensor){.dtype = DTYPE_F32, .shape = shape, .data = values};
}

static void make_outputs(Arena *arena, int directions, Tensor *outputs) {
    for (int i = 0; i < RECURRENT_OUTPUTS; i++) {
        int64_t steps = i == RECURRENT_Y ? STEPS : 1;
        outputs[i] = random_tensor(arena, SHAPE(steps, BATCH, directions, HIDDEN), 1, 0);
    }
}

static double relative_error(const Tensor *got, const Tensor *expected) {
    double error = 0;
    double size = 0;
    for (int64_t i = 0; i < tensor_count(expected); i++) {
        error += pow(tensor_real(got, i) - tensor_real(expected, i), 2);
        size += pow(tensor_real(expected, i), 2);
    }
    return sqrt(error / size);
}

static void check_layer(Arena *arena, int directions, const DnnRnnTypes *types) {
    Recurrent layer = {CELL_LSTM, STEPS, BATCH, INPUTS, HIDDEN, directions, .clip = INFINITY};
    for (int i = 0; i < MAX_DIRECTIONS * MAX_GATE_FUNCTIONS; i++) {
        layer.functions[i % MAX_DIRECTIONS][i / MAX_DIRECTIONS].kind =
            i < MAX_DIRECTIONS ? GATE_SIGMOID : GATE_TANH;
    }
    Tensor inputs[RECURRENT_INPUTS] = {
        [RECURRENT_X] = random_tensor(arena, SHAPE(STEPS, BATCH, INPUTS), RANGE, 0.5F),
        [RECURRENT_W] = random_tensor(arena, SHAPE(directions, WIDTH, INPUTS), 0.1F, 0.2F),
        [RECURRENT_R] = random_tensor(arena, SHAPE(directions, WIDTH, HIDDEN), 0.1F, 0),
        [RECURRENT_BIAS] = random_tensor(arena, SHAPE(directions, 2, WIDTH), 0.3F, 0),
    };
    if (directions == 2) {
        inputs[RECURRENT_INITIAL_H] = random_tensor(arena, SHAPE(directions, BATCH, HIDDEN), 1, 0);
        inputs[RECURRENT_INITIAL_C] = random_tensor(arena, SHAPE(directions, BATCH, HIDDEN), 1, 0);
    }
    Tensor expected[RECURRENT_OUTPUTS];
    Tensor got[RECURRENT_OUTPUTS];
    make_outputs(arena, directions, expected);
    make_outputs(arena, directions, got);
    RecurrentWeights weights = {.format.dtype = DTYPE_F32};
    recurrent_f32(&layer, &weights, inputs, expected,
                  arena_alloc(arena, (size_t)recurrent_scratch_bytes(&layer, &weights), 1));

    Error err = {0};
    DnnBuild build = {.arena = arena, .weights = weight_cache_create(arena), .err = &err};
    assert_int_equal(dnn_rnn(&build, &layer, types, inputs, got), STATUS_OK);
    assert_int_equal(build.declined, DECLINE_NONE);
    void *scratch = arena_alloc(arena, dnn_kernel_scratch_bytes(build.kernel), 1);
    assert_int_equal(dnn_kernel_run(build.kernel, inputs, got, scratch, &err), STATUS_OK);
    for (int i = 0; i < RECURRENT_OUTPUTS; i++) {
        assert_in_range(relative_error(&got[i], &expected[i]) * 1e4, 1, 200);
    }
}

static void every_form_is_within_two_percent(void **state) {
    (void)state;
    for (int form = 0; form < 8; form++) {
        Arena *arena = arena_create();
        assert_non_null(arena);
        DnnRnnTypes types = {DTYPE_U8, RANGE, form & 1, form & 2 ? SCALING_PER_OC : SCALING_COMMON};
        check_layer(arena, form & 4 ? 2 : 1, &types);
        arena_destroy(arena);
    }
    dnn_end_packing();
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_form_is_within_two_percent)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
