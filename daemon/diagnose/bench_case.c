#include "diagnose/bench_case.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *const BENCH_DRIVERS[] = {"conv", "matmul", "rnn", NULL};
const char *const BENCH_ALGS[] = {"VANILLA_RNN", "VANILLA_LSTM", "VANILLA_GRU", "LBR_GRU", NULL};
const char *const BENCH_DIRECTIONS[] = {"left2right", "right2left", "concat", "sum", NULL};
const char *const BENCH_CELL_FUNCTIONS[] = {"RELU", "TANH", "LOGISTIC", NULL};
const char *const BENCH_ARGS[] = {"src", "wei", "dst", NULL};
const char *const BENCH_SCALINGS[] = {"none", "common", "per_oc", NULL};
const char *const BENCH_ACTIVATIONS[] = {
    [ACTIVATION_RELU] = "relu",
    [ACTIVATION_CLIP] = "clip",
    [ACTIVATION_LINEAR] = "linear",
    [ACTIVATION_SIGMOID] = "logistic",
    [ACTIVATION_TANH] = "tanh",
    [ACTIVATION_ELU] = "elu",
    [ACTIVATION_HARD_SIGMOID] = "hardsigmoid",
    [ACTIVATION_HARD_SWISH] = "hardswish",
    [ACTIVATION_SWISH] = "swish",
    [ACTIVATION_GELU_ERF] = "gelu_erf",
    [ACTIVATION_GELU_TANH] = "gelu_tanh",
    NULL,
};

BenchCase bench_case_defaults(void) {
    return (BenchCase){.name = "",
                       .types = {DTYPE_F32, DTYPE_F32, DTYPE_F32},
                       .scales = {1, 1, 1},
                       .conv.has_bias = true,
                       .matmul.bias_mask = MASK_CHANNELS};
}

Activation bench_activation_defaults(ActivationKind kind) {
    static const float parameters[COUNT_OF(BENCH_ACTIVATIONS)][2] = {
        [ACTIVATION_CLIP] = {0, 6},
        [ACTIVATION_LINEAR] = {1, 0},
        [ACTIVATION_ELU] = {1, 0},
        [ACTIVATION_HARD_SIGMOID] = {0.2F, 0.5F},
        [ACTIVATION_HARD_SWISH] = {1.0F / 6, 0.5F},
        [ACTIVATION_SWISH] = {1, 0},
    };
    return (Activation){kind, parameters[kind][0], parameters[kind][1]};
}

void write_shell_word(const char *word, Text *text) {
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.,:+-=/%";
    if (!word[strspn(word, plain)]) {
        text_append(text, word);
        return;
    }
    text_append(text, "'");
    for (; *word; word++) {
        text_append_bytes(text, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
    }
    text_append(text, "'");
}

// With the fewest digits that read back the same, and no "+", which joins post-ops.
static void write_parameter(float value, Text *text) {
    char digits[32];
    for (int precision = 6; precision <= 9; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, value);
        if (strtof(digits, NULL) == value) {
            break;
        }
    }
    char *plus = strchr(digits, '+');
    if (plus) {
        memmove(plus, plus + 1, strlen(plus));
    }
    text_printf(text, ":%s", digits);
}

// --- Descriptors

static void write_axes(const Window *window, char letter, size_t field, int less, Text *text) {
    const char *names = &"dhw"[MAX_WINDOW_RANK - window->rank];
    for (int i = 0; i < window->rank; i++) {
        const int64_t *value = (const int64_t *)((const char *)&window->axes[i] + field);
        text_printf(text, "%c%c%" PRId64, letter, names[i], *value - less);
    }
}

static void write_conv(const BenchConv *conv, Text *text) {
    const Window *window = &conv->window;
    bool strides = false;
    bool dilates = false;
    for (int i = 0; i < window->rank; i++) {
        strides |= window->axes[i].stride > 1;
        dilates |= window->axes[i].dilation > 1;
    }
    if (conv->groups > 1) {
        text_printf(text, "g%" PRId64, conv->groups);
    }
    text_printf(text, "mb%" PRId64 "ic%" PRId64, conv->batch, conv->inputs);
    write_axes(window, 'i', offsetof(WindowAxis, input), 0, text);
    text_printf(text, "oc%" PRId64, conv->outputs);
    write_axes(window, 'o', offsetof(WindowAxis, output), 0, text);
    write_axes(window, 'k', offsetof(WindowAxis, kernel), 0, text);
    if (strides) {
        write_axes(window, 's', offsetof(WindowAxis, stride), 0, text);
    }
    write_axes(window, 'p', offsetof(WindowAxis, pad_begin), 0, text);
    if (dilates) {
        write_axes(window, 'd', offsetof(WindowAxis, dilation), 1, text);
    }
}

static void write_dims(const Shape *shape, Text *text) {
    for (int i = 0; i < shape->rank; i++) {
        text_printf(text, "%s%" PRId64, i ? "x" : "", shape->dims[i]);
    }
}

void bench_case_write_descriptor(const BenchCase *bench, Text *text) {
    const BenchRnn *rnn = &bench->rnn;
    if (bench->driver == DRIVER_CONV) {
        write_conv(&bench->conv, text);
    } else if (bench->driver == DRIVER_MATMUL) {
        write_dims(&bench->matmul.shapes[ARG_SRC], text);
        text_append(text, ":");
        write_dims(&bench->matmul.shapes[ARG_WEI], text);
    } else {
        text_printf(text, "l%" PRId64 "t%" PRId64 "mb%" PRId64 "sic%" PRId64, rnn->layers,
                    rnn->steps, rnn->batch, rnn->state);
        if (rnn->input != rnn->state) {
            text_printf(text, "slc%" PRId64, rnn->input);
        }
    }
    if (*bench->name) {
        text_append(text, bench->driver == DRIVER_MATMUL ? "_n" : "n");
        text_append_printable(text, bench->name);
    }
}

// --- Options

void bench_case_write_cfg(const BenchCase *bench, Text *text) {
    const DType *types = bench->types;
    bool alike = types[ARG_SRC] == types[ARG_WEI] && types[ARG_SRC] == types[ARG_DST];
    if (bench->driver == DRIVER_RNN && types[ARG_SRC] == DTYPE_U8) {
        text_append(text, types[ARG_DST] == DTYPE_U8 ? "u8u8u8u8" : "f32u8f32f32");
        return;
    }
    for (int arg = 0; arg < (alike && dtype_in(types[0], TYPES_FLOAT) ? 1 : ARG_COUNT); arg++) {
        text_append(text, dtype_name(types[arg]));
    }
}

static void write_post_op(const BenchPostOp *op, Text *text) {
    const Activation *given = &op->activation;
    if (op->kind == BENCH_SUM) {
        text_append(text, "sum");
        if (given->alpha != 1) {
            write_parameter(given->alpha, text);
        }
    } else if (op->kind == BENCH_ACTIVATION) {
        Activation usual = bench_activation_defaults(given->kind);
        text_append(text, BENCH_ACTIVATIONS[given->kind]);
        if (given->alpha != usual.alpha || given->beta != usual.beta) {
            write_parameter(given->alpha, text);
        }
        if (given->beta != usual.beta || (given->alpha != usual.alpha && given->beta != 0)) {
            write_parameter(given->beta, text);
        }
    } else {
        text_printf(text, "%s:%s:", op->kind == BENCH_ADD ? "add" : "mul", dtype_name(op->dtype));
        if (op->mask < 0) {
            text_append(text, op->mask == MASK_ALL ? "per_tensor" : "per_oc");
        } else {
            text_printf(text, "%d", op->mask);
        }
    }
}

static void write_attributes(const BenchCase *bench, Text *text) {
    const char *before = " --attr-scales=";
    for (int arg = 0; arg < ARG_COUNT; arg++) {
        if (bench->scales[arg] != 1) {
            bool per_oc = arg == ARG_WEI && bench->scaling == SCALING_PER_OC;
            text_printf(text, "%s%s:%s", before, BENCH_ARGS[arg], per_oc ? "per_oc" : "common");
            write_parameter(bench->scales[arg], text);
            before = "+";
        }
    }
    before = " --attr-zero-points=";
    for (int arg = 0; arg < ARG_COUNT; arg++) {
        if (bench->zero_points[arg]) {
            text_printf(text, "%s%s:common:%d", before, BENCH_ARGS[arg], bench->zero_points[arg]);
            before = "+";
        }
    }
    for (int i = 0; i < bench->post_op_count; i++) {
        text_append(text, i ? "+" : " --attr-post-ops=");
        write_post_op(&bench->post_ops[i], text);
    }
}

static void write_matmul_options(const BenchMatmul *matmul, Text *text) {
    for (int arg = ARG_SRC; arg <= ARG_WEI; arg++) {
        if (matmul->tags[arg]) {
            text_printf(text, " --%ctag=%s", BENCH_ARGS[arg][0], matmul->tags[arg]);
        }
    }
    text_append(text, matmul->has_bias ? " --bia_dt=f32" : "");
    if (matmul->has_bias && matmul->bias_mask != MASK_CHANNELS) {
        text_printf(text, " --bia_mask=%d", matmul->bias_mask);
    }
}

static void write_rnn_options(const BenchRnn *rnn, Text *text) {
    text_printf(text, " --alg=%s", BENCH_ALGS[rnn->alg]);
    if (rnn->direction != LEFT_TO_RIGHT) {
        text_printf(text, " --direction=%s", BENCH_DIRECTIONS[rnn->direction]);
    }
    if (rnn->alg == ALG_RNN) {
        text_printf(text, " --activation=%s", BENCH_CELL_FUNCTIONS[rnn->function]);
    }
    text_append(text, rnn->has_peepholes ? " --with-peephole=true" : "");
}

void bench_case_write(const BenchCase *bench, Text *text) {
    text_printf(text, "--%s --threads=%d", BENCH_DRIVERS[bench->driver], bench->threads);
    if (bench->driver == DRIVER_RNN) {
        write_rnn_options(&bench->rnn, text);
    } else if (bench->driver == DRIVER_MATMUL) {
        write_matmul_options(&bench->matmul, text);
    } else if (!bench->conv.has_bias) {
        text_append(text, " --dir=FWD_I");
    }
    if (bench->types[ARG_WEI] != DTYPE_F32) {
        text_append(text, " --cfg=");
        bench_case_write_cfg(bench, text);
    }
    if (bench->scaling != SCALING_NONE) {
        text_printf(text, " --scaling=%s", BENCH_SCALINGS[bench->scaling]);
    }
    text_append(text, bench->weights_vary ? " --weights=input" : "");
    write_attributes(bench, text);
    Text descriptor = {0};
    bench_case_write_descriptor(bench, &descriptor);
    text_append(text, " ");
    write_shell_word(text_string(&descriptor), text);
    text->failed |= descriptor.failed;
    text_free(&descriptor);
}
