#include "tensor/dtype.h"

#include "base/status.h"

#include <string.h>

static const struct {
    const char *name;
    const char *protocol_name;
    size_t size;
} dtypes[DTYPE_COUNT] = {
    [DTYPE_NONE] = {"none", "none", 0},
    [DTYPE_F32] = {"f32", "FP32", 4},
    [DTYPE_U8] = {"u8", "UINT8", 1},
    [DTYPE_S8] = {"s8", "INT8", 1},
    [DTYPE_U16] = {"u16", "UINT16", 2},
    [DTYPE_S16] = {"s16", "INT16", 2},
    [DTYPE_S32] = {"s32", "INT32", 4},
    [DTYPE_S64] = {"s64", "INT64", 8},
    [DTYPE_BOOL] = {"pred", "BOOL", 1},
    [DTYPE_F16] = {"f16", "FP16", 2},
    [DTYPE_F64] = {"f64", "FP64", 8},
    [DTYPE_U32] = {"u32", "UINT32", 4},
    [DTYPE_U64] = {"u64", "UINT64", 8},
    [DTYPE_BF16] = {"bf16", "BF16", 2},
    [DTYPE_SEQUENCE] = {"sequence", "sequence", 0},
    [DTYPE_EMPTY_OPTIONAL] = {"optional", "optional", 0},
};

size_t dtype_size(DType dtype) {
    return dtypes[dtype].size;
}

const char *dtype_name(DType dtype) {
    return dtypes[dtype].name;
}

const char *dtype_protocol_name(DType dtype) {
    return dtypes[dtype].protocol_name;
}

DType dtype_from_protocol_name(const char *name) {
    for (DType dtype = DTYPE_F32; dtype < DTYPE_COUNT; dtype++) {
        if (dtypes[dtype].size && strcmp(dtypes[dtype].protocol_name, name) == 0) {
            return dtype;
        }
    }
    return DTYPE_NONE;
}

DType dtype_from_onnx(int64_t number) {
    return number > 0 && number < DTYPE_COUNT && dtypes[number].size ? (DType)number : DTYPE_NONE;
}

const char *dtype_onnx_name(int64_t number) {
    static const char *const names[] = {
        "UNDEFINED",      "FLOAT",      "UINT8",          "INT8",       "UINT16",   "INT16",
        "INT32",          "INT64",      "STRING",         "BOOL",       "FLOAT16",  "DOUBLE",
        "UINT32",         "UINT64",     "COMPLEX64",      "COMPLEX128", "BFLOAT16", "FLOAT8E4M3FN",
        "FLOAT8E4M3FNUZ", "FLOAT8E5M2", "FLOAT8E5M2FNUZ", "UINT4",      "INT4",     "FLOAT4E2M1",
        "FLOAT8E8M0",     "UINT2",      "INT2",
    };
    return number >= 0 && number < (int64_t)COUNT_OF(names) ? names[number] : "unknown";
}
