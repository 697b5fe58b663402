// The sanitizers cannot see into oneDNN's generated code, so its element-wise and normalising
// kernels run here on buffers that end at a page which may not be touched.
#include "base/checked.h"
#include "cpu/parallel.h"
#include "dnn/elementwise.h"
#include "dnn/normalisation.h"
#include "dnn/reduction.h"
#include "native/fold.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/mman.h>

#include <cmocka.h>

enum { ROOM = 1 << 20, OPERANDS = 5, OUTPUT = OPERANDS, SCRATCH, BUFFERS };

static char *fences[BUFFERS];

static int raise_fences(void **state) {
    (void)state;
    for (int i = 0; i < BUFFERS; i++) {
        char *memory = mmap(NULL, 2 * ROOM, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED || mprotect(memory, ROOM, PROT_READ | PROT_WRITE) != 0) {
            return -1;
        }
        fences[i] = memory + ROOM;
    }
    return 0;
}

// Builds a kernel for inputs[0], and may change the other inputs and the output. They start as one
// value for each channel, and as inputs[0].
typedef Status (*Builder)(DnnBuild *build, Tensor *inputs, Tensor *output);

static bool run_fenced(Builder builder, const Tensor *input) {
    Error err;
    DnnBuild build = {.arena = arena_create(), .err = &err};
    Tensor output = *input;
    Tensor inputs[OPERANDS] = {*input};
    for (int i = 1; i < OPERANDS; i++) {
        inputs[i] = (Tensor){DTYPE_F32, .shape = SHAPE(input->shape.dims[1])};
    }
    assert_int_equal(builder(&build, inputs, &output), STATUS_OK);
    if (!build.declined) {
        for (int i = 0; i < OPERANDS; i++) {
            inputs[i].data = fences[i] - tensor_bytes(&inputs[i]);
        }
        output.data = fences[OUTPUT] - tensor_bytes(&output);
        size_t scratch = align_up(dnn_kernel_scratch_bytes(build.kernel));
        assert_in_range(scratch, 0, ROOM);
        assert_int_equal(
            dnn_kernel_run(build.kernel, inputs, &output, fences[SCRATCH] - scratch, &err),
            STATUS_OK);
    }
    arena_destroy(build.arena);
    return !build.declined;
}

static void stays_in_bounds(void **state) {
    Builder builder = *(Builder *)*state;
    static const int64_t channels[] = {1, 3, 4, 6, 8, 17, 32, 40};
    static const Shape shapes[] = {{2, {3}},           {3, {2, 0, 5}},    {4, {1, 0, 1, 1}},
                                   {4, {2, 0, 3, 11}}, {4, {1, 0, 8, 8}}, {5, {3, 0, 1, 2, 2}}};
    int ran = 0;
    for (int threads = 1; threads <= 2; threads++) {
        parallel_set_width(threads);
        for (size_t i = 0; i < COUNT_OF(channels) * COUNT_OF(shapes); i++) {
            Tensor input = {DTYPE_F32, .shape = shapes[i / COUNT_OF(channels)]};
            input.shape.dims[1] = channels[i % COUNT_OF(channels)];
            ran += run_fenced(builder, &input);
            input.layout = layout_channels_last(input.shape.rank);
            ran += !tensor_is_plain(&input) && run_fenced(builder, &input);
        }
    }
    if (ran == 0) {
        skip();
    }
}

static Status unary(DnnBuild *build, Tensor *inputs, Tensor *output) {
    (void)inputs;
    return dnn_unary(build, DNN_EXP, output);
}

static Status broadcast(DnnBuild *build, DnnBinary function, uint32_t axes, Tensor *inputs,
                        const Tensor *output) {
    inputs[1] = fold_totals(inputs, axes, DTYPE_F32, NULL);
    return dnn_binary(build, function, inputs, 0, output);
}

#define BROADCAST(name, function, axes)                                   \
    static Status name(DnnBuild *build, Tensor *inputs, Tensor *output) { \
        return broadcast(build, function, axes, inputs, output);          \
    }
// clang-format off
BROADCAST(add_alike, DNN_ADD, 0)
BROADCAST(add_scalar, DNN_ADD, ~0U)
BROADCAST(add_by_channel, DNN_ADD, ~2U)
BROADCAST(add_by_position, DNN_ADD, 2)
BROADCAST(add_by_plane, DNN_ADD, ~3U)
BROADCAST(prelu_alike, DNN_PRELU, 0)
BROADCAST(prelu_scalar, DNN_PRELU, ~0U)
BROADCAST(prelu_by_channel, DNN_PRELU, ~2U)
// clang-format on

static Status sum(DnnBuild *build, Tensor *inputs, Tensor *output) {
    inputs[1] = inputs[2] = inputs[0];
    return dnn_sum(build, 3, 1, tensor_count(output));
}

static Status reduction(DnnBuild *build, Tensor *inputs, Tensor *output) {
    *output = fold_totals(inputs, 1U << (inputs->shape.rank - 1), DTYPE_F32, NULL);
    return dnn_reduction(build, DNN_REDUCE_MEAN, inputs, output);
}

static Status softmax(DnnBuild *build, Tensor *inputs, Tensor *output) {
    (void)inputs;
    return dnn_softmax(build, output, walk_along(output, 1));
}

static Status layer_norm(DnnBuild *build, Tensor *inputs, Tensor *output) {
    int64_t length = tensor_count(&inputs[1]);
    return dnn_layer_norm(
        build, &(Tensor){DTYPE_F32, .shape = SHAPE(tensor_count(output) / length, length)}, true,
        true, 1);
}

static Status batch_norm(DnnBuild *build, Tensor *inputs, Tensor *output) {
    (void)inputs;
    return dnn_batch_norm(build, output, 1);
}

static Status instance_norm(DnnBuild *build, Tensor *inputs, Tensor *output) {
    return dnn_group_norm(build, output, tensor_count(&inputs[1]), 1);
}

static Status group_norm(DnnBuild *build, Tensor *inputs, Tensor *output) {
    return dnn_group_norm(build, output, tensor_count(&inputs[1]) % 2 ? 1 : 2, 1);
}

static Status lrn(DnnBuild *build, Tensor *inputs, Tensor *output) {
    (void)inputs;
    return dnn_lrn(build, output, 5, 1, 0.75F, 1);
}

#define CASE(builder)                                                                 \
    {                                                                                 \
        .name = #builder, .test_func = stays_in_bounds, .initial_state = &(Builder) { \
            builder                                                                   \
        }                                                                             \
    }

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(unary),
        CASE(add_alike),
        CASE(add_scalar),
        CASE(add_by_channel),
        CASE(add_by_position),
        CASE(add_by_plane),
        CASE(prelu_alike),
        CASE(prelu_scalar),
        CASE(prelu_by_channel),
        CASE(sum),
        CASE(reduction),
        CASE(softmax),
        CASE(layer_norm),
        CASE(batch_norm),
        CASE(instance_norm),
        CASE(group_norm),
        CASE(lrn),
    };
    return cmocka_run_group_tests(tests, raise_fences, NULL);
}
