#include "kernelbench/attributes.h"

#include "kernelbench/values.h"

#include <math.h>
#include <string.h>
#include <strings.h>

typedef Status (*Reader)(char *text, BenchCase *bench, Error *err);

// The next field, up to a colon; NULL if there is none. A "*" after it means nothing here.
static char *next_field(char **rest) {
    char *field = strsep(rest, ":");
    if (field && *field && field[strlen(field) - 1] == '*') {
        field[strlen(field) - 1] = '\0';
    }
    return field;
}

static Status check_end(const char *rest, Error *err) {
    return rest ? FAIL_USAGE(err, "\":%s\" is more than it takes", rest) : STATUS_OK;
}

static Status read_optional_real(char **rest, float *value, Error *err) {
    return *rest ? read_real(next_field(rest), value, err) : STATUS_OK;
}

// Items end at any of `separators`, but for the sign of an exponent, as in 1e+3.
static Status read_items(char *text, const char *separators, Reader read, BenchCase *bench,
                         Error *err) {
    for (char *at = text, *item = text; item; at++) {
        bool is_sign =
            *at == '+' && at - item > 1 && strchr("eE", at[-1]) && strchr("0123456789.", at[-2]);
        if (!*at || (strchr(separators, *at) && !is_sign)) {
            char *next = *at ? at + 1 : NULL;
            *at = '\0';
            TRY(*item ? read(item, bench, err) : STATUS_OK);
            item = next;
        }
    }
    return STATUS_OK;
}

// --- Post-ops

static Status read_mask(const char *text, int *mask, Error *err) {
    static const char *const names[] = {"common",    "per_oc",    "per_tensor",
                                        "per_dim_0", "per_dim_1", "per_dim_01",
                                        "per_dim_2", "per_dim_3", NULL};
    static const int masks[] = {0, MASK_CHANNELS, MASK_ALL, 1, 2, 3, 4, 8};
    if (*text >= '0' && *text <= '9') {
        return read_integer(text, 0, (1 << MAX_RANK) - 1, mask, err);
    }
    int index = 0;
    TRY(read_name(text, names, &index, err));
    *mask = masks[index];
    return STATUS_OK;
}

static Status read_binary(char *rest, BenchPostOp *op, Error *err) {
    static const char *const types[] = {"f32", "bf16", NULL};
    int type = 0;
    TRY(rest ? read_name(next_field(&rest), types, &type, err) : STATUS_OK);
    op->dtype = type ? DTYPE_BF16 : DTYPE_F32;
    TRY(rest ? read_mask(next_field(&rest), &op->mask, err) : STATUS_OK);
    return check_end(rest, err);
}

static Status read_activation(const char *name, char *rest, Activation *activation, Error *err) {
    static const char *const bounded[] = {"brelu", "bounded_relu", NULL};
    static const char *const aliases[] = {"clip_v2", "gelu", "sigmoid", NULL};
    static const int aliased[] = {ACTIVATION_CLIP, ACTIVATION_GELU_TANH, ACTIVATION_SIGMOID};
    bool is_bounded = find_name(name, bounded) >= 0;
    int alias = find_name(name, aliases);
    int kind = alias >= 0 ? aliased[alias] : ACTIVATION_CLIP;
    if (!is_bounded && alias < 0) {
        TRY(error_context(err, read_name(name, BENCH_ACTIVATIONS, &kind, err),
                          "a post-op is sum, add, mul or an activation"));
    }
    *activation = bench_activation_defaults((ActivationKind)kind);
    TRY(is_bounded ? STATUS_OK : read_optional_real(&rest, &activation->alpha, err));
    TRY(read_optional_real(&rest, &activation->beta, err));
    if (kind == ACTIVATION_CLIP && activation->alpha > activation->beta) {
        return FAIL_USAGE(err, "the lower bound, %g, is above the upper one, %g", activation->alpha,
                          activation->beta);
    }
    return check_end(rest, err);
}

static Status read_post_op(char *rest, BenchCase *bench, Error *err) {
    static const char *const kinds[] = {"", "sum", "add", "mul", NULL};
    if (bench->post_op_count == MAX_BENCH_POST_OPS) {
        return FAIL_USAGE(err, "there are more than %d post-ops", MAX_BENCH_POST_OPS);
    }
    const char *name = next_field(&rest);
    int kind = find_name(name, kinds);
    BenchPostOp *op = &bench->post_ops[bench->post_op_count++];
    *op = (BenchPostOp){kind < 0 ? BENCH_ACTIVATION : (BenchPostKind)kind, .activation.alpha = 1};
    if (op->kind == BENCH_ACTIVATION) {
        return read_activation(name, rest, &op->activation, err);
    }
    if (op->kind != BENCH_SUM) {
        return read_binary(rest, op, err);
    }
    TRY(read_optional_real(&rest, &op->activation.alpha, err));
    return check_end(rest, err);
}

Status read_post_ops(char *text, BenchCase *bench, Error *err) {
    bench->post_op_count = 0;
    return read_items(text, "+;", read_post_op, bench, err);
}

// --- Scales and zero points

static Status read_scale_of(int arg, char *rest, BenchCase *bench, Error *err) {
    int policy = 0;
    TRY(read_name(rest ? next_field(&rest) : "", BENCH_SCALINGS, &policy, err));
    if (arg == ARG_WEI) {
        bench->scaling = (Scaling8)policy;
    } else if (policy == SCALING_PER_OC) {
        return FAIL_USAGE(err, "only wei has a scale for each channel");
    }
    float *scale = &bench->scales[arg];
    *scale = 1;
    TRY(read_optional_real(&rest, scale, err));
    if (!(*scale > 0 && *scale < INFINITY)) {
        return FAIL_USAGE(err, "the scale %g is not positive and finite", *scale);
    }
    return check_end(rest, err);
}

static Status read_scale(char *rest, BenchCase *bench, Error *err) {
    int arg = 0;
    TRY(read_name(next_field(&rest), BENCH_ARGS, &arg, err));
    return read_scale_of(arg, rest, bench, err);
}

Status read_scales(char *text, BenchCase *bench, Error *err) {
    // The old spelling joins them with "_", which is also in "per_oc".
    for (char *at = strchr(text, '_'); at; at = strchr(at + 1, '_')) {
        *at = at - text >= 3 && strncasecmp(at - 3, "per", 3) == 0 ? '_' : '+';
    }
    return read_items(text, "+;", read_scale, bench, err);
}

Status read_output_scale(char *text, BenchCase *bench, Error *err) {
    return *text ? read_scale_of(ARG_WEI, text, bench, err) : STATUS_OK;
}

static Status read_zero_point(char *rest, BenchCase *bench, Error *err) {
    int arg = 0;
    TRY(read_name(next_field(&rest), BENCH_ARGS, &arg, err));
    const char *field = rest ? next_field(&rest) : "";
    if (rest && strcasecmp(field, "common") == 0) {
        field = next_field(&rest);
    }
    TRY(read_integer(field, INT8_MIN, UINT8_MAX, &bench->zero_points[arg], err));
    return check_end(rest, err);
}

Status read_zero_points(char *text, BenchCase *bench, Error *err) {
    return read_items(text, "+_;", read_zero_point, bench, err);
}

// --- All in one

// The quotes are gone, so a value runs up to the last ";" before the next "=".
static char *cut_value(char *value) {
    char *equals = strchr(value, '=');
    char *end = equals ? memrchr(value, ';', (size_t)(equals - value)) : NULL;
    size_t length = end ? (size_t)(end - value) : strlen(value);
    while (length && value[length - 1] == ';') {
        length--;
    }
    value[length] = '\0';
    return end ? end + 1 : NULL;
}

Status read_attributes(char *text, BenchCase *bench, Error *err) {
    static const char *const keys[] = {"post_ops", "oscale", "scales", "zero_points", NULL};
    static const Reader readers[] = {read_post_ops, read_output_scale, read_scales,
                                     read_zero_points};
    for (char *rest = text; rest && *rest;) {
        int key = 0;
        TRY(read_name(strsep(&rest, "="), keys, &key, err));
        if (!rest) {
            return FAIL_USAGE(err, "%s needs \"=\" and a value", keys[key]);
        }
        char *value = rest;
        rest = cut_value(value);
        TRY(readers[key](value, bench, err));
    }
    return STATUS_OK;
}
