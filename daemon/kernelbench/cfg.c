#include "kernelbench/cfg.h"

#include "kernelbench/values.h"

#include <string.h>
#include <strings.h>

static const char *const OFFERED[] = {
    [DRIVER_CONV] = "f32, bf16, bf16bf16f32 and {u8,s8}{u8,s8}{f32,s32,u8,s8}",
    [DRIVER_MATMUL] = "f32, bf16, bf16bf16f32, f32s8f32 and {u8,s8}{u8,s8}{f32,s32,u8,s8}",
    [DRIVER_RNN] = "f32, bf16, u8u8u8u8 and f32u8f32f32",
};

static bool read_rnn_types(const char *name, DType *types) {
    static const char *const names[] = {"f32", "bf16", "u8u8u8u8", "f32u8f32f32", NULL};
    static const DType rows[][ARG_COUNT] = {{DTYPE_F32, DTYPE_F32, DTYPE_F32},
                                            {DTYPE_BF16, DTYPE_BF16, DTYPE_BF16},
                                            {DTYPE_U8, DTYPE_S8, DTYPE_U8},
                                            {DTYPE_U8, DTYPE_S8, DTYPE_F32}};
    int index = find_name(name, names);
    if (index >= 0) {
        memcpy(types, rows[index], sizeof rows[index]);
    }
    return index >= 0;
}

static DType next_type(const char **at) {
    static const DType known[] = {DTYPE_F32, DTYPE_BF16, DTYPE_U8, DTYPE_S8, DTYPE_S32};
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        size_t length = strlen(dtype_name(known[i]));
        if (strncasecmp(*at, dtype_name(known[i]), length) == 0) {
            *at += length + ((*at)[length] == ':');
            return known[i];
        }
    }
    return DTYPE_NONE;
}

static bool is_byte(DType dtype) {
    return dtype == DTYPE_U8 || dtype == DTYPE_S8;
}

static bool read_types(const char *at, BenchDriver driver, DType *types) {
    if (driver == DRIVER_RNN) {
        return read_rnn_types(at, types);
    }
    DType src = types[ARG_SRC] = next_type(&at);
    bool is_one = !*at;
    DType weights = types[ARG_WEI] = is_one ? src : next_type(&at);
    DType dst = types[ARG_DST] = is_one ? src : next_type(&at);
    if (*at || !dst) {
        return false;
    }
    if (src == DTYPE_F32) {
        return dst == src && (weights == src || (weights == DTYPE_S8 && driver == DRIVER_MATMUL));
    }
    return src == DTYPE_BF16 ? weights == src && (dst == src || dst == DTYPE_F32)
                             : is_byte(src) && is_byte(weights) && dst != DTYPE_BF16;
}

Status cfg_check_name(const char *name, Error *err) {
    DType types[ARG_COUNT];
    if (read_types(name, DRIVER_MATMUL, types) || read_types(name, DRIVER_RNN, types)) {
        return STATUS_OK;
    }
    return FAIL_USAGE(err, "\"%s\" is no cfg: --rnn has %s; --conv has %s; --matmul also f32s8f32",
                      name, OFFERED[DRIVER_RNN], OFFERED[DRIVER_CONV]);
}

Status cfg_apply(const char *name, BenchCase *bench, Error *err) {
    if (!read_types(name, bench->driver, bench->types)) {
        return FAIL_USAGE(err, "--%s has no cfg %s, only %s", BENCH_DRIVERS[bench->driver], name,
                          OFFERED[bench->driver]);
    }
    bool is_rnn = bench->driver == DRIVER_RNN;
    bool quantises = is_byte(bench->types[ARG_WEI]) && (is_rnn || !is_byte(bench->types[ARG_SRC]));
    bool lacks_scaling = quantises && bench->scaling == SCALING_NONE;
    static const char needs[] = "needs --scaling=common or --scaling=per_oc";
    if (quantises && is_rnn && bench->rnn.alg != ALG_LSTM) {
        return FAIL_USAGE(err, "the int8 cfg %s is only for --alg=VANILLA_LSTM, not %s%s%s", name,
                          BENCH_ALGS[bench->rnn.alg], lacks_scaling ? ", and it " : "",
                          lacks_scaling ? needs : "");
    }
    return lacks_scaling ? FAIL_USAGE(err, "the int8 cfg %s %s", name, needs) : STATUS_OK;
}
